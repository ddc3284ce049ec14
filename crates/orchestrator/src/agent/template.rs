//! Putting the task and the role's prompt into an agent's arguments.

use std::ffi::OsString;

use crate::config::{AgentConfig, Argument};
use crate::model::fill_placeholders;

/// What an agent is told.
#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    pub(super) task: Option<&'a str>,
    pub(super) prompt: Option<&'a str>,
    pub(super) conversation: Option<&'a str>,
}

/// Which of a configured agent's commands is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// `command` or `resume_command`.
    AtTerminal,
    /// `task_command` or `resume_task_command`, which cannot do without a task.
    Unattended,
}

/// For a command that the caller gave. Only a whole argument is filled, so that a task cannot become part of a script.
pub(super) fn fill_given_command(command: &[OsString], texts: Texts<'_>) -> Vec<OsString> {
    let fill = |argument: &OsString| {
        let text = match argument.to_str() {
            Some("{task}") => texts.task,
            Some("{prompt}") => texts.prompt,
            _ => None,
        };
        text.map_or_else(|| argument.clone(), OsString::from)
    };
    command.iter().map(fill).collect()
}

impl Form {
    /// The agent's command in this form: the one that starts a conversation, or the one that continues it.
    pub(super) fn of(self, agent: &AgentConfig, continues: bool) -> &[Argument] {
        match (self, continues) {
            (Self::AtTerminal, false) => &agent.command,
            (Self::Unattended, false) => &agent.task_command,
            (Self::AtTerminal, true) => &agent.resume_command,
            (Self::Unattended, true) => &agent.resume_task_command,
        }
    }
}

/// Also returns the position of the argument that holds the task.
pub(super) fn fill_configured_command(
    agent: &AgentConfig,
    form: Form,
    texts: Texts<'_>,
) -> (Vec<OsString>, Option<usize>) {
    let arguments = form.of(agent, texts.conversation.is_some());
    // Where the prompt has no place of its own, it goes in front of the task, or becomes the task.
    let takes_prompt = arguments.iter().flat_map(Argument::words).any(|word| word.contains("{prompt}"));
    let (task, prompt) = match (texts.task, texts.prompt) {
        (Some(task), Some(prompt)) if !takes_prompt => (Some(format!("{prompt}\n\n{task}")), None),
        (None, Some(prompt)) if !takes_prompt || form == Form::Unattended => (Some(prompt.to_owned()), None),
        (task, prompt) => (task.map(str::to_owned), prompt),
    };

    let values = [("task", task.as_deref()), ("prompt", prompt), ("conversation", texts.conversation)];
    let lacks_value = |word: &String| {
        values.iter().any(|(name, value)| value.is_none() && word.contains(&format!("{{{name}}}")))
    };
    let is_left_out =
        |argument: &Argument| matches!(argument, Argument::Optional(words) if words.iter().any(lacks_value));
    let fill = |word: &String| {
        let filled = fill_placeholders(word, &values.map(|(name, value)| (name, value.unwrap_or_default())));
        let looks_like_a_flag = word.starts_with('{') && filled.starts_with('-');
        if agent.pad_leading_dash && looks_like_a_flag { format!(" {filled}") } else { filled }
    };
    let words = || arguments.iter().filter(|argument| !is_left_out(argument)).flat_map(Argument::words);
    (words().map(fill).map(OsString::from).collect(), words().position(|word| word.contains("{task}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(
        agent: serde_json::Value,
        form: Form,
        task: Option<&str>,
        prompt: Option<&str>,
    ) -> Vec<OsString> {
        fill_configured_command(
            &serde_json::from_value(agent).unwrap(),
            form,
            Texts { task, prompt, conversation: None },
        )
        .0
    }

    #[test]
    fn an_optional_group_goes_whole_if_a_value_is_missing() {
        let agent = || json!({ "command": ["a", ["--system", "{prompt}"], ["{task}"]] });
        assert_eq!(filled(agent(), Form::AtTerminal, None, None), ["a"]);
        assert_eq!(filled(agent(), Form::AtTerminal, Some("t"), None), ["a", "t"]);
        assert_eq!(filled(agent(), Form::AtTerminal, None, Some("p")), ["a", "--system", "p"]);
    }

    #[test]
    fn a_prompt_without_a_place_of_its_own_joins_or_becomes_the_task() {
        let plain = || json!({ "task_command": ["a", "{task}"] });
        assert_eq!(filled(plain(), Form::Unattended, Some("t"), Some("p")), ["a", "p\n\nt"]);
        let with_place = json!({ "task_command": ["a", ["-s", "{prompt}"], "{task}"] });
        assert_eq!(filled(with_place, Form::Unattended, None, Some("p")), ["a", "p"]);
    }

    #[test]
    fn a_task_that_looks_like_a_flag_is_padded_only_where_asked() {
        let agent = |pad: bool| json!({ "task_command": ["a", "-p", "{task}"], "pad_leading_dash": pad });
        assert_eq!(filled(agent(true), Form::Unattended, Some("-x"), None), ["a", "-p", " -x"]);
        assert_eq!(filled(agent(false), Form::Unattended, Some("-x"), None), ["a", "-p", "-x"]);
    }

    #[test]
    fn a_given_command_never_gets_the_task_inside_a_script() {
        let command = ["sh", "-c", "echo {task}", "{task}", "{prompt}"].map(OsString::from);
        let filled =
            fill_given_command(&command, Texts { task: Some("; rm x"), prompt: None, conversation: None });
        assert_eq!(filled, ["sh", "-c", "echo {task}", "; rm x", "{prompt}"]);
    }
}
