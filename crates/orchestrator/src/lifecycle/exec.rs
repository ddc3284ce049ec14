//! One more agent in a session's environment.

use std::path::Path;

use super::run::{Attach, Ending, Show, deadline_in};
use crate::agent::Launch;
use crate::context::Context;
use crate::session::{Record, Stage};
use crate::{AgentOptions, Error, Exit, Notice, Protection, Result, StartOptions, host};

/// How `exec` ran its agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Executed {
    /// In the session's own environment.
    Shared { exit: Exit, timed_out: bool },
    /// In a child session, because the role asks for isolation.
    Child(Box<crate::Session>),
}

impl Context {
    /// The session that the caller is in, or else the only one with an environment.
    fn obvious_session(&self) -> Result<Record> {
        if let Some(record) = self.session_at(&self.project.directory)? {
            return Ok(record);
        }
        if let Some((_, id)) = self.variables.iter().find(|(name, _)| name == "STRAWPOT_SESSION_ID") {
            return self.find(id);
        }
        let mut live = self.records()?;
        live.retain(|record| record.stage == Stage::Ready && !record.state.is_finished());
        live.pop().filter(|_| live.is_empty()).ok_or(Error::SessionNeeded)
    }

    pub(crate) fn exec(&self, name: Option<&str>, agent: &AgentOptions) -> Result<Executed> {
        let record = name.map_or_else(|| self.obvious_session(), |name| self.find(name))?;
        let (launch, _) = self.launch_in(&record, agent)?;
        let role = record.config.role(agent.role.as_deref())?;
        let asked = role.and_then(|role| role.settings.get("isolation")?.as_str());
        // In a session that is read-only itself, nothing lands anyway.
        let needs_a_copy =
            role.is_some_and(|role| role.read_only) && record.is_isolated() && !record.read_only;
        let wants_isolation = asked.and_then(|name| self.protection(name)) > Some(Protection::Nothing);
        let inside = self.project.directory.strip_prefix(&record.environment.path).ok();
        let subfolder: &Path = inside.unwrap_or_else(|| self.project.subfolder());

        if host::is_confined_in(&record.environment) {
            if wants_isolation {
                return Err(Error::CannotNest(record.id));
            }
            if needs_a_copy {
                self.notice(Notice::ReviewShares);
            }
            return self.exec_from_within(record.clone(), &launch, subfolder, agent);
        }
        if record.is_from_another_boot() {
            self.hold(record.handle())?.mend_after_reboot()?;
        }
        if needs_a_copy && (!wants_isolation || record.private) {
            return self.review(self.find(record.handle())?, agent, subfolder);
        }
        let (record, gate) = self.enter_gate(&record)?;
        if record.is_isolated() && !record.environment.path.join(subfolder).is_dir() {
            // The folder may only be out of sight, as after a reboot has taken a mount away.
            self.block_on(
                self.strategy(&record.config.isolation)?.export(&self.project, &record.environment),
            )?;
            if !record.environment.path.is_dir() {
                return Err(Error::NoEnvironment(record.id));
            }
        }
        if wants_isolation {
            drop(gate);
            let directory = Some(record.environment.path.join(subfolder))
                .filter(|folder| folder.is_dir())
                .unwrap_or(record.environment.path);
            let options = StartOptions { agent: agent.clone(), ..Default::default() };
            return Ok(Executed::Child(Box::new(self.at(&directory)?.start(&options, true)?)));
        }
        self.inherited_variables(&record, &record.environment)
            .notices()
            .for_each(|notice| self.notice(notice));
        let (mut running, entry) =
            self.spawn_agent(&record, &launch, subfolder, !agent.command.is_empty())?;
        drop(gate);
        let ending = self.supervise(&record, &mut *running.process, deadline_in(agent.timeout));
        let exit = self.end_process(&mut *running.process);
        running.finish();
        self.sync_commits();
        let exit = exit?;
        // The session may have ended meanwhile, and its record been archived.
        let _ = entry.map(|entry| entry.end(exit));
        Ok(Executed::Shared { exit, timed_out: ending? == Ending::TimedOut })
    }

    /// The caller is confined in the session and cannot write its record. The new agent inherits the
    /// confinement and the mark, so it is stopped with the others though it is not listed.
    fn exec_from_within(
        &self,
        mut record: Record,
        launch: &Launch,
        subfolder: &Path,
        agent: &AgentOptions,
    ) -> Result<Executed> {
        record.environment.confine = false;
        let attach = if launch.interactive {
            Attach::Terminal
        } else {
            Attach::Pipes { show: Show::Both, inherit_stdin: !agent.command.is_empty() }
        };
        let subfolder = Some(subfolder).filter(|folder| record.environment.path.join(folder).is_dir());
        let mut running =
            self.spawn(&record, &record.environment, launch, subfolder.unwrap_or(Path::new("")), attach)?;
        let ending = self.supervise(&record, &mut *running.process, deadline_in(agent.timeout));
        let exit = self.end_process(&mut *running.process);
        running.finish();
        Ok(Executed::Shared { exit: exit?, timed_out: ending? == Ending::TimedOut })
    }
}
