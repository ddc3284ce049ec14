//! Reading the words of a `pr_command`.

/// Whether `command` makes a `noun`, as `gh pr create` and `glab mr new` do.
pub(crate) fn creates(command: &[String], noun: &str) -> bool {
    command.windows(2).any(|words| words == [noun, "create"] || words == [noun, "new"])
}

/// Whether it has one of the flags `names`, alone or with `=` and a value.
pub(crate) fn has_flag(command: &[String], names: &[&str]) -> bool {
    command.iter().any(|word| names.contains(&word.split('=').next().unwrap_or(word)))
}
