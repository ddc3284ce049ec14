//! Asking an unattended agent for a commit message, and finding that in its answer.

use strawpot_orchestrator::Invocation;

const OPEN: &str = "<commit-message>";
const CLOSE: &str = "</commit-message>";

/// The `instructions` that the agent has already, followed by the request. `None` if no message is wanted.
pub(crate) fn request(invocation: &Invocation, instructions: &str) -> Option<String> {
    let subjects: String =
        invocation.commit_style.as_ref()?.iter().map(|subject| format!("\n> {subject}")).collect();
    let request = format!(
        "What you leave in this folder is committed for you. If you have changed files, end your final answer with \
        one commit message for all of your changes that have not landed or been pushed yet, between a line {OPEN} and \
        a line {CLOSE}. Keep the references to issues, and whatever else your own commits say that matters. \
        Match the style of the project's latest subjects:{subjects}"
    );
    Some(format!("{instructions}\n\n{request}").trim_start().to_owned())
}

/// What the agent has said without its last commit message, and that message. Only a tag that begins a line counts.
pub(crate) fn split(said: &str) -> (String, Option<String>) {
    let mut starts = said.rmatch_indices(OPEN).map(|(at, _)| at);
    let start = starts.find(|at| *at == 0 || said[..*at].ends_with('\n'));
    let found = start.and_then(|at| Some((&said[..at], said[at + OPEN.len()..].split_once(CLOSE)?)));
    let Some((before, (message, after))) = found else { return (said.to_owned(), None) };
    let message = Some(message.trim().to_owned()).filter(|message| !message.is_empty());
    (format!("{}{after}", before.trim_end()).trim().to_owned(), message)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_whole_block_on_lines_of_its_own_is_a_message() {
        for (said, answer, message) in [
            ("Done.\n\n<commit-message>\nfix: a\n\nb\n</commit-message>\n", "Done.", Some("fix: a\n\nb")),
            ("<commit-message>fix: a</commit-message>\nShall I?", "Shall I?", Some("fix: a")),
            ("Use <commit-message>x</commit-message>", "Use <commit-message>x</commit-message>", None),
            ("<commit-message>\ncut short", "<commit-message>\ncut short", None),
            ("Nothing.\n<commit-message> </commit-message>", "Nothing.", None),
        ] {
            assert_eq!(super::split(said), (answer.to_owned(), message.map(str::to_owned)));
        }
    }
}
