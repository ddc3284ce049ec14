//! Running a forge's program, and telling from its complaint what is wrong.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anstream::adapter::strip_str;
use strawpot_orchestrator::ForgeError;
use wait_timeout::ChildExt;

const PATIENCE: Duration = Duration::from_secs(30);
/// Only a job's log is ever longer, and of that the end tells most.
const OUTPUT_BYTES: u64 = 32 << 20;
const COMPLAINT_CHARACTERS: usize = 200;

/// These would colour the output, or add each request to it.
const UNWANTED_VARIABLES: [&str; 5] =
    ["CLICOLOR_FORCE", "DEBUG", "GH_DEBUG", "GH_FORCE_TTY", "GLAB_DEBUG_HTTP"];

/// Returns what the program has printed.
pub(crate) fn run(program: &'static str, folder: &Path, arguments: &[&str]) -> Result<String, ForgeError> {
    match run_to_end(program, folder, arguments) {
        Ok(Ok(output)) => Ok(output),
        Ok(Err(complaint)) => Err(understand(program, &complaint)),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(ForgeError::NotInstalled(program)),
        Err(error) if error.kind() == ErrorKind::TimedOut => Err(ForgeError::Offline),
        Err(error) => Err(ForgeError::Other(format!("`{program}` cannot be run: {error}"))),
    }
}

fn run_to_end(program: &str, folder: &Path, arguments: &[&str]) -> io::Result<Result<String, String>> {
    // Files, so that nothing has to read while we wait.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).stdin(Stdio::null());
    command.env("NO_COLOR", "1").env("GH_NO_UPDATE_NOTIFIER", "1").env("GLAB_CHECK_UPDATE", "false");
    for variable in UNWANTED_VARIABLES.iter().chain(strawpot_git::REPOSITORY_VARIABLES) {
        command.env_remove(variable);
    }
    let mut child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let Some(status) = child.wait_timeout(PATIENCE)? else {
        child.kill()?;
        child.wait()?;
        return Err(ErrorKind::TimedOut.into());
    };
    Ok(if status.success() { Ok(end_of(stdout)?) } else { Err(end_of(stderr)?) })
}

fn end_of(mut file: File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Neither program has exit codes for these.
fn understand(program: &'static str, complaint: &str) -> ForgeError {
    let words = strip_str(complaint).to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    let lower = words.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    // To someone without a login, GitHub answers with a rate limit, and adds that those with one get more.
    if says(&["http 401", "401 unauthorized", "auth login", "bad credentials", "authenticated requests"]) {
        ForgeError::LoggedOut(program)
    } else if says(&["rate limit", "http 429", "429 too many"]) {
        ForgeError::RateLimited
    } else if says(&[
        "error connecting",
        "dial tcp",
        "connection re",
        "timeout",
        ": eof",
        "http 502",
        "http 503",
    ]) {
        ForgeError::Offline
    } else {
        ForgeError::Other(format!("`{program}` failed: {words:.COMPLAINT_CHARACTERS$}"))
    }
}
