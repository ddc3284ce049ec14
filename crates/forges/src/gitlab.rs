//! GitLab, through `glab` and its REST API.

use std::path::Path;

use anstream::adapter::strip_str;
use serde_json::Value;
use strawpot_orchestrator::{
    Check, Forge, ForgeError, Proposal, PullRequest, PullRequestState, Thread, Verdict,
};

use crate::page::Page;
use crate::program;
use crate::reply::{self, field};
use crate::words::{creates, has_flag};

const PROGRAM: &str = "glab";
const MARKER: &str = "/-/merge_requests/";

pub(crate) struct GitLab;

impl Forge for GitLab {
    fn program(&self) -> &'static str {
        PROGRAM
    }

    fn serves(&self, host: &str) -> bool {
        host.contains("gitlab")
    }

    fn recognises(&self, url: &str) -> bool {
        Page::parse(url, MARKER).is_ok()
    }

    fn prepare(&self, Proposal { command, text, .. }: &mut Proposal) {
        let has_text = has_flag(command, &["--title", "-t", "--description", "-d"]);
        if let Some((title, body)) = text.as_ref().filter(|_| creates(command, "mr") && !has_text) {
            // `--fill` would push the branch again, from the user's checkout. A body of "-" would open an editor.
            command.retain(|word| word != "--fill" && word != "-f");
            command.extend(["--title", title, "--description", &format!("{body}\n")].map(str::to_owned));
        }
    }

    fn find(&self, folder: &Path, name: &str) -> Result<String, ForgeError> {
        let found =
            reply::value(&program::run(PROGRAM, folder, &["mr", "view", "--output", "json", "--", name])?)?;
        found["web_url"].as_str().map(str::to_owned).ok_or_else(reply::not_understood)
    }

    fn look_up(&self, folder: &Path, url: &str) -> Result<PullRequest, ForgeError> {
        let page = Page::parse(url, MARKER)?;
        let api = Api { folder, host: page.host };
        let path = format!("{}/merge_requests/{}", project_path(page.project), page.number);
        let data = api.get(&path)?;
        let mut it = read(&data)?;
        it.base_project = page.project.to_owned();
        it.head_project = match data["source_project_id"].as_u64() {
            Some(id) if data["target_project_id"] != id => {
                field(&api.get(&format!("projects/{id}"))?["path_with_namespace"])
            }
            source => source.map(|_| page.project.to_owned()).unwrap_or_default(),
        };
        if it.state != PullRequestState::Open {
            return Ok(it);
        }
        it.threads = api.list(&format!("{path}/discussions"))?.iter().filter_map(thread).collect();
        it.checks = api.checks(&data["head_pipeline"])?;
        if it.review.is_none() {
            let approvals = api.get(&format!("{path}/approvals"))?;
            let is_approved = approvals["approved_by"][0].is_object() && approvals["approved"] != false;
            it.review = is_approved.then_some(Verdict::Approved);
        }
        Ok(it)
    }

    fn log(&self, folder: &Path, url: &str, check: &Check) -> Result<String, ForgeError> {
        let page = Page::parse(url, MARKER)?;
        let Some(job) = check.job else { return Ok(String::new()) };
        // The pipeline of a fork runs in the fork.
        let own = check.url.as_deref().and_then(|url| Page::parse(url, "/-/jobs/").ok());
        let path = format!("{}/jobs/{job}/trace", project_path(own.map_or(page.project, |own| own.project)));
        let trace = program::run(PROGRAM, folder, &["api", "--hostname", page.host, &path])?;
        // What stands before a carriage return is drawn over, such as the start of a section.
        let shown = trace.lines().map(|line| strip_str(line.rsplit('\r').next().unwrap_or(line)).to_string());
        Ok(shown.collect::<Vec<_>>().join("\n"))
    }
}

fn project_path(project: &str) -> String {
    format!("projects/{}", project.replace('/', "%2F"))
}

struct Api<'a> {
    folder: &'a Path,
    host: &'a str,
}

impl Api<'_> {
    fn get(&self, path: &str) -> Result<Value, ForgeError> {
        reply::value(&program::run(PROGRAM, self.folder, &["api", "--hostname", self.host, path])?)
    }

    /// The items of all pages.
    fn list(&self, path: &str) -> Result<Vec<Value>, ForgeError> {
        let arguments = ["api", "--hostname", self.host, "--paginate", &format!("{path}?per_page=100")];
        Ok(reply::values(&program::run(PROGRAM, self.folder, &arguments)?)?
            .iter()
            .flat_map(field::<Vec<_>>)
            .collect())
    }

    /// The jobs of `pipeline`, and the pipeline itself where they do not tell why it has failed.
    fn checks(&self, pipeline: &Value) -> Result<Vec<Check>, ForgeError> {
        let Some((project, id)) = pipeline["project_id"].as_u64().zip(pipeline["id"].as_u64()) else {
            return Ok(Vec::new());
        };
        let mut checks: Vec<_> =
            self.list(&format!("projects/{project}/pipelines/{id}/jobs"))?.iter().map(check).collect();
        if pipeline["status"] == "failed" && checks.iter().all(|check| check.passed != Some(false)) {
            let mut whole = check(pipeline);
            (whole.name, whole.job, whole.summary) =
                ("pipeline".to_owned(), None, field(&pipeline["yaml_errors"]));
            checks.push(whole);
        }
        Ok(checks)
    }
}

fn read(data: &Value) -> Result<PullRequest, ForgeError> {
    let mut it = PullRequest::default();
    it.state = match data["state"].as_str() {
        Some("opened" | "locked") => PullRequestState::Open,
        Some("merged") => PullRequestState::Merged,
        Some("closed") => PullRequestState::Closed,
        _ => return Err(reply::not_understood()),
    };
    it.url = field(&data["web_url"]);
    it.number = field(&data["iid"]);
    it.title = field(&data["title"]);
    it.draft = field(&data["draft"]);
    it.base_branch = field(&data["target_branch"]);
    it.head_branch = field(&data["source_branch"]);
    it.head_commit = field(&data["sha"]);
    it.conflicts = field(&data["has_conflicts"]);
    it.review = (data["detailed_merge_status"] == "requested_changes").then_some(Verdict::ChangesRequested);
    Ok(it)
}

fn check(job: &Value) -> Check {
    let mut check = Check::default();
    check.name = field(&job["name"]);
    check.url = field(&job["web_url"]);
    check.job = field(&job["id"]);
    check.passed = match job["status"].as_str() {
        Some("success" | "skipped") => Some(true),
        Some("manual" | "failed") if job["allow_failure"] == true => Some(true),
        Some("failed") => Some(false),
        _ => None,
    };
    check
}

/// `None` for one that is resolved, or is only GitLab's own note of a push or a label.
fn thread(discussion: &Value) -> Option<Thread> {
    let notes: Vec<_> =
        discussion["notes"].as_array()?.iter().filter(|note| note["system"] != true).collect();
    let mut thread = Thread::default();
    thread.resolvable = notes.iter().any(|note| note["resolvable"] == true);
    let position = &notes.first()?["position"];
    thread.path = field(&position["new_path"]);
    thread.line = position["new_line"].as_u64().or(position["old_line"].as_u64());
    let comment =
        |note: &&Value| reply::comment(&note["author"]["username"], &note["body"], &note["created_at"]);
    thread.comments = notes.iter().map(comment).collect();
    let is_open =
        !thread.resolvable || notes.iter().any(|note| note["resolvable"] == true && note["resolved"] != true);
    is_open.then_some(thread)
}
