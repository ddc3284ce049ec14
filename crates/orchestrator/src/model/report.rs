//! What an agent tells about itself. None of it is trusted, so all of it is checked and bounded.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::text::{abridged, without_controls};

const MESSAGE_BYTES: usize = 8000;
const CONVERSATION_BYTES: usize = 256;
const REFUSALS: usize = 20;
const REFUSAL_BYTES: usize = 300;
/// Keeps a sum of costs finite.
const HIGHEST_COST: f64 = 1e9;

/// What a running agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// It is in the middle of a turn.
    Working,
    /// It cannot go on until someone answers a prompt, such as one for a permission.
    Waiting,
    /// It has ended its turn, and is ready for a message.
    Idle,
}

impl fmt::Display for Activity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What an agent has used. Each figure is `None` where it is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens sent to the model, cached ones included.
    pub input_tokens: Option<u64>,
    /// The tokens that the model wrote.
    pub output_tokens: Option<u64>,
    /// The price, as the agent reckons it.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// A cost that cannot be one counts as unknown.
    pub fn new(input_tokens: Option<u64>, output_tokens: Option<u64>, cost_usd: Option<f64>) -> Self {
        let cost_usd = cost_usd.filter(|cost| (0.0..=HIGHEST_COST).contains(cost));
        // Rounded, or 0.1 and 0.2 would add up to 0.30000000000000004.
        Self { input_tokens, output_tokens, cost_usd: cost_usd.map(|cost| (cost * 1e9).round() / 1e9) }
    }

    /// The sum. A figure that only one side knows counts as it is.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        fn sum<T>(one: Option<T>, other: Option<T>, add: fn(T, T) -> T) -> Option<T> {
            one.into_iter().chain(other).reduce(add)
        }
        Self::new(
            sum(self.input_tokens, other.input_tokens, u64::saturating_add),
            sum(self.output_tokens, other.output_tokens, u64::saturating_add),
            sum(self.cost_usd, other.cost_usd, |one, other| HIGHEST_COST.min(one + other)),
        )
    }

    /// `None` if no figure is known.
    pub(crate) fn known(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }
}

/// All that one run of an agent has told so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// What it is doing.
    pub activity: Option<Activity>,
    /// The last thing that it said. At the end of a run, that is its answer.
    pub last_message: Option<String>,
    /// The id by which a later run can continue the conversation.
    pub conversation: Option<String>,
    /// A message that it proposes for its work.
    pub commit_message: Option<String>,
    /// What this run has used.
    pub usage: Usage,
    /// Why the run has failed, whatever its exit code.
    pub error: Option<String>,
    /// What it asked to do and was not allowed to.
    pub refused: Vec<String>,
}

impl Report {
    /// Takes what is valid in a line that the agent has written to `STRAWPOT_REPORT`.
    /// No line can set [`Self::error`], so none can fail a session.
    pub(crate) fn take_line(&mut self, line: &Value) {
        let text = |key: &str| line[key].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
        self.activity = Activity::deserialize(&line["activity"]).ok().or(self.activity);
        self.last_message = text("last_message").or(self.last_message.take());
        self.conversation = text("conversation").filter(|id| is_plain_id(id)).or(self.conversation.take());
        self.commit_message = text("commit_message").or(self.commit_message.take());
        let usage = &line["usage"];
        let told = Usage::new(
            usage["input_tokens"].as_u64(),
            usage["output_tokens"].as_u64(),
            usage["cost_usd"].as_f64(),
        );
        self.usage = Usage {
            input_tokens: told.input_tokens.or(self.usage.input_tokens),
            output_tokens: told.output_tokens.or(self.usage.output_tokens),
            cost_usd: told.cost_usd.or(self.usage.cost_usd),
        };
    }

    /// The report as it may be stored and shown.
    pub(crate) fn bounded(&self) -> Self {
        let clean = |text: &str, limit| without_controls(&abridged(text.trim(), limit));
        let message = |text: &Option<String>| text.as_deref().map(|text| clean(text, MESSAGE_BYTES));
        Self {
            activity: self.activity,
            last_message: message(&self.last_message).filter(|text| !text.is_empty()),
            conversation: self.conversation.clone().filter(|id| is_plain_id(id)),
            commit_message: message(&self.commit_message),
            usage: self.usage,
            error: message(&self.error),
            refused: self.refused.iter().take(REFUSALS).map(|what| clean(what, REFUSAL_BYTES)).collect(),
        }
    }
}

/// The id becomes an argument of the next run, where it must be neither a flag nor a piece of a script.
fn is_plain_id(id: &str) -> bool {
    (1..=CONVERSATION_BYTES).contains(&id.len())
        && !id.starts_with('-')
        && id.chars().all(|c| c.is_alphanumeric() || "-_.:/@+=".contains(c))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(lines: &[Value]) -> Report {
        let mut report = Report::default();
        lines.iter().for_each(|line| report.take_line(line));
        report.bounded()
    }

    #[test]
    fn the_last_valid_value_of_each_key_holds() {
        let report = after(&[
            json!({ "activity": "working", "conversation": "c-1", "usage": { "input_tokens": 1, "cost_usd": 0.5 } }),
            json!({ "activity": "asleep", "conversation": "--yolo", "last_message": "Red\u{1b} or\nblue?" }),
            json!({ "conversation": "a; b", "last_message": 7, "usage": { "input_tokens": 3, "cost_usd": -1 } }),
            json!({ "error": "boom", "usage": { "output_tokens": "many", "cost_usd": 1e308 } }),
            json!([1]),
        ]);
        let expected = Report {
            activity: Some(Activity::Working),
            last_message: Some("Red or\nblue?".into()),
            conversation: Some("c-1".into()),
            usage: Usage::new(Some(3), None, Some(0.5)),
            ..Report::default()
        };
        assert_eq!(report, expected);
    }

    #[test]
    fn a_long_message_keeps_its_start_and_its_question() {
        let message = format!("First{}Shall I?", "é".repeat(100_000));
        let kept = after(&[json!({ "last_message": message })]).last_message.unwrap();
        assert!(kept.len() <= MESSAGE_BYTES && kept.starts_with("First") && kept.ends_with("Shall I?"));
    }

    #[test]
    fn sums_neither_overflow_nor_invent_a_figure() {
        let sum = Usage::new(Some(u64::MAX), None, Some(0.1)).plus(Usage::new(Some(1), None, Some(0.2)));
        assert_eq!(sum, Usage::new(Some(u64::MAX), None, Some(0.3)));
    }
}
