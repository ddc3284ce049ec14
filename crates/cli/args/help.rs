//! The command line as people see it: in groups, and without the commands that are only for ourselves.

use clap::{Command, CommandFactory, Parser};

use super::Cli;
use crate::examples;

const ABOUT: &str = "Run many coding agents on one git repository at once, and never lose their work";

const GROUPS: [(&str, &[&str]); 7] = [
    ("Start work", &["start", "create", "team", "resume", "exec"]),
    ("See what is going on", &["watch", "inbox", "sessions", "show", "logs", "wait"]),
    ("Talk to an agent", &["send", "attach", "stop"]),
    ("Review", &["diff", "compare", "verify", "shell", "open", "path"]),
    ("Land or drop", &["merge", "pick", "sync", "discard", "undo"]),
    ("Set up and look after", &["init", "doctor", "config", "trust", "gc"]),
    ("Connect other tools", &["mcp", "hook", "completions", "man"]),
];

/// Help and errors come from the [`public`] command line, since clap would suggest hidden commands.
pub(crate) fn parse() -> Result<Cli, clap::Error> {
    Cli::try_parse().map_err(|error| public().try_get_matches().err().unwrap_or(error))
}

/// For help, completions and the manual pages.
pub(crate) fn public() -> Command {
    let all = Cli::command();
    let named = |names: &'static [&str]| names.iter().filter_map(|name| all.find_subcommand(name));
    let (heading, literal) = (all.get_styles().get_header(), all.get_styles().get_literal());
    let mut list = String::new();
    for (title, names) in GROUPS {
        list += &format!("{heading}{title}:{heading:#}\n");
        for command in named(names) {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            list += &format!("  {literal}{name:12}{literal:#} {about}\n");
        }
        list.push('\n');
    }
    let usage = "{about-with-newline}\n{usage-heading} {usage}";
    Command::new("strawpot")
        .version(env!("CARGO_PKG_VERSION"))
        .about(ABOUT)
        .args(all.get_arguments().cloned())
        .subcommands(GROUPS.iter().flat_map(|(_, names)| named(names)).cloned())
        .subcommand_required(true)
        .arg_required_else_help(true)
        .help_template(format!("{usage}\n\n{list}{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
        .after_help(examples::GENERAL)
        .max_term_width(110)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_command_is_in_one_group_unless_it_is_hidden() {
        let names = |command: Command| {
            let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
            let mut names = Vec::from_iter(shown.map(|it| it.get_name().to_owned()));
            names.sort();
            names
        };
        assert_eq!(names(public()), names(Cli::command()));
        assert!(public().get_subcommands().all(|it| !it.is_hide_set()));
    }

    #[test]
    fn a_flag_has_the_same_letter_and_value_in_every_command() {
        let (mut by_name, mut by_letter) = (BTreeMap::new(), BTreeMap::new());
        let all = public();
        for flag in all.get_subcommands().flat_map(Command::get_arguments) {
            assert!(flag.get_help().is_some(), "{flag}");
            let Some(name) = flag.get_long() else { continue };
            let form = (flag.get_short(), flag.get_value_names());
            assert_eq!(*by_name.entry(name).or_insert(form), form, "--{name}");
            flag.get_short().inspect(|letter| assert_eq!(*by_letter.entry(*letter).or_insert(name), name));
        }
        assert!(by_name.len() > 30);
    }
}
