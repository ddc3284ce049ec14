//! `doctor`: what works here, what does not, and how to mend it.

use std::path::Path;

use serde::Serialize;
use strawpot_orchestrator::{Builder, Diagnosis, Error, Orchestrator, Reason, Result, State};

use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text::{counted, lines, one_line, short_path, table};
use crate::ui::{self, CYAN, GREEN, RED, Ui, YELLOW};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Worth knowing, but a session can run.
    Note,
    Fail,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &str, status: Status, detail: impl Into<String>, fix: Option<&str>) {
        self.0.push(Check {
            name: name.to_owned(),
            status,
            detail: detail.into(),
            fix: fix.map(str::to_owned),
        });
    }

    /// A failure of something that is not `needed` is only a note.
    fn add_result(&mut self, name: &str, needed: bool, result: Result<String>) {
        match result.map_err(Failure::from) {
            Ok(detail) => self.add(name, Status::Ok, detail, None),
            Err(failure) => self.add(
                name,
                if needed { Status::Fail } else { Status::Note },
                failure.message,
                failure.hint.as_deref(),
            ),
        }
    }

    fn add_diagnosis(&mut self, found: Diagnosis, home: &Path) {
        let files: Vec<_> = found.files.iter().map(|file| short_path(file)).collect();
        if files.is_empty() {
            self.add(
                "config",
                Status::Ok,
                "the defaults; `strawpot init` writes a config for this project",
                None,
            );
        } else {
            self.add("config", Status::Ok, files.join(", "), None);
        }
        let untrusted: Vec<_> = found.untrusted.iter().map(|value| value.key.as_str()).collect();
        if untrusted.is_empty() {
            self.add("trust", Status::Ok, "nothing is waiting for it", None);
        } else {
            let fix = "Read them in `strawpot config`, then run `strawpot trust`.";
            self.add("trust", Status::Note, format!("not trusted yet: {}", untrusted.join(", ")), Some(fix));
        }
        self.add_result("home", true, found.home.map(|()| short_path(home)));

        let installed: Vec<_> =
            found.agents.iter().filter(|(_, installed)| *installed).map(|(name, _)| name.as_str()).collect();
        let fix = Some("Install one, or give any command after `--`.");
        match found.agent.as_deref().or(installed.first().copied()) {
            Some(agent) if installed.contains(&agent) => self.add(
                "agents",
                Status::Ok,
                format!("{}; the default is {agent}", installed.join(", ")),
                None,
            ),
            Some(agent) => self.add(
                "agents",
                Status::Note,
                format!("the configured agent, {agent}, is not on PATH"),
                fix,
            ),
            None => {
                let known: Vec<_> = found.agents.iter().map(|(name, _)| name.as_str()).collect();
                self.add("agents", Status::Note, format!("none of {} is on PATH", known.join(", ")), fix);
            }
        }
        for (name, probed) in found.strategies {
            let configured = name == found.isolation;
            self.add_result(
                name,
                configured,
                probed.map(|()| if configured { "ready, and configured" } else { "ready" }.to_owned()),
            );
        }
        self.add_result("confine", found.wants_confinement, found.confinement.map(|()| "ready".to_owned()));
        let (access, isolation) = (found.network_access, found.isolation);
        let describe = |was_tried| match was_tried {
            true => {
                format!("{access}; under {isolation}, an allow-list let a listed server through and no other")
            }
            false => format!(
                "{access}; an allow-list was not tried, which takes a trusted config, an image and a network"
            ),
        };
        self.add_result("network", access.is_closed(), found.network.map(describe));
        match found.key {
            Ok(None) => {}
            Ok(Some(notice)) => self.add("key", Status::Note, notice.to_string(), None),
            // A command of one's own needs none.
            Err(error) => self.add_result("key", false, Err(error)),
        }
    }

    async fn add_leftovers(&mut self, strawpot: &Orchestrator) -> Result<()> {
        let (sessions, collected) = (strawpot.sessions(false).await?, strawpot.gc(true).await?);
        let before = self.0.len();
        let kept: Vec<_> = sessions.iter().filter(|session| session.state == State::Kept).collect();
        if !kept.is_empty() {
            let crashed = kept.iter().filter(|session| session.reason == Some(Reason::Crashed)).count();
            let crashed = if crashed > 0 { format!(", {crashed} after a crash") } else { String::new() };
            let fix = "`strawpot sessions` lists them; merge, resume or discard each.";
            self.add(
                "leftovers",
                Status::Note,
                format!("{} with work waiting{crashed}", counted(kept.len(), "session")),
                Some(fix),
            );
        }
        for stray in collected.kept.iter().filter(|kept| kept.needs_attention) {
            self.add(
                "leftovers",
                Status::Note,
                stray.why.clone(),
                Some("Look at it, and remove it by hand if it holds nothing that you need."),
            );
        }
        let bytes: u64 = collected.freed.iter().map(|freed| freed.bytes).sum();
        if self.0.len() == before || bytes > 0 {
            let freeable = format!("`strawpot gc` would free {}", indicatif::HumanBytes(bytes));
            self.add("leftovers", Status::Ok, if bytes > 0 { &freeable } else { "none" }, None);
        }
        Ok(())
    }

    async fn examine(&mut self, builder: Builder, directory: &Path) {
        let version = tokio::task::spawn_blocking(strawpot_git::version).await.ok();
        let opened = builder.open(directory).await;
        let strawpot = match (opened, version) {
            (Ok(strawpot), Some(version)) => {
                self.add_result("git", false, version.map_err(Error::from));
                strawpot
            }
            (Ok(strawpot), None) => strawpot,
            (Err(error), _) => {
                return self.add_result(
                    if matches!(error, Error::Git(_)) { "git" } else { "project" },
                    true,
                    Err(error),
                );
            }
        };
        self.add("project", Status::Ok, short_path(strawpot.project().root()), None);
        match strawpot.diagnose().await {
            Ok(found) => self.add_diagnosis(found, strawpot.home()),
            Err(error) => return self.add_result("config", true, Err(error)),
        }
        if crate::tmux::is_installed().await {
            self.add("tmux", Status::Ok, "ready", None);
        } else {
            self.add(
                "tmux",
                Status::Note,
                "not installed",
                Some("Install it to run interactive agents with `--detach`."),
            );
        }
        if let Err(error) = self.add_leftovers(&strawpot).await {
            self.add_result("leftovers", false, Err(error));
        }
    }
}

pub(super) async fn run(builder: Builder, directory: &Path, ui: &Ui) -> Outcome {
    let mut checks = Checks::default();
    checks.examine(builder, directory).await;
    let failed = checks.0.iter().find(|check| check.status == Status::Fail);
    if ui.json {
        ui::print_json(&serde_json::json!({ "ok": failed.is_none(), "checks": checks.0 }));
    } else {
        let rows = checks.0.iter().flat_map(|check| {
            let (style, word) = match check.status {
                Status::Ok => (GREEN, "ok"),
                Status::Note => (YELLOW, "note"),
                Status::Fail => (RED.bold(), "fail"),
            };
            let fix = check.fix.iter().map(|fix| {
                vec![String::new(), String::new(), format!("{CYAN}fix:{CYAN:#} {}", one_line(fix))]
            });
            [vec![
                format!("{style}{word}{style:#}"),
                check.name.clone(),
                lines(&check.detail).replace('\n', " "),
            ]]
            .into_iter()
            .chain(fix)
        });
        ui::answer(&table(&rows.collect::<Vec<_>>()));
    }
    Ok(failed.map_or(Code::Done, |check| if check.name == "config" { Code::Usage } else { Code::Failure }))
}
