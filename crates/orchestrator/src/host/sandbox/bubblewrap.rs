//! bubblewrap builds the sandbox, and the agent then joins it.
//!
//! Run *under* bubblewrap, the agent would have a parent that dies of its Ctrl-C, hides its stops
//! and turns its signals into exit codes. This way it is our own child, as any other agent is.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::{
    CapabilitySet, CapabilitySets, move_into_link_name_space, set_capabilities, set_no_new_privs,
};

use super::policy::{Policy, Rule};
use crate::host::background::set_apart;
use crate::model::{StrategyError, StrategyResult};

const PROGRAM: &str = "bwrap";
/// Says that the sandbox is ready, and keeps it alive until its input ends.
const HOLDER: [&str; 3] = ["/bin/sh", "-c", "echo $$; read -r _"];
/// How long to try again while other sessions' overlays are being mounted and unmounted.
const RETRY_FOR: Duration = Duration::from_secs(5);

/// The namespaces that bubblewrap has made, held open for a process to join.
pub(in crate::host) struct Sandbox {
    /// `None` for root, who needs no user namespace in order to mount.
    users: Option<File>,
    mounts: File,
    /// Where later mounts of the host must not show up, since they would be writable.
    private_mount: CString,
}

fn unavailable(problem: String, remedy: &str) -> StrategyError {
    StrategyError::Unavailable { problem, remedy: remedy.to_owned() }
}

fn refused(why: impl std::fmt::Display) -> StrategyError {
    unavailable(
        format!("bubblewrap cannot confine a process here: {why}"),
        "It needs unprivileged user namespaces, which a sysctl, AppArmor or a container can forbid. Allow them, or set `confine = false`.",
    )
}

fn c_path(path: &Path) -> StrategyResult<CString> {
    CString::new(path.as_os_str().as_bytes()).map_err(StrategyError::other)
}

fn to_arguments(policy: Policy) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut last_steps = Vec::new();
    for (path, rule) in policy.into_rules() {
        let (option, source) = match &rule {
            Rule::ReadOnly => ("--ro-bind-try", Some(&path)),
            Rule::Writable => ("--bind", Some(&path)),
            Rule::Alias { source } => ("--ro-bind", Some(source)),
            Rule::Link { target } => ("--symlink", Some(target)),
            Rule::Folder => ("--dir", None),
            Rule::Scratch | Rule::StandIn => ("--tmpfs", None),
        };
        arguments.push(option.into());
        arguments.extend(source.into_iter().chain([&path]).map(OsString::from));
        if rule == Rule::StandIn {
            last_steps.extend(["--remount-ro".into(), path.into()]);
        }
    }
    [arguments, last_steps].concat()
}

/// Confines a process that does nothing.
pub(in crate::host) fn probe() -> StrategyResult<()> {
    let (root, mut nothing) = (Path::new("/"), Command::new(HOLDER[0]));
    Sandbox::new(Policy::default(), root)?.run_inside(set_apart(&mut nothing).args(["-c", ""]), root)?;
    nothing.status().map(drop).map_err(refused)
}

impl Sandbox {
    /// `private_mount` must be one of the paths that `policy` has a rule for.
    pub(super) fn new(policy: Policy, private_mount: &Path) -> StrategyResult<Self> {
        let arguments = to_arguments(policy);
        let deadline = Instant::now() + RETRY_FOR;
        loop {
            let mounts = File::open("/proc/self/mountinfo");
            match Self::build(&arguments, private_mount) {
                // It fails if a mount goes away between its listing them and making each read-only.
                Err(_) if Instant::now() < deadline && mounts.as_ref().is_ok_and(has_changed) => {}
                result => return result,
            }
        }
    }

    fn build(arguments: &[OsString], private_mount: &Path) -> StrategyResult<Self> {
        let mut command = Command::new(PROGRAM);
        set_apart(&mut command)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.args(["--dev-bind", "/", "/"]).args(arguments).args(["--cap-drop", "ALL", "--"]).args(HOLDER);
        let mut holder = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => unavailable(
                "Confinement needs bubblewrap, which is not installed".to_owned(),
                "Install it (`apt install bubblewrap` or `dnf install bubblewrap`), or set `confine = false`.",
            ),
            _ => refused(error),
        })?;
        let first_line =
            holder.stdout.as_mut().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
        let opened = first_line.and_then(|pid| pid.parse().ok()).map(namespaces_of);
        let output = holder.wait_with_output().map_err(refused)?;
        let opened = opened.ok_or_else(|| refused(String::from_utf8_lossy(output.stderr.trim_ascii())))?;
        let (users, mounts) = opened.map_err(refused)?;
        Ok(Self { users, mounts, private_mount: c_path(private_mount)? })
    }

    /// Makes `command` start inside, in `directory`, with no privilege that could undo a mount.
    pub(in crate::host) fn run_inside(self, command: &mut Command, directory: &Path) -> StrategyResult<()> {
        let directory = c_path(directory)?;
        let join = move || {
            for namespace in self.users.iter().chain([&self.mounts]) {
                move_into_link_name_space(namespace.as_fd(), None)?;
            }
            mount_change(&*self.private_mount, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
            rustix::process::chdir(&*directory)?;
            let none = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
            // Without this, root would get them all back at the exec.
            Ok(set_no_new_privs(true)?)
        };
        #[allow(unsafe_code)]
        // SAFETY: between fork and exec the closure only makes system calls, on descriptors and
        // strings that were made before.
        unsafe {
            command.pre_exec(join);
        }
        Ok(())
    }
}

/// Whether a mount has come or gone since the list of `mounts` was opened, even one that has done both.
fn has_changed(mounts: &File) -> bool {
    poll(&mut [PollFd::new(mounts.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO)
        .is_ok_and(|ready| ready > 0)
}

/// The user namespace of a process, unless it is ours, and its mount namespace.
fn namespaces_of(pid: u32) -> io::Result<(Option<File>, File)> {
    let open = |kind| {
        let theirs = File::open(format!("/proc/{pid}/ns/{kind}"))?;
        let ours = fs::metadata(format!("/proc/self/ns/{kind}"))?;
        Ok::<_, io::Error>((theirs.metadata()?.ino() != ours.ino()).then_some(theirs))
    };
    Ok((open("user")?, open("mnt")?.ok_or_else(|| io::Error::other("it made no mount namespace"))?))
}
