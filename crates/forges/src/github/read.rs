//! From GitHub's account of a pull request to ours.

use std::collections::BTreeMap;

use serde_json::Value;
use strawpot_orchestrator::{Check, Comment, ForgeError, PullRequest, PullRequestState, Thread, Verdict};

use crate::reply::{self, field};

pub(super) fn pull_request(data: &Value) -> Result<PullRequest, ForgeError> {
    let mut it = PullRequest::default();
    it.state = match data["state"].as_str() {
        Some("OPEN") => PullRequestState::Open,
        Some("MERGED") => PullRequestState::Merged,
        Some("CLOSED") => PullRequestState::Closed,
        _ => return Err(reply::not_understood()),
    };
    it.url = field(&data["url"]);
    it.number = field(&data["number"]);
    it.title = field(&data["title"]);
    it.draft = field(&data["isDraft"]);
    it.base_project = field(&data["baseRepository"]["nameWithOwner"]);
    it.base_branch = field(&data["baseRefName"]);
    it.head_project = field(&data["headRepository"]["nameWithOwner"]);
    it.head_branch = field(&data["headRefName"]);
    it.head_commit = field(&data["headRefOid"]);
    it.conflicts = data["mergeable"] == "CONFLICTING";
    it.review = verdict(data);
    it.checks = checks(&data["commits"]["nodes"][0]["commit"]["statusCheckRollup"]);
    it.threads = threads(data);
    Ok(it)
}

fn nodes(list: &Value) -> impl Iterator<Item = &Value> {
    list["nodes"].as_array().into_iter().flatten()
}

/// GitHub decides only where a rule asks for reviews. Elsewhere each reviewer's last word counts.
fn verdict(data: &Value) -> Option<Verdict> {
    let mut last_words = BTreeMap::new();
    for review in nodes(&data["reviews"]) {
        if let Some(word @ ("APPROVED" | "CHANGES_REQUESTED" | "DISMISSED")) = review["state"].as_str() {
            last_words.insert(review["author"]["login"].as_str(), word);
        }
    }
    let decision = data["reviewDecision"].as_str().filter(|decision| !decision.is_empty());
    let words = decision.map_or_else(|| last_words.into_values().collect(), |decision| vec![decision]);
    if words.contains(&"CHANGES_REQUESTED") {
        Some(Verdict::ChangesRequested)
    } else {
        words.contains(&"APPROVED").then_some(Verdict::Approved)
    }
}

fn checks(rollup: &Value) -> Vec<Check> {
    let to_check = |context: &Value| {
        let mut check = Check::default();
        let outcome = if context["__typename"] == "CheckRun" {
            check.name = field(&context["name"]);
            check.url = field(&context["detailsUrl"]);
            check.summary =
                ["title", "summary"].map(|key| field::<String>(&context[key])).join("\n").trim().to_owned();
            // The check run of a job in GitHub Actions has that job's id.
            let is_job = check.url.as_ref().is_some_and(|url| url.contains("/actions/runs/"));
            check.job = context["databaseId"].as_u64().filter(|_| is_job);
            context["conclusion"].as_str().filter(|_| context["status"] == "COMPLETED")
        } else {
            check.name = field(&context["context"]);
            check.url = field(&context["targetUrl"]);
            check.summary = field(&context["description"]);
            context["state"].as_str()
        };
        check.passed = match outcome {
            Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => Some(true),
            Some("FAILURE" | "ERROR" | "TIMED_OUT" | "STARTUP_FAILURE") => Some(false),
            // One that is cancelled, stale or waits for approval has not judged the work.
            _ => None,
        };
        check
    };
    nodes(&rollup["contexts"]).map(to_check).collect()
}

fn threads(data: &Value) -> Vec<Thread> {
    let comment = |node: &Value, time: &str| -> Comment {
        reply::comment(&node["author"]["login"], &node["body"], &node[time])
    };
    let to_thread = |node: &Value| {
        let mut thread = Thread::default();
        thread.resolvable = true;
        thread.path = field(&node["path"]);
        thread.line = node["line"].as_u64().or(node["originalLine"].as_u64());
        thread.comments = nodes(&node["comments"]).map(|reply| comment(reply, "createdAt")).collect();
        thread
    };
    // Bots post previews and coverage after each push, and an approval's words are thanks.
    let is_persons = |node: &&Value| node["author"]["__typename"] != "Bot";
    let asks_for_something = |review: &&Value| {
        review["state"] == "CHANGES_REQUESTED" || (review["state"] == "COMMENTED" && is_persons(review))
    };
    let reviews =
        nodes(&data["reviews"]).filter(asks_for_something).map(|review| comment(review, "submittedAt"));
    let comments = nodes(&data["comments"]).filter(is_persons).map(|node| comment(node, "createdAt"));
    let unresolved = nodes(&data["reviewThreads"]).filter(|thread| thread["isResolved"] == false);
    unresolved.map(to_thread).chain(reviews.chain(comments).filter_map(reply::lone)).collect()
}
