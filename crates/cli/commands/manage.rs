//! Commands that act on several sessions.

use indicatif::HumanBytes;
use serde_json::Value;
use strawpot_orchestrator::{MergeOptions, Session};

use super::{App, Outcome};
use crate::failure::Failure;
use crate::outcome::Code;
use crate::text::{counted, one_line, table};
use crate::ui::{self, DIM, GREEN};

impl App<'_> {
    pub(super) async fn merge(&self, names: &[String], options: MergeOptions) -> Outcome {
        self.each(names, async |name| self.strawpot.merge(name, options.clone()).await).await
    }

    pub(super) async fn discard(&self, names: &[String], force: bool) -> Outcome {
        self.each(names, async |name| self.strawpot.discard(name, force).await).await
    }

    /// All at once, since each may take a while to end politely.
    pub(super) async fn stop(&self, names: &[String]) -> Outcome {
        let stopping = self.look_up(names).await?.into_iter().map(|session| {
            let strawpot = self.strawpot.clone();
            tokio::spawn(async move { strawpot.stop(session.handle()).await })
        });
        let mut stopped = Vec::new();
        for result in stopping.collect::<Vec<_>>() {
            let session = result.await.map_err(std::io::Error::other)??;
            self.summarize(&session).await;
            stopped.push(session);
        }
        match &stopped[..] {
            [only] if self.ui.json && names.len() == 1 => ui::print_json(only),
            _ if self.ui.json => ui::print_json(&stopped),
            _ => {}
        }
        Ok(Code::Done)
    }

    /// All names are looked up before any is acted on, so that a typo changes nothing.
    pub(super) async fn look_up(&self, names: &[String]) -> Result<Vec<Session>, Failure> {
        let mut sessions: Vec<Session> = Vec::new();
        for name in names {
            let session = self.strawpot.session(name).await?;
            if sessions.iter().all(|other| other.uid != session.uid) {
                sessions.push(session);
            }
        }
        Ok(sessions)
    }

    /// One failure stops no other.
    async fn each(
        &self,
        names: &[String],
        act: impl AsyncFn(&str) -> strawpot_orchestrator::Result<Session>,
    ) -> Outcome {
        let sessions = self.look_up(names).await?;
        let (mut worst, mut reports) = (Code::Done, Vec::new());
        for before in sessions.iter().take_while(|_| !self.ui.is_interrupted()) {
            match act(before.handle()).await.map_err(Failure::from) {
                Ok(session) => {
                    if session.state == before.state
                        && before.state.is_finished()
                        && session.landed_at == before.landed_at
                        && session.work == before.work
                    {
                        self.ui.status(&format!("Session {} is already {}", session.id, session.state));
                    } else {
                        self.summarize(&session).await;
                    }
                    worst = worst.max(Code::of(&session));
                    reports.push(serde_json::json!(session));
                }
                Err(failure) if sessions.len() == 1 => return Err(failure),
                Err(failure) => {
                    self.ui.complain(&failure);
                    worst = worst.max(failure.exit);
                    let mut report = serde_json::json!(before);
                    report["error"] = failure.to_json()["error"].take();
                    reports.push(report);
                }
            }
        }
        if self.ui.json {
            ui::print_json(&Value::from(reports));
        }
        Ok(worst)
    }

    pub(super) async fn gc(&self, dry_run: bool) -> Outcome {
        let report = self.strawpot.gc(dry_run).await?;
        if self.ui.json {
            ui::print_json(&report);
            return Ok(Code::Done);
        }
        let verb = if dry_run { "Would free" } else { "Freed" };
        let freed = report.freed.iter().map(|freed| {
            vec![
                format!("{GREEN}{verb}{GREEN:#}"),
                one_line(&freed.id),
                format!("its {}, {}: {}", freed.what, HumanBytes(freed.bytes), one_line(&freed.why)),
            ]
        });
        let kept = report
            .kept
            .iter()
            .map(|kept| vec![format!("{DIM}Kept{DIM:#}"), one_line(&kept.id), one_line(&kept.why)]);
        let rows: Vec<_> = freed.chain(kept).collect();
        if !rows.is_empty() {
            ui::answer(&table(&rows));
        }
        let bytes = HumanBytes(report.freed.iter().map(|freed| freed.bytes).sum());
        ui::answer(&format!(
            "{verb} {bytes} in {}; kept {}",
            counted(report.freed.len(), "item"),
            report.kept.len()
        ));
        Ok(Code::Done)
    }
}
