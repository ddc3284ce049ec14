//! What a process in a container is given, and how its end is read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use strawpot_orchestrator::{Exit, Io, ProcessSpec};

use super::terminal::Terminal;
use crate::WORKSPACE;

/// Its variables. `configured` are the strategy's, each `NAME` or `NAME=value`, and `report` is a path there.
///
/// They go with each process, so that they are in neither the container's settings nor our records.
pub fn variables(
    configured: &[String],
    process: &ProcessSpec,
    report: Option<String>,
) -> BTreeMap<OsString, OsString> {
    let mut variables = BTreeMap::<OsString, OsString>::new();
    // Few images know the name of the user's own terminal.
    variables.extend(Terminal::is_for(&process.io).then(|| ("TERM".into(), "xterm-256color".into())));
    for entry in configured.iter().chain(&process.passed) {
        variables.extend(match entry.split_once('=') {
            Some((name, value)) => Some((name.into(), value.into())),
            None => std::env::var_os(entry).map(|value| (entry.into(), value)),
        });
    }
    variables.retain(|name, _| !process.withheld.contains(name));
    variables.extend(process.variables.iter().cloned());
    variables.insert("STRAWPOT_WORKDIR".into(), WORKSPACE.into());
    variables.extend(report.map(|report| ("STRAWPOT_REPORT".into(), report.into())));
    variables
}

/// Whether it gets our input, and where its stdout and stderr go.
pub fn descriptors(io: Io) -> io::Result<(bool, [OwnedFd; 2])> {
    match io {
        Io::Pipes { inherit_stdin, stdout, stderr } => Ok((inherit_stdin, [stdout.into(), stderr.into()])),
        _ => Ok((
            true,
            [io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?],
        )),
    }
}

/// A shell, and an engine too, reports a signal as its number plus 128.
pub fn exit_from(code: i32) -> Exit {
    if (129..=143).contains(&code) { Exit::Signal(code - 128) } else { Exit::Code(code) }
}
