//! `strawpot send`.

use std::pin::pin;
use std::time::Duration;

use strawpot_orchestrator::{Activity, Dispatch, Orchestrator, Sent};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::failure::Outcome;
use crate::outcome::Code;
use crate::supervisors::deliver;
use crate::tmux;
use crate::ui::{self, CYAN, DIM, Ui};

/// More than any message may have, so that an endless input is refused as too long.
const STDIN_LIMIT: u64 = 1 << 20;
/// After this we say that we wait. Another command may have the session, as `merge` does while it verifies.
const QUIET_WAIT: Duration = Duration::from_secs(3);

pub(super) async fn send(strawpot: &Orchestrator, ui: &Ui, name: &str, mut text: String) -> Outcome {
    if text == "-" {
        let mut bytes = Vec::new();
        tokio::io::stdin().take(STDIN_LIMIT).read_to_end(&mut bytes).await?;
        text = String::from_utf8_lossy(&bytes).trim_end().to_owned();
    }
    let mut delivery = pin!(deliver(strawpot, name, &text));
    let sent = match timeout(QUIET_WAIT, &mut delivery).await {
        Ok(sent) => sent?,
        Err(_) => {
            ui.status("Waiting until the session can take the message...");
            delivery.await?
        }
    };
    ui.status(&describe(&sent));
    let name = sent.session.label();
    let next = if tmux::is_open(&sent.session).await {
        format!("{CYAN}strawpot attach {name}{CYAN:#} joins it")
    } else {
        // An agent at a terminal does not end with its reply.
        let any = if sent.session.interactive { " --any" } else { "" };
        format!("{CYAN}strawpot wait{any} {name}{CYAN:#} shows its reply")
    };
    ui.status(&format!("{DIM}Next:{DIM:#} {next}"));
    if ui.json {
        ui::print_json(&sent);
    }
    Ok(Code::Done)
}

pub(super) fn describe(Sent { delivery, session, .. }: &Sent) -> String {
    let name = session.label();
    match (delivery, session.interactive, session.activity) {
        (Dispatch::Resumed, ..) => format!("Resumed {name} in the background, with your message"),
        (Dispatch::Delivered, ..) => format!("Sent to {name}"),
        _ if session.state.is_finished() => {
            format!("Queued: {name} has just ended as {}, and goes on with your message", session.state)
        }
        (_, true, Some(Activity::Waiting)) => {
            format!("Queued: {name} is at a prompt that only you can answer, and gets it after that")
        }
        (_, true, _) => format!("Queued: it is typed once {name} can take it, or else becomes its next turn"),
        _ => format!("Queued: it becomes the next turn of {name}, before anything lands"),
    }
}
