//! Agents that print text and name no conversation. Their screen shows at least when they ask something.

use strawpot_orchestrator::{Activity, AgentDriver, AgentObserver, Invocation, Report, Screen, Usage};

use crate::screen::{last_rows_have, rows_upwards, shows_dialog};

const ANSWER_BYTES: usize = 2000;

/// An agent of which only the program's name is known.
pub(crate) struct Plain(pub(crate) &'static str);

impl AgentDriver for Plain {
    fn program(&self) -> &'static str {
        self.0
    }

    fn prepare(&self, _: &mut Invocation) -> Box<dyn AgentObserver> {
        Box::new(Self(self.0))
    }
}

impl AgentObserver for Plain {
    /// The end of its text stands for its answer. All of it passes through.
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        let text = report.last_message.get_or_insert_default();
        text.extend([line, "\n"]);
        if text.len() > 2 * ANSWER_BYTES {
            text.drain(..text.ceil_char_boundary(text.len() - ANSWER_BYTES));
        }
        None
    }

    fn screen(&mut self, screen: &Screen, _: &mut Report) -> Option<Activity> {
        shows_dialog(screen).then_some(Activity::Waiting)
    }
}

/// It exits 0 when its provider refuses it, so only its output tells of that.
pub(crate) struct Aider;

impl AgentDriver for Aider {
    fn program(&self) -> &'static str {
        "aider"
    }

    fn prepare(&self, _: &mut Invocation) -> Box<dyn AgentObserver> {
        Box::new(Self)
    }
}

impl AgentObserver for Aider {
    /// Its text is readable as it is, so all of it passes through.
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        let name = line.split_once(':').map_or("", |(name, _)| name);
        if name.starts_with("litellm.") && name.ends_with("Error") {
            report.error = Some(line.to_owned());
        } else if name == "Tokens" && line.contains(" sent") {
            // This line follows each reply, so a retry has succeeded. Its counts are rounded.
            report.error = None;
            let cost =
                line.rsplit_once('$').and_then(|(_, rest)| rest.strip_suffix(" session.")?.parse().ok());
            report.usage = Usage::new(None, None, cost);
        }
        None
    }

    fn screen(&mut self, screen: &Screen, _: &mut Report) -> Option<Activity> {
        // A question that has been answered stays on the screen, above the next prompt.
        let is_open = rows_upwards(screen).next().is_some_and(|row| row.ends_with("]:"));
        (is_open || last_rows_have(screen, 1, "(y)es/(n)o")).then_some(Activity::Waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::fixture::invocation;
    use crate::progress::fixture::read;

    #[test]
    fn aider_has_failed_unless_a_reply_follows_its_error() {
        let error = "litellm.AuthenticationError: The key is wrong";
        assert_eq!(read(Aider, invocation("aider -m TASK"), error).1.error.as_deref(), Some(error));
        let retried = format!("{error}\nTokens: 2.3k sent, 50 received. Cost: $0.01 message, $0.03 session.");
        let (_, report) = read(Aider, invocation("aider -m TASK"), &retried);
        assert_eq!((report.error, report.usage.cost_usd), (None, Some(0.03)));
    }
}
