//! Asking GitHub's GraphQL API for a pull request: one request, and one more for each further page.

use std::path::Path;

use serde_json::Value;
use strawpot_orchestrator::ForgeError;

use super::PROGRAM;
use crate::page::Page;
use crate::{program, reply};

/// 10,000 of each thing. A forge that has more is going round in circles.
const MOST_PAGES: usize = 100;

const FIELDS: &str = "id url number title state isDraft mergeable reviewDecision baseRefName headRefName headRefOid \
    baseRepository { nameWithOwner } headRepository { nameWithOwner }";
const COMMENT: &str = "author { __typename login } body createdAt";
const REVIEW: &str = "author { __typename login } body state submittedAt";
const CHECK: &str = "__typename ... on StatusContext { context state description targetUrl } \
    ... on CheckRun { databaseId name status conclusion detailsUrl title summary }";

/// A list that comes in pages.
struct List {
    /// The GraphQL type that has the list.
    owner: &'static str,
    name: &'static str,
    /// What is asked of each item.
    fields: String,
}

impl List {
    fn new(owner: &'static str, name: &'static str, fields: &str) -> Self {
        Self { owner, name, fields: fields.to_owned() }
    }

    fn page(&self, after: &str) -> String {
        let Self { name, fields, .. } = self;
        format!("{name}(first: 100{after}) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {fields} }} }}")
    }
}

/// The pull request, with each of its lists whole.
pub(super) fn whole(folder: &Path, page: &Page<'_>) -> Result<Value, ForgeError> {
    let api = Api { folder, host: page.host };
    let replies = List::new("PullRequestReviewThread", "comments", COMMENT);
    let checks = List::new("StatusCheckRollup", "contexts", CHECK);
    let own = [
        List::new(
            "PullRequest",
            "reviewThreads",
            &format!("id isResolved path line originalLine {}", replies.page("")),
        ),
        List::new("PullRequest", "reviews", REVIEW),
        List::new("PullRequest", "comments", COMMENT),
    ];
    let query = format!(
        "query($owner: String!, $name: String!, $number: Int!) {{ repository(owner: $owner, name: $name) {{ \
        pullRequest(number: $number) {{ {FIELDS} {} \
        commits(last: 1) {{ nodes {{ commit {{ statusCheckRollup {{ id {} }} }} }} }} }} }} }}",
        own.each_ref().map(|list| list.page("")).join(" "),
        checks.page(""),
    );
    let (owner, name) = page.project.split_once('/').unwrap_or_default();
    let number = format!("number={}", page.number);
    let mut data =
        api.ask(&query, &["-f", &format!("owner={owner}"), "-f", &format!("name={name}"), "-F", &number])?;

    let pull_request = data.pointer_mut("/repository/pullRequest").ok_or_else(reply::not_understood)?;
    own.iter().try_for_each(|list| api.complete(pull_request, list))?;
    if let Some(rollup) = pull_request.pointer_mut("/commits/nodes/0/commit/statusCheckRollup") {
        api.complete(rollup, &checks)?;
    }
    let threads = pull_request.pointer_mut("/reviewThreads/nodes").and_then(Value::as_array_mut);
    for thread in threads.into_iter().flatten().filter(|thread| thread["isResolved"] != true) {
        api.complete(thread, &replies)?;
    }
    Ok(pull_request.take())
}

struct Api<'a> {
    folder: &'a Path,
    host: &'a str,
}

impl Api<'_> {
    fn ask(&self, query: &str, variables: &[&str]) -> Result<Value, ForgeError> {
        let query = format!("query={query}");
        let arguments = [&["api", "graphql", "--hostname", self.host, "-f", &query], variables].concat();
        let mut reply = reply::value(&program::run(PROGRAM, self.folder, &arguments)?)?;
        reply.get_mut("data").map(Value::take).ok_or_else(reply::not_understood)
    }

    /// Adds the further pages of `list` to its `owner`, which has the first.
    fn complete(&self, owner: &mut Value, list: &List) -> Result<(), ForgeError> {
        let query = format!(
            "query($id: ID!, $cursor: String) {{ node(id: $id) {{ ... on {} {{ {} }} }} }}",
            list.owner,
            list.page(", after: $cursor")
        );
        let id = format!("id={}", reply::field::<String>(&owner["id"]));
        let mut position = owner[list.name]["pageInfo"].clone();
        for _ in 0..MOST_PAGES {
            if position["hasNextPage"] != true {
                return Ok(());
            }
            let cursor = format!("cursor={}", reply::field::<String>(&position["endCursor"]));
            let data = self.ask(&query, &["-f", &id, "-f", &cursor])?;
            let page = &data["node"][list.name];
            let items = owner.pointer_mut(&format!("/{}/nodes", list.name)).and_then(Value::as_array_mut);
            let (items, more) = items.zip(page["nodes"].as_array()).ok_or_else(reply::not_understood)?;
            items.extend_from_slice(more);
            position = page["pageInfo"].clone();
        }
        Err(ForgeError::Other(format!("the pull request has more than {MOST_PAGES} pages of {}", list.name)))
    }
}
