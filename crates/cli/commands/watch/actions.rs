//! What the keys set in motion.

use strawpot_orchestrator::{Error, Orchestrator, RunOptions, Session, StartOptions, Task};

use crate::commands::send;
use crate::failure::Failure;
use crate::supervisors::{deliver, hand_over};
use crate::ui::{complaint, summary};

/// Each names its session by uid, since an id can go to another while a question is open.
pub(super) enum Action {
    Merge(String),
    Pick(String),
    Stop(String),
    Discard(String),
    Fix {
        uid: String,
        /// Whether the trouble is a conflict that does not hold the session yet.
        is_foreseen: bool,
    },
    Clear(String),
    Reply {
        uid: String,
        text: String,
    },
    /// Without a task, the agent gets a terminal.
    Start {
        task: Option<String>,
    },
}

/// How an action has ended.
#[derive(Default)]
pub(super) struct Done {
    pub(super) message: String,
    /// The session as it is now.
    pub(super) session: Option<Session>,
    pub(super) unsent: Option<Unsent>,
}

/// What the user had typed for an action that came to nothing.
pub(super) struct Unsent {
    /// The uid of the session that it replies to. `None` for the task of a new one.
    pub(super) to: Option<String>,
    pub(super) text: String,
}

pub(super) async fn act(strawpot: Orchestrator, action: Action) -> Done {
    match attempt(&strawpot, &action).await {
        Ok((message, session)) => Done { message, session, unsent: None },
        Err(failure) => {
            let unsent = match action {
                Action::Reply { uid, text } => Some(Unsent { to: Some(uid), text }),
                Action::Start { task: Some(text) } => Some(Unsent { to: None, text }),
                _ => None,
            };
            Done { message: complaint(&failure), session: None, unsent }
        }
    }
}

async fn attempt(strawpot: &Orchestrator, action: &Action) -> Result<(String, Option<Session>), Failure> {
    let session = match action {
        Action::Merge(uid) => strawpot.merge(uid, Default::default()).await?,
        Action::Pick(uid) => {
            strawpot.pick(uid, Default::default()).await?.into_iter().next().ok_or(Error::SessionNeeded)?
        }
        Action::Stop(uid) => strawpot.stop(uid).await?,
        Action::Discard(uid) => strawpot.discard(uid, false).await?,
        Action::Clear(uid) => return Ok(strawpot.mark_seen(uid).await.map(|()| Default::default())?),
        Action::Reply { uid, text } => {
            return Ok((send::describe(&deliver(strawpot, uid, text).await?), None));
        }
        Action::Fix { uid, is_foreseen } => {
            if *is_foreseen {
                strawpot.sync(uid).await?;
            }
            let mut options = RunOptions::default();
            options.fix = true;
            let queued = strawpot.enqueue_resume(uid, options).await?;
            let message = format!("Handed {} back to its agent", queued.label());
            return Ok((message, hand_over(strawpot, &[queued], false).await?.pop()));
        }
        Action::Start { task } => {
            let mut options = StartOptions::default();
            options.agent.task = task.clone().map(Task::Text);
            let queued = strawpot.enqueue(options).await?;
            let message = format!("Started {}", queued.label());
            return Ok((message, hand_over(strawpot, &[queued], task.is_none()).await?.pop()));
        }
    };
    Ok((summary::outcome(&session), Some(session)))
}
