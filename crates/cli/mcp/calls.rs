//! Carrying out each tool. Its result is the JSON of the command with the same name.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strawpot_orchestrator::{
    Attention, DiffOptions, Error, Interrupt, MergeOptions, MergeStrategy, Orchestrator, RunOptions, Session,
    StartOptions, State, Task,
};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::catalog::{self, Call, Commits};
use super::paging::{self, Page};
use super::server::Notes;
use crate::args::{MOST_ATTEMPTS, duration};
use crate::failure::Failure;
use crate::supervisors::{deliver, hand_over, hand_over_if_resumed, see_through};
use crate::ui::diff;
use crate::unseen::unfinished_or_unseen;

/// It leaves time to look at the sessions before the server's own limit.
const LONGEST_WAIT: Duration = Duration::from_secs(40);
/// Time enough for a small environment to be made, so that an early failure is in the answer.
const TIME_TO_BEGIN: Duration = Duration::from_millis(500);

type Result<T> = std::result::Result<T, Failure>;

/// The agent that calls the tools.
pub(super) struct Caller {
    pub(super) strawpot: Orchestrator,
    /// Its own session, if it has one. Then it sees only the delegates of that.
    pub(super) lead: Option<String>,
    pub(super) notes: Arc<Notes>,
    /// Raised once it has left.
    pub(super) hung_up: Interrupt,
}

impl Caller {
    pub(super) async fn call(&self, call: Call) -> Result<Page> {
        let strawpot = &self.strawpot;
        let whole = match call {
            Call::Sessions(it) => {
                return paging::page(json!(self.sessions(it.all).await?), it.cursor.as_deref());
            }
            Call::Show(it) => return paging::page(json!(self.find(&it.id).await?), it.cursor.as_deref()),
            Call::Diff(it) => return paging::page(self.diff(&it).await?, it.cursor.as_deref()),
            Call::Start(it) => self.start(it).await?,
            Call::Create(it) => json!(strawpot.create(self.options(it)?).await?),
            Call::Wait(it) => return self.wait(it).await,
            Call::Send(it) => self.send(it).await?,
            Call::Verify(it) => json!(strawpot.verify(self.find(&it.id).await?.handle(), Vec::new()).await?),
            Call::Merge(it) => json!([self.merge(it).await?]),
            Call::Stop(it) => json!(strawpot.stop(self.find(&it.id).await?.handle()).await?),
            Call::Discard(it) => json!([strawpot.discard(self.find(&it.id).await?.handle(), false).await?]),
        };
        // To ask for the next page would be to do it again.
        let Page { value, next_cursor } = paging::page(whole, None)?;
        if next_cursor.is_some() {
            self.notes.add("This is cut short. `sessions` and `show` have all of it.");
        }
        Ok(Page { value, next_cursor: None })
    }

    /// Any other session is as unknown to a lead as one that does not exist.
    async fn find(&self, name: &str) -> Result<Session> {
        let Some(lead) = &self.lead else { return Ok(self.strawpot.session(name).await?) };
        let is_named = |it: &&Session| [it.id.as_str(), &it.uid, it.label(), "latest"].contains(&name);
        match self.strawpot.delegates(lead).await?.iter().rfind(is_named) {
            Some(delegate) => Ok(self.strawpot.session(delegate.handle()).await?),
            None => Err(Failure {
                hint: Some("`sessions` with `all` lists yours.".to_owned()),
                ..Failure::usage("unknown_session", format!("You have started no session {name:.64?}"))
            }),
        }
    }

    async fn sessions(&self, all: bool) -> Result<Vec<Session>> {
        Ok(match &self.lead {
            Some(lead) => self.strawpot.forecast_of_delegates(lead, all).await?,
            None => self.strawpot.forecast(all).await?,
        })
    }

    fn options(
        &self,
        catalog::Create { name, task, role, sparse, base }: catalog::Create,
    ) -> Result<StartOptions> {
        if self.lead.is_some() && base.is_some() {
            let why = "A delegate always starts from your work, so it has no `base`";
            return Err(Error::NotAllowed(why.to_owned()).into());
        }
        let mut options = StartOptions::default();
        (options.asked_by_agent, options.lead) = (true, self.lead.clone());
        (options.name, options.sparse, options.base) = (name, sparse, base);
        (options.agent.task, options.agent.role) = (task.map(Task::Text), role);
        Ok(options)
    }

    async fn start(&self, start: catalog::Start) -> Result<Value> {
        let catalog::Start { task, name, role, agent, sparse, attempts, base, timeout } = start;
        let mut options = self.options(catalog::Create { name, task: Some(task), role, sparse, base })?;
        let timeout = timeout.as_deref().map(duration).transpose();
        options.agent.timeout =
            timeout.map_err(|why| Failure::usage("usage", format!("`timeout`: {why}")))?;
        options.agent.agent = agent;
        Ok(match attempts {
            None => json!(self.set_going(vec![self.strawpot.enqueue(options).await?]).await?.pop()),
            Some(count) if (1..=MOST_ATTEMPTS.into()).contains(&count) => {
                json!(
                    self.set_going(self.strawpot.enqueue_attempts(options, count, Vec::new()).await?).await?
                )
            }
            Some(_) => {
                return Err(Failure::usage("usage", format!("`attempts` must be 1 to {MOST_ATTEMPTS}")));
            }
        })
    }

    /// Gives each its supervisor, and does not wait long for their environments.
    async fn set_going(&self, queued: Vec<Session>) -> Result<Vec<Session>> {
        let enough = Interrupt::default();
        let strawpot = self.strawpot.with_interrupt(enough.clone());
        tokio::spawn(async move {
            sleep(TIME_TO_BEGIN).await;
            enough.raise();
        });
        hand_over(&strawpot, &queued, false).await
    }

    async fn wait(&self, catalog::Wait { ids, any, seconds }: catalog::Wait) -> Result<Page> {
        let time_is_up = sleep(seconds.map_or(LONGEST_WAIT, Duration::from_secs).min(LONGEST_WAIT));
        let mut pending = self.awaited(&ids).await?;
        let mut names = Vec::from_iter(pending.iter().map(|session| session.handle().to_owned()));
        let mut waits = JoinSet::new();
        for name in names.clone() {
            let strawpot = self.strawpot.clone();
            waits.spawn(async move { see_through(&strawpot, &name, true).await });
        }
        let waiting = async {
            self.notes.set_doing(&waiting_for(&pending));
            while let Some(ended) = waits.join_next().await {
                let ended = ended.map_err(std::io::Error::other)??;
                pending.retain(|session| session.uid != ended.uid);
                self.notes.set_doing(&waiting_for(&pending));
                if any {
                    (names, pending) = (vec![ended.handle().to_owned()], Vec::new());
                }
                if any || ended.attention == Some(Attention::Waiting) {
                    break;
                }
            }
            Result::Ok(())
        };
        tokio::select! {
            waited = waiting => waited?,
            () = time_is_up => {}
            () = self.hung_up.raised() => {}
        }
        waits.shutdown().await;
        self.report(&names, &pending).await
    }

    /// The sessions that are named; or else those that run or have ended unseen, and are the caller's concern.
    async fn awaited(&self, names: &[String]) -> Result<Vec<Session>> {
        let mut sessions = Vec::<Session>::new();
        for name in names {
            let session = self.find(name).await?;
            sessions.extend(sessions.iter().all(|it| it.uid != session.uid).then_some(session));
        }
        if names.is_empty() {
            sessions = match &self.lead {
                Some(lead) => self.strawpot.delegates(lead).await?,
                None => unfinished_or_unseen(&self.strawpot, self.strawpot.sessions(false).await?).await?,
            };
            sessions.retain(|it| it.lead.is_none() || it.attention.is_some() || self.lead.is_some());
            sessions.retain(|it| it.state.is_underway() || it.unseen || it.forecast.queue_stage.is_some());
        }
        Ok(sessions)
    }

    /// The sessions as they are now, as far as they fit on a page. Those that have ended count as seen.
    async fn report(&self, names: &[String], pending: &[Session]) -> Result<Page> {
        let mut sessions = Vec::new();
        for name in names {
            sessions.push(self.strawpot.session(name).await?);
        }
        let describe = |session: &Session| {
            let mut value = json!(session);
            // While it is in the gate, its state is still the one from before.
            if pending.iter().any(|it| it.uid == session.uid) {
                value["unfinished"] = true.into();
            }
            value
        };
        let value = paging::page(sessions.iter().map(describe).collect(), None)?.value;
        let (told, untold) = sessions.split_at(value.as_array().map_or(0, Vec::len));
        for session in told.iter().filter(|session| !session.state.is_underway()) {
            self.strawpot.mark_seen(session.handle()).await?;
        }
        if !pending.is_empty() || !untold.is_empty() {
            let rest =
                sessions.iter().filter(|it| untold.iter().chain(pending).any(|other| other.uid == it.uid));
            self.notes.add(&format!("Call `wait` again for {}", labels(rest)));
        }
        Ok(Page { value, next_cursor: None })
    }

    async fn send(&self, catalog::Send { id, text, fix }: catalog::Send) -> Result<Value> {
        let (strawpot, session) = (&self.strawpot, self.find(&id).await?);
        // What is typed there may be run by a shell, or be one of the agent's own commands.
        if session.interactive {
            let why = format!("Session {} works at a terminal, where only the user may type", session.id);
            return Err(Error::NotAllowed(why).into());
        }
        if fix {
            let mut options = RunOptions::default();
            (options.fix, options.agent.task) = (true, Some(Task::Text(text)));
            let queued = strawpot.enqueue_resume(session.handle(), options).await?;
            let mut sent = json!(self.set_going(vec![queued]).await?.pop());
            sent["delivery"] = "resumed".into();
            return Ok(sent);
        }
        Ok(json!(match self.lead {
            Some(_) =>
                hand_over_if_resumed(strawpot, strawpot.send_as_lead(session.handle(), &text).await?).await?,
            None => deliver(strawpot, session.handle(), &text).await?,
        }))
    }

    async fn diff(&self, asked: &catalog::Diff) -> Result<Value> {
        let session = self.find(&asked.id).await?;
        let mut options = DiffOptions::default();
        options.paths.clone_from(&asked.paths);
        let changes = self.strawpot.diffstat_with(session.handle(), options.clone()).await?;
        let patch = match asked.stat {
            true => None,
            false => Some(self.strawpot.patch_with(session.handle(), options).await?),
        };
        Ok(diff::to_json(&session.id, &changes, patch.as_deref()))
    }

    async fn merge(&self, catalog::Merge { id, message, merge_strategy }: catalog::Merge) -> Result<Session> {
        let session = self.find(&id).await?;
        let refuse = |why: &str| Err(Error::NotAllowed(format!("Session {} {why}", session.id)).into());
        if merge_strategy.is_some()
            && matches!(session.merge_strategy, MergeStrategy::Pr | MergeStrategy::Auto)
        {
            return refuse("goes by pull request, and only the user may land it past that review");
        }
        // If it were held, it would be unfinished again, without having been counted.
        if self.lead.is_some() && session.state == State::Discarded {
            return refuse("is discarded. `send` brings it back");
        }
        let mut options = MergeOptions::default();
        options.message = message;
        options.merge_strategy = merge_strategy.map(|strategy| match strategy {
            Commits::Merge => MergeStrategy::Merge,
            Commits::Squash => MergeStrategy::Squash,
            Commits::Rebase => MergeStrategy::Rebase,
        });
        // A merge commit would lose what it has resolved when the lead's own work is replayed.
        if let Some(lead) = &self.lead
            && self.strawpot.session(lead).await?.merge_strategy == MergeStrategy::Rebase
        {
            options.merge_strategy.get_or_insert(MergeStrategy::Rebase);
        }
        Ok(self.strawpot.merge(session.handle(), options).await?)
    }
}

fn labels<'a>(sessions: impl IntoIterator<Item = &'a Session>) -> String {
    Vec::from_iter(sessions.into_iter().map(Session::label)).join(", ")
}

fn waiting_for(sessions: &[Session]) -> String {
    format!("Waiting for {}", labels(sessions))
}
