//! What is printed when the command line asks for help or cannot be parsed.

use clap::error::{ContextKind, ErrorKind};

use super::print::{print_json, remark};
use crate::failure::Failure;
use crate::outcome::Code;

/// Prints help or a usage error. Under `--json`, stdout still gets its one value.
pub(crate) fn report(error: &clap::Error) -> Code {
    if !error.use_stderr() {
        let _ = error.print();
        return Code::Done;
    }
    remark(error.render().ansi().to_string().trim_end());
    if is_stray_word(error) && is_one_of(&["start", "exec", "resume"]) {
        remark("hint: A task goes in quotes after `--task`, and a command after `--`.");
    } else if is_stray_word(error) && is_one_of(&["send", "reply"]) {
        remark("hint: A message of several words goes in quotes.");
    }
    if json_was_requested() {
        let text = error.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        print_json(&Failure::usage("usage", message).to_json());
    }
    Code::Usage
}

/// Whether the error is about an unexpected argument that is not a flag.
fn is_stray_word(error: &clap::Error) -> bool {
    error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(|word| !word.to_string().starts_with('-'))
}

fn is_one_of(commands: &[&str]) -> bool {
    std::env::args_os().any(|word| commands.iter().any(|command| word == *command))
}

fn json_was_requested() -> bool {
    std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}
