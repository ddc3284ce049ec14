//! As much of GitHub's API as `gh` and strawpot ask for. The commits are in the bare `../remote` and `../fork`.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::World;
use crate::support::server::{Reply, Request, Server};

/// So short that every list takes several pages.
const PAGE: usize = 2;
pub(super) const JOB_LOG: &str = "2026-01-02T03:04:05.0000000Z \u{1b}[31mtest_x failed: 1 != 2\u{1b}[0m
2026-01-02T03:04:06.0000000Z ##[error]Process completed with exit code 1.
2026-01-02T03:04:07.0000000Z Cleaning up orphan processes\n";

#[derive(Default)]
pub(super) struct State {
    pub(super) pull_requests: Vec<PullRequest>,
    /// The status and the body that every request gets instead.
    pub(super) refusal: Option<(&'static str, &'static str)>,
}

#[derive(Default)]
pub(super) struct PullRequest {
    pub(super) title: String,
    pub(super) body: String,
    /// `BRANCH`, or `me:BRANCH` for one in the fork.
    pub(super) head: String,
    pub(super) state: &'static str,
    pub(super) conflicts: bool,
    pub(super) checks: Vec<Value>,
    /// Whether each is resolved, and its comments.
    pub(super) threads: Vec<(bool, Vec<Value>)>,
    pub(super) reviews: Vec<Value>,
    pub(super) comments: Vec<Value>,
}

pub(super) struct GitHub {
    pub(super) server: Server,
    state: Arc<Mutex<State>>,
}

impl GitHub {
    /// It is the proxy through which `gh` reaches `github.localhost`, the one host that it speaks plain HTTP to.
    pub(super) fn serve(world: &World) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let (shared, folder) = (state.clone(), world.project.parent().unwrap().to_owned());
        let server = Server::serve(move |request| {
            let tip = |remote: &str, branch: &str| {
                let mut git = std::process::Command::new("git");
                let output =
                    git.current_dir(folder.join(remote)).args(["rev-parse", branch]).output().unwrap();
                String::from_utf8(output.stdout).unwrap().trim().to_owned()
            };
            answer(&mut shared.lock().unwrap(), request, &tip)
        });
        Self { server, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub(super) fn check_run(name: &str, conclusion: Option<&str>) -> Value {
    json!({
        "__typename": "CheckRun", "databaseId": 77, "name": name, "conclusion": conclusion,
        "status": if conclusion.is_some() { "COMPLETED" } else { "IN_PROGRESS" }, "title": null, "summary": null,
        "detailsUrl": "http://github.localhost/team/project/actions/runs/5/job/77",
    })
}

pub(super) fn comment(kind: &str, body: &str) -> Value {
    json!({ "author": { "__typename": kind, "login": "reviewer" }, "body": body, "createdAt": "2026-01-02T03:04:05Z" })
}

pub(super) fn review(state: &str, body: &str) -> Value {
    json!({ "author": { "__typename": "User", "login": "reviewer" }, "body": body, "state": state, "submittedAt": "2026-01-02T03:04:05Z" })
}

fn url(index: usize) -> String {
    format!("http://github.localhost/team/project/pull/{}", index + 1)
}

fn answer(state: &mut State, request: &Request, tip: &dyn Fn(&str, &str) -> String) -> Reply {
    match (state.refusal, request.path.strip_prefix("http://api.github.localhost/")) {
        (Some((status, body)), _) => Reply::Raw(status.to_owned(), body.to_owned()),
        _ if !request.headers.contains("Authorization: ") => {
            let body = json!({ "message": "API rate limit exceeded. (Authenticated requests get a higher rate limit.)" });
            Reply::Raw("403 Forbidden".to_owned(), body.to_string())
        }
        (_, Some("graphql")) => {
            let body: Value = serde_json::from_str(&request.body).unwrap();
            Reply::Json(graphql(state, body["query"].as_str().unwrap(), &body["variables"], tip))
        }
        (_, Some("repos/team/project/actions/jobs/77/logs")) => Reply::Raw(
            "302 Found\r\nLocation: http://api.github.localhost/stored-log".to_owned(),
            String::new(),
        ),
        (_, Some("stored-log")) => Reply::Text(JOB_LOG.to_owned()),
        _ => Reply::NotFound,
    }
}

fn graphql(state: &mut State, query: &str, variables: &Value, tip: &dyn Fn(&str, &str) -> String) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let data = if query.contains("createPullRequest") {
        let input = &variables["input"];
        let (title, body, head) = (text(&input["title"]), text(&input["body"]), text(&input["headRefName"]));
        state.pull_requests.push(PullRequest { title, body, head, state: "OPEN", ..PullRequest::default() });
        let index = state.pull_requests.len() - 1;
        json!({ "createPullRequest": { "pullRequest": { "id": format!("PR_{index}"), "url": url(index) } } })
    } else if query.contains("query RepositoryInfo") {
        json!({ "repository": {
            "id": "R_1", "databaseId": 1, "name": "project", "owner": { "login": "team" }, "viewerPermission": "READ",
            "hasIssuesEnabled": true, "hasWikiEnabled": false, "description": null, "parent": null,
            "defaultBranchRef": { "name": "main" }, "sshUrl": "git@github.localhost:team/project.git",
            "mergeCommitAllowed": true, "rebaseMergeAllowed": true, "squashMergeAllowed": true,
        } })
    } else if query.contains("query PullRequestForBranch") {
        let is_it = |(_, it): &(usize, &PullRequest)| {
            it.state == "OPEN" && branch_of(it).1 == variables["headRefName"]
        };
        let found = state.pull_requests.iter().enumerate().filter(is_it).map(|(index, it)| {
            json!({
                "id": format!("PR_{index}"), "number": index + 1, "url": url(index), "state": it.state,
                "baseRefName": "main", "headRefName": branch_of(it).1, "isCrossRepository": branch_of(it).0 == "fork",
                "headRepositoryOwner": { "id": "U_1", "login": owner_of(it), "name": null },
            })
        });
        json!({ "repository": { "pullRequests": { "nodes": Vec::from_iter(found) }, "defaultBranchRef": { "name": "main" } } })
    } else if let Some(id) = variables["id"].as_str() {
        let names = ["contexts", "reviewThreads", "reviews", "comments"];
        let list =
            names.into_iter().find(|name| query.contains(&format!("{name}(first: 100, after"))).unwrap();
        json!({ "node": { list: page(state, id, list, text(&variables["cursor"]).parse().unwrap()) } })
    } else {
        let number = variables["number"].as_u64().or(variables["pr_number"].as_u64()).unwrap() as usize;
        let Some(it) = state.pull_requests.get(number - 1) else {
            let message = format!("Could not resolve to a PullRequest with the number of {number}.");
            let error =
                json!({ "type": "NOT_FOUND", "path": ["repository", "pullRequest"], "message": message });
            return json!({ "data": { "repository": { "pullRequest": null } }, "errors": [error] });
        };
        json!({ "repository": { "pullRequest": whole(state, it, number - 1, tip) } })
    };
    json!({ "data": data })
}

/// Its bare repository, and its branch there.
fn branch_of(it: &PullRequest) -> (&str, &str) {
    it.head.strip_prefix("me:").map_or(("remote", &it.head), |branch| ("fork", branch))
}

fn owner_of(it: &PullRequest) -> &str {
    it.head.split_once(':').map_or("team", |(owner, _)| owner)
}

fn whole(state: &State, it: &PullRequest, index: usize, tip: &dyn Fn(&str, &str) -> String) -> Value {
    let (id, (remote, branch)) = (format!("PR_{index}"), branch_of(it));
    let rollup = (!it.checks.is_empty())
        .then(|| json!({ "id": format!("SCR_{index}"), "contexts": page(state, &id, "contexts", 0) }));
    json!({
        "id": id, "url": url(index), "number": index + 1, "title": it.title, "state": it.state, "isDraft": false,
        "mergeable": if it.conflicts { "CONFLICTING" } else { "MERGEABLE" }, "reviewDecision": null,
        "baseRefName": "main", "headRefName": branch, "headRefOid": tip(remote, branch),
        "baseRepository": { "nameWithOwner": "team/project" },
        "headRepository": { "nameWithOwner": format!("{}/project", owner_of(it)) },
        "reviewThreads": page(state, &id, "reviewThreads", 0),
        "reviews": page(state, &id, "reviews", 0),
        "comments": page(state, &id, "comments", 0),
        "commits": { "nodes": [{ "commit": { "statusCheckRollup": rollup } }] },
    })
}

/// An `id` has the index of its pull request, and then that of its thread if it is one.
fn page(state: &State, id: &str, list: &str, start: usize) -> Value {
    let indexes: Vec<usize> = id.split('_').skip(1).map(|index| index.parse().unwrap()).collect();
    let it = &state.pull_requests[indexes[0]];
    let thread = |(index, (is_resolved, _)): (usize, &(bool, _))| {
        let id = format!("PRRT_{}_{index}", indexes[0]);
        let comments = page(state, &id, "comments", 0);
        json!({ "id": id, "isResolved": is_resolved, "path": "x", "line": null, "originalLine": 1, "comments": comments })
    };
    let items = match (list, indexes.get(1)) {
        (_, Some(thread)) => it.threads[*thread].1.clone(),
        ("reviewThreads", _) => it.threads.iter().enumerate().map(thread).collect(),
        ("contexts", _) => it.checks.clone(),
        ("reviews", _) => it.reviews.clone(),
        _ => it.comments.clone(),
    };
    let end = items.len().min(start + PAGE);
    let cursor = (end > 0).then(|| end.to_string());
    json!({ "pageInfo": { "hasNextPage": end < items.len(), "endCursor": cursor }, "nodes": items[start..end] })
}
