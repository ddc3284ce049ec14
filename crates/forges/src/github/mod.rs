//! GitHub, through `gh`.

mod create;
mod query;
mod read;

use std::path::Path;

use anstream::adapter::strip_str;
use strawpot_orchestrator::{Check, Forge, ForgeError, Proposal, PullRequest};

use crate::page::Page;
use crate::{program, reply};

const PROGRAM: &str = "gh";
const MARKER: &str = "/pull/";

pub(crate) struct GitHub;

impl Forge for GitHub {
    fn program(&self) -> &'static str {
        PROGRAM
    }

    fn serves(&self, host: &str) -> bool {
        host.contains("github")
    }

    fn recognises(&self, url: &str) -> bool {
        Page::parse(url, MARKER).is_ok()
    }

    fn prepare(&self, proposal: &mut Proposal) {
        create::prepare(proposal);
    }

    fn find(&self, folder: &Path, name: &str) -> Result<String, ForgeError> {
        let found = reply::value(&program::run(
            PROGRAM,
            folder,
            &["pr", "view", "--json", "url,state", "--", name],
        )?)?;
        found["url"].as_str().map(str::to_owned).ok_or_else(reply::not_understood)
    }

    fn look_up(&self, folder: &Path, url: &str) -> Result<PullRequest, ForgeError> {
        read::pull_request(&query::whole(folder, &Page::parse(url, MARKER)?)?)
    }

    fn log(&self, folder: &Path, url: &str, check: &Check) -> Result<String, ForgeError> {
        let Page { host, project, .. } = Page::parse(url, MARKER)?;
        let Some(job) = check.job else { return Ok(String::new()) };
        let path = format!("repos/{project}/actions/jobs/{job}/logs");
        let ask = |flags: &[&str]| {
            program::run(PROGRAM, folder, &[&["api", "--hostname", host, &path], flags].concat())
        };
        // A recent `gh` prints no coloured log without this flag, which an older one does not know.
        let log = ask(&["--allow-escape-sequences"]).or_else(|error| match error {
            ForgeError::Other(complaint) if complaint.contains("unknown flag") => ask(&[]),
            error => Err(error),
        })?;
        Ok(up_to_last_error(&log))
    }
}

/// A job's log without each line's time, and without the clean-up that follows its failure.
fn up_to_last_error(log: &str) -> String {
    let log = strip_str(log).to_string();
    let is_time = |word: &str| word.ends_with('Z') && word.contains('T') && word.contains(':');
    let without_time =
        |line| str::split_once(line, ' ').filter(|(word, _)| is_time(word)).map_or(line, |it| it.1);
    let lines: Vec<_> = log.lines().map(without_time).collect();
    let end = lines.iter().rposition(|line| line.starts_with("##[error]")).map_or(lines.len(), |at| at + 1);
    lines[..end].join("\n")
}
