//! Completing a `gh pr create` that the user may have written.

use strawpot_orchestrator::Proposal;

use crate::words::{creates, has_flag};

const TITLE: [&str; 2] = ["--title", "-t"];
const BODY: [&str; 6] = ["--body", "-b", "--body-file", "-F", "--template", "-T"];
const FILL: [&str; 2] = ["--fill", "-f"];
/// With these the user has chosen where the text comes from.
const OWN_FILL: [&str; 2] = ["--fill-first", "--fill-verbose"];

pub(super) fn prepare(Proposal { command, branch, head, text, .. }: &mut Proposal) {
    if !creates(command, "pr") {
        return;
    }
    // `gh` looks for a plain branch in the base's project, and not in the fork.
    for at in 1..command.len() {
        if command[at] == *branch && ["--head", "-H"].contains(&command[at - 1].as_str()) {
            command[at].clone_from(head);
        } else if command[at].strip_prefix("--head=") == Some(branch) {
            command[at] = format!("--head={head}");
        }
    }
    let has = |names: &[&str]| has_flag(command, names);
    let Some((title, body)) = text.as_ref().filter(|_| !has(&OWN_FILL)) else { return };
    let added = [(has(&TITLE), ["--title", title]), (has(&BODY), ["--body", body])];
    // With both given there is nothing to fill in, and `--fill` fails where it finds no local branch.
    if !has(&BODY[4..]) {
        command.retain(|word| !FILL.contains(&word.as_str()));
    }
    command
        .extend(added.iter().filter(|(has_it, _)| !has_it).flat_map(|(_, words)| words.map(str::to_owned)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fork_is_named_and_the_users_own_text_holds() {
        for (given, run) in [
            ("gh pr create --fill --base b --head b", "gh pr create --base b --head me:b --title T --body B"),
            ("gh pr create --head=b --title=Mine", "gh pr create --head=me:b --title=Mine --body B"),
            ("gh pr create --fill-first -H other", "gh pr create --fill-first -H other"),
            ("gh workflow run --head b", "gh workflow run --head b"),
        ] {
            let mut proposal = Proposal::default();
            proposal.command = given.split(' ').map(str::to_owned).collect();
            (proposal.branch, proposal.head) = ("b".into(), "me:b".into());
            proposal.text = Some(("T".into(), "B".into()));
            prepare(&mut proposal);
            assert_eq!(proposal.command.join(" "), run);
        }
    }
}
