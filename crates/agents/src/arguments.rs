//! Reading and extending a command line that the user may have written.

use std::ffi::OsString;
use std::ops::Range;

use strawpot_orchestrator::Invocation;

/// An option and its value, whether written as `--name value` or as `--name=value`.
pub(crate) struct Found {
    pub(crate) value: String,
    place: Range<usize>,
}

/// A command whose task is never taken for a flag, and stays where it was.
pub(crate) struct Arguments<'a>(pub(crate) &'a mut Invocation);

impl Arguments<'_> {
    /// The words before any `--`, with their positions. The program and the task are not among them.
    fn words(&self) -> impl Iterator<Item = (usize, &str)> {
        let words = self.0.command.iter().enumerate().take(self.end_of_options()).skip(1);
        words
            .filter(|(at, _)| Some(*at) != self.0.task_at)
            .filter_map(|(at, word)| Some((at, word.to_str()?)))
    }

    fn end_of_options(&self) -> usize {
        let is_separator = |(at, word): (usize, &OsString)| word == "--" && Some(at) != self.0.task_at;
        self.0.command.iter().enumerate().position(is_separator).unwrap_or(self.0.command.len())
    }

    /// Whether it has one of these flags or subcommands.
    pub(crate) fn has(&self, names: &[&str]) -> bool {
        self.words().any(|(_, word)| names.contains(&word.split('=').next().unwrap_or(word)))
    }

    /// Each use of an option that has one of these names.
    pub(crate) fn find(&self, names: &[&str]) -> Vec<Found> {
        let found = |(at, word): (usize, &str)| match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => {
                Some(Found { value: value.to_owned(), place: at..at + 1 })
            }
            _ if names.contains(&word) && Some(at + 1) != self.0.task_at => {
                Some(Found { value: self.0.command.get(at + 1)?.to_str()?.to_owned(), place: at..at + 2 })
            }
            _ => None,
        };
        self.words().filter_map(found).collect()
    }

    /// Adds options behind the user's.
    pub(crate) fn add(&mut self, words: &[&str]) {
        let end = self.end_of_options();
        self.splice(end..end, words);
    }

    pub(crate) fn replace(&mut self, found: Found, words: &[&str]) {
        self.splice(found.place, words);
    }

    pub(crate) fn replace_or_add(&mut self, found: Option<Found>, words: &[&str]) {
        match found {
            Some(found) => self.replace(found, words),
            None => self.add(words),
        }
    }

    /// Ends the command with `words`, and then the task behind a `--`.
    pub(crate) fn end_with(&mut self, words: &[&str]) {
        let placed = self.0.task_at.take().map(|at| self.0.command.remove(at));
        let task = placed.or_else(|| self.0.unplaced_task.take().map(OsString::from));
        self.add(words);
        if let Some(task) = task {
            if self.end_of_options() == self.0.command.len() {
                self.0.command.push("--".into());
            }
            self.0.task_at = Some(self.0.command.len());
            self.0.command.push(task);
        }
    }

    fn splice(&mut self, place: Range<usize>, words: &[&str]) {
        if let Some(at) = self.0.task_at.as_mut().filter(|at| **at >= place.end) {
            *at = *at - place.len() + words.len();
        }
        self.0.command.splice(place, words.iter().map(OsString::from));
    }
}

#[cfg(test)]
pub(crate) mod fixture {
    use strawpot_orchestrator::{AgentDriver, Invocation};

    /// The command `line`, in which the word `TASK` is the task. Without one it is for a terminal.
    pub(crate) fn invocation(line: &str) -> Invocation {
        let mut invocation = Invocation::default();
        invocation.command = line.split(' ').map(Into::into).collect();
        invocation.task_at = line.split(' ').position(|word| word == "TASK");
        invocation.interactive = invocation.task_at.is_none();
        invocation
    }

    /// The command line that `driver` makes of it.
    pub(crate) fn prepared(driver: impl AgentDriver, mut invocation: Invocation) -> String {
        driver.prepare(&mut invocation);
        invocation.command.join(" ".as_ref()).into_string().unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_never_read_as_a_flag() {
        for task in ["--json", "--", "--model=x"] {
            let mut invocation = fixture::invocation("a --model TASK -m=y -- z");
            invocation.command[2] = task.into();
            let mut arguments = Arguments(&mut invocation);
            assert!(!arguments.has(&["--json", "z"]));
            let mut found = arguments.find(&["--model", "-m"]);
            assert_eq!(found.iter().map(|found| found.value.as_str()).collect::<Vec<_>>(), ["y"]);
            arguments.replace(found.remove(0), &["-n", "1"]);
            arguments.end_with(&["last"]);
            assert_eq!(invocation.command, ["a", "--model", "-n", "1", "last", "--", "z", task]);
        }
    }
}
