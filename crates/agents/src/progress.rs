//! The wording and the sums that the readers of structured output share.

use std::path::Path;

use serde_json::Value;
use strawpot_orchestrator::{Report, Usage};

use crate::commit_message;

const SUBJECT_CHARACTERS: usize = 160;

/// The keys of a tool's input that say what it acts on, the most telling first.
const SUBJECT_KEYS: [&str; 10] = [
    "command",
    "file_path",
    "filePath",
    "notebook_path",
    "pattern",
    "path",
    "dir_path",
    "url",
    "query",
    "description",
];

/// A line of output as an event, with its `type`.
pub(crate) fn event(line: &str) -> Option<(String, Value)> {
    let event: Value = serde_json::from_str(line).ok()?;
    Some((event["type"].as_str()?.to_owned(), event))
}

pub(crate) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Notes what the agent has said, and returns it to be shown, unless it has just said the same.
pub(crate) fn say(said: Option<String>, report: &mut Report) -> Vec<String> {
    let (said, proposal) = said.as_deref().map(commit_message::split).unzip();
    report.commit_message = proposal.flatten().or(report.commit_message.take());
    let said = said.filter(|said| {
        !said.is_empty() && report.last_message.as_deref().map(str::trim) != Some(said.trim())
    });
    report.last_message = said.clone().or(report.last_message.take());
    Vec::from_iter(said)
}

/// A tool and what it acts on, in one line, such as `Edit src/main.rs`.
pub(crate) fn action(tool: &str, subject: &str, workdir: &Path) -> String {
    let subject =
        Path::new(subject).strip_prefix(workdir).ok().and_then(Path::to_str).unwrap_or(subject).trim();
    let start: String = subject.chars().take_while(|c| *c != '\n').take(SUBJECT_CHARACTERS).collect();
    let more = if start.len() < subject.len() { " …" } else { "" };
    format!("{tool} {start}{more}").trim_end().to_owned()
}

/// The same, from a tool's name and input in JSON.
pub(crate) fn tool_call(tool: &Value, input: &Value, workdir: &Path) -> String {
    let subject = SUBJECT_KEYS.iter().find_map(|key| input[key].as_str());
    action(tool.as_str().unwrap_or("A tool"), subject.unwrap_or_default(), workdir)
}

/// An action as the log shows it, set apart from what the agent says.
pub(crate) fn step(action: String) -> String {
    format!("→ {action}")
}

/// The sum of the counts under these keys; `None` if there is none.
pub(crate) fn tokens(counts: &Value, keys: &[&str]) -> Option<u64> {
    keys.iter().filter_map(|key| counts[key].as_u64()).reduce(u64::saturating_add)
}

/// One run's share of a conversation's running `total`. A total that has fallen has started anew.
pub(crate) fn since(total: Usage, earlier: Usage) -> Usage {
    if total.input_tokens < earlier.input_tokens || total.output_tokens < earlier.output_tokens {
        return total;
    }
    let less = |total: Option<u64>, earlier: Option<u64>| Some(total? - earlier.unwrap_or(0));
    Usage::new(
        less(total.input_tokens, earlier.input_tokens),
        less(total.output_tokens, earlier.output_tokens),
        total.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
    )
}

#[cfg(test)]
pub(crate) mod fixture {
    use strawpot_orchestrator::{AgentDriver, Invocation, Report};

    /// What a person is shown of `output`, with `?` before each line that is not understood, and the report.
    pub(crate) fn read(
        driver: impl AgentDriver,
        mut invocation: Invocation,
        output: &str,
    ) -> (String, Report) {
        let (mut observer, mut report) = (driver.prepare(&mut invocation), Report::default());
        let shown = |line: &str| {
            observer.output(line.trim(), &mut report).unwrap_or_else(|| vec![format!("?{}", line.trim())])
        };
        (output.lines().flat_map(shown).collect::<Vec<_>>().join("\n"), report)
    }
}
