//! Running the git program.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{IsTerminal, Write};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use crate::semaphore::{Permit, Semaphore};
use crate::{Error, Oid, Result};

/// Variables that point git at a repository. A hook has them set; no child of ours may inherit them.
pub const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REFERENCE_BACKEND",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const PATHSPEC_VARIABLES: &[&str] =
    &["GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_LITERAL_PATHSPECS", "GIT_NOGLOB_PATHSPECS"];

/// Subcommands that get no kill point: a crash before one is the same as a crash before the next write.
const READ_ONLY_SUBCOMMANDS: &[&str] = &[
    "--version",
    "check-attr",
    "check-ignore",
    "config",
    "diff-tree",
    "for-each-ref",
    "log",
    "ls-files",
    "ls-remote",
    "rev-list",
    "rev-parse",
    "status",
    "var",
];

/// git maps a large file to compare it, and dies of SIGBUS if someone shortens the file just then.
const TRIES_AFTER_SIGBUS: usize = 50;

/// Bounds how many git processes run at once. No thread asks for a permit while it holds one, so
/// this cannot deadlock.
static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new((4 * strawpot_fs::cores()).max(8)));

thread_local! {
    /// How many [`SkipQueue`] guards this thread has.
    static SKIP_QUEUE: Cell<usize> = const { Cell::new(0) };
}

/// While this lives, the thread's gits take no permit. It is for whoever holds a lock of the user's,
/// who would otherwise be locked out for as long as hundreds of other gits take.
/// The marker keeps the guard on the thread that it counts for.
pub(crate) struct SkipQueue(PhantomData<*const ()>);

impl SkipQueue {
    pub(crate) fn new() -> Self {
        SKIP_QUEUE.set(SKIP_QUEUE.get() + 1);
        Self(PhantomData)
    }
}

impl Drop for SkipQueue {
    fn drop(&mut self) {
        SKIP_QUEUE.set(SKIP_QUEUE.get() - 1);
    }
}

/// Lives as long as one git process. Dropping it logs the run and returns the permit.
struct RunGuard {
    /// Only the subcommand's name: arguments may hold secrets.
    name: String,
    started: Instant,
    permit: Option<Permit<'static>>,
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        let waited = self.permit.as_ref().and_then(|permit| permit.waited).map(tracing::field::debug);
        tracing::debug!(took = ?self.started.elapsed(), waited, "git {}", self.name);
    }
}

/// A git process that has been started, and not yet waited for.
pub(crate) struct Running {
    pub(crate) child: Child,
    guard: RunGuard,
}

impl Running {
    pub(crate) fn wait(self) -> Result<Output> {
        self.child.wait_with_output().map_err(Error::NotInstalled)
    }
}

/// One git command. By default it runs no hook, and syncs the objects and refs that it writes.
pub(crate) struct Git {
    command: Command,
    subcommand: Vec<String>,
    arguments: Vec<std::ffi::OsString>,
    input: Option<Vec<u8>>,
    stdout: Option<std::fs::File>,
    disables_hooks: bool,
    may_prompt: bool,
    needs_permit: bool,
    syncs: bool,
}

impl Git {
    /// `subcommand` is split at spaces, so it may include options. Paths and the like go in [`Self::arg`].
    pub(crate) fn new(directory: &Path, subcommand: &str) -> Self {
        let mut command = Command::new("git");
        for variable in REPOSITORY_VARIABLES.iter().chain(PATHSPEC_VARIABLES) {
            command.env_remove(variable);
        }
        // A few of git's messages are matched, so they must not be translated.
        command.current_dir(directory).env("LANGUAGE", "en");
        // Or glibc returns zlib's buffers to the system after each object, which takes most of git's time.
        command.env("MALLOC_TOP_PAD_", "4000000");
        let subcommand = subcommand.split(' ').map(str::to_owned).collect();
        Self {
            command,
            subcommand,
            arguments: Vec::new(),
            input: None,
            stdout: None,
            disables_hooks: true,
            may_prompt: false,
            needs_permit: true,
            syncs: true,
        }
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub(crate) fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub(crate) fn oid(self, oid: Oid) -> Self {
        self.arg(oid.to_string())
    }

    /// Adds `-c setting`.
    pub(crate) fn config(mut self, setting: impl AsRef<OsStr>) -> Self {
        self.command.arg("-c").arg(setting);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn input(mut self, bytes: Vec<u8>) -> Self {
        self.input = Some(bytes);
        self
    }

    /// Sends `paths` to git's stdin, each ended by a NUL.
    pub(crate) fn input_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.input(to_records(paths))
    }

    /// Lets the repository's hooks run, for however long they take.
    pub(crate) fn with_hooks(self) -> Self {
        self.with_hook_settings().without_permit()
    }

    /// Leaves out the settings that disable hooks, which `git config` would report in place of the user's.
    pub(crate) fn with_hook_settings(mut self) -> Self {
        self.disables_hooks = false;
        self
    }

    /// Keeps git in the terminal's foreground, where it can ask for a passphrase.
    pub(crate) fn may_prompt(mut self) -> Self {
        self.may_prompt = std::io::stdin().is_terminal();
        // Even without a terminal, a dialog or a hardware key can wait for a person.
        self.without_permit()
    }

    /// Exempts a command from the limit on git processes, because it may wait on something else for long.
    pub(crate) fn without_permit(mut self) -> Self {
        self.needs_permit = false;
        self
    }

    /// For a command whose loose objects are temporary, or are synced in bulk before a ref names them.
    pub(crate) fn without_syncing(mut self) -> Self {
        self.syncs = false;
        self
    }

    /// The subcommand without its options, such as `status`.
    fn name(&self) -> &str {
        self.subcommand.first().map_or("", String::as_str)
    }

    fn only_reads(&self) -> bool {
        READ_ONLY_SUBCOMMANDS.contains(&self.name())
    }

    /// Starts git. A caller that runs another git before this one ends must use [`Self::without_permit`].
    pub(crate) fn spawn(&mut self, stdin: Stdio) -> Result<Running> {
        let permit = (self.needs_permit && SKIP_QUEUE.get() == 0).then(|| PERMITS.acquire());
        let guard = RunGuard { name: self.name().to_owned(), started: Instant::now(), permit };
        tracing::trace!("starting git {}", guard.name);
        if !self.only_reads() {
            strawpot_fs::kill_point("git");
        }
        let command = &mut self.command;
        if self.disables_hooks {
            for setting in crate::no_hooks::disabling_settings() {
                command.arg("-c").arg(setting);
            }
        }
        let synced =
            if self.syncs { "core.fsync=loose-object,reference" } else { "core.fsync=-loose-object" };
        command.args(["-c", synced, "-c", "core.fsyncMethod=batch"]);
        if !self.may_prompt {
            // A process group of its own, so that a Ctrl-C meant for us cannot cut a write short.
            command.process_group(0).env("GIT_TERMINAL_PROMPT", "0");
        }
        command.args(&self.subcommand).args(&self.arguments);
        command
            .stdin(stdin)
            .stdout(self.stdout.take().map_or_else(Stdio::piped, Stdio::from))
            .stderr(Stdio::piped());
        let child = command.spawn().map_err(|error| match command.get_current_dir() {
            Some(directory) if !directory.is_dir() => Error::unreadable(directory.display(), error),
            _ => Error::NotInstalled(error),
        })?;
        Ok(Running { child, guard })
    }

    /// Runs git and returns its output, whatever the exit code.
    pub(crate) fn output(&mut self) -> Result<Output> {
        let input = self.input.take();
        let may_repeat = self.only_reads() && input.is_none() && self.stdout.is_none();
        let stdin = if input.is_some() { Stdio::piped() } else { Stdio::null() };
        // The guard also covers the retries below.
        let Running { mut child, guard: _guard } = self.spawn(stdin)?;
        let stdin = child.stdin.take();
        let mut output = std::thread::scope(|scope| {
            if let Some((mut stdin, input)) = stdin.zip(input) {
                // If git stops reading, its exit code tells why.
                scope.spawn(move || stdin.write_all(&input));
            }
            child.wait_with_output().map_err(Error::NotInstalled)
        })?;
        for _ in 0..TRIES_AFTER_SIGBUS {
            if !may_repeat || output.status.signal() != Some(rustix::process::Signal::BUS.as_raw()) {
                break;
            }
            output = self.command.output().map_err(Error::NotInstalled)?;
        }
        Ok(output)
    }

    /// Runs git, and fails unless it succeeds.
    pub(crate) fn checked(mut self) -> Result<Output> {
        let output = self.output()?;
        if output.status.success() { Ok(output) } else { Err(self.failure(&output)) }
    }

    /// For a command whose exit `code` means that there was nothing to do.
    pub(crate) fn checked_unless(mut self, code: i32) -> Result<()> {
        let output = self.output()?;
        let is_done = output.status.success() || output.status.code() == Some(code);
        if is_done { Ok(()) } else { Err(self.failure(&output)) }
    }

    /// Like [`Self::checked`], returning only stdout.
    pub(crate) fn run(self) -> Result<Vec<u8>> {
        Ok(self.checked()?.stdout)
    }

    /// For input too large to hold in memory.
    pub(crate) fn run_on(mut self, input: std::fs::File) -> Result<()> {
        let output = self.spawn(input.into())?.wait()?;
        if output.status.success() { Ok(()) } else { Err(self.failure(&output)) }
    }

    /// For output too large to hold in memory.
    pub(crate) fn run_into(mut self, output: std::fs::File) -> Result<()> {
        self.stdout = Some(output);
        self.run().map(drop)
    }

    /// For a step of a fetch, which is stopped once `limit` has passed, unless a person may be answering it.
    pub(crate) fn run_fetch_step(self, limit: Duration) -> Result<Vec<u8>> {
        let mut git = self.without_permit();
        if git.may_prompt {
            return git.run();
        }
        let running = git.spawn(Stdio::null())?;
        let group = rustix::process::Pid::from_child(&running.child);
        let (say_ended, on_ended) = channel::<()>();
        let (output, is_late) = std::thread::scope(|scope| {
            let timer = scope.spawn(move || {
                let is_late = on_ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
                if is_late {
                    // The whole group, transport included; on SIGTERM git removes its locks.
                    let _ = rustix::process::kill_process_group(group, rustix::process::Signal::TERM);
                    let _ = rustix::process::kill_process_group(group, rustix::process::Signal::CONT);
                }
                is_late
            });
            let output = running.wait();
            drop(say_ended);
            (output, timer.join().unwrap_or(false))
        });
        match output? {
            output if output.status.success() => Ok(output.stdout),
            _ if is_late => {
                let message = format!("no answer in {} s", limit.as_secs());
                Err(Error::Failed { command: "fetch".to_owned(), message })
            }
            output => Err(git.failure(&output)),
        }
    }

    pub(crate) fn run_oid(self) -> Result<Oid> {
        Oid::parse(&self.run()?)
    }

    /// For commands whose exit code 1 means "no".
    pub(crate) fn run_optional(mut self) -> Result<Option<Vec<u8>>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(self.failure(&output)),
        }
    }

    pub(crate) fn failure(&self, output: &Output) -> Error {
        let stderr = String::from_utf8_lossy(output.stderr.trim_ascii());
        let message =
            if stderr.is_empty() { output.status.to_string() } else { without_credentials(&stderr) };
        Error::Failed { command: self.name().to_owned(), message }
    }
}

/// Removes `user:token@` from every URL in `text`.
pub(crate) fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = &part[..part.find(['/', ' ', '\n']).unwrap_or(part.len())];
        clean.push_str("://");
        clean.push_str(&part[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    clean
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// The reverse of [`records`].
pub(crate) fn to_records(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for path in paths {
        bytes.extend(path.as_ref().as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}

pub(crate) fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A path that git printed as a line of its own. Only the last newline is dropped: a path may hold others.
pub(crate) fn line_to_path(line: &[u8]) -> PathBuf {
    to_path(line.strip_suffix(b"\n").unwrap_or(line))
}

/// The version of the git on PATH.
pub fn version() -> Result<String> {
    let output = Git::new(Path::new("/"), "--version").run()?;
    Ok(String::from_utf8_lossy(&output).split_whitespace().nth(2).unwrap_or_default().to_owned())
}

pub(crate) fn require_recent_git() -> Result<()> {
    static CHECKED: AtomicBool = AtomicBool::new(false);
    if CHECKED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let found = version()?;
    let mut numbers = found.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
    if (numbers.next(), numbers.next()) < (Some(2), Some(38)) {
        return Err(Error::TooOld { found });
    }
    CHECKED.store(true, Ordering::Relaxed);
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_in_urls_are_dropped() {
        let text = "unable to access 'https://me:s3cr@t@host.example/a@b.git' and ssh://host.example";
        let clean = "unable to access 'https://host.example/a@b.git' and ssh://host.example";
        assert_eq!(super::without_credentials(text), clean);
    }
}
