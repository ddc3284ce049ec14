//! Having bubblewrap make a sandbox's namespaces.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;
use rustix::net::{RecvFlags, recv};
use serde_json::Value;
use strawpot_network::helper::RELAY;

use super::super::policy::{Policy, Rule};
use super::entrance::Entrance;
use crate::host::background::set_apart;
use crate::host::gateway::reap_later;
use crate::model::{StrategyError, StrategyResult};

const PROGRAM: &str = "bwrap";
/// Says that the sandbox is ready, and keeps it alive until its input ends.
const HOLDER: [&str; 3] = ["/bin/sh", "-c", "echo $$; read -r _"];
/// A network of its own; and processes of its own, since `/proc` shows the command lines of all others.
const CLOSED: [&str; 5] = ["--unshare-net", "--unshare-pid", "--as-pid-1", "--proc", "/proc"];
/// How long to try again while other sessions' overlays are being mounted and unmounted.
const RETRY_FOR: Duration = Duration::from_secs(5);

/// What the sandbox is for, which decides how to do without it.
#[derive(Clone, Copy)]
enum Need {
    Confinement,
    ClosedNetwork,
}

impl Need {
    fn unavailable(self, problem: String, remedy: &str) -> StrategyError {
        let instead = match self {
            Self::Confinement => "set `confine = false`",
            Self::ClosedNetwork => "use `--isolation docker`",
        };
        StrategyError::Unavailable { problem, remedy: format!("{remedy}, or {instead}.") }
    }

    fn refused(self, why: impl ToString) -> StrategyError {
        let why = why.to_string();
        let remedy = if is_apparmor(&why) {
            let path = which::which(PROGRAM).unwrap_or_else(|_| PROGRAM.into());
            format!(
                "AppArmor denies it user namespaces, as on Ubuntu since 24.04. Allow them with `echo 'abi <abi/4.0>, \
                profile bwrap {} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/bwrap && \
                sudo apparmor_parser -r /etc/apparmor.d/bwrap`",
                path.canonicalize().unwrap_or(path).display()
            )
        } else {
            "It needs unprivileged user namespaces, which a sysctl, AppArmor or a container can forbid. Allow them"
                .to_owned()
        };
        self.unavailable(format!("bubblewrap cannot confine a process here: {why}"), &remedy)
    }
}

/// AppArmor lets it make a user namespace, and then refuses the first thing that it does there.
fn is_apparmor(complaint: &str) -> bool {
    ["uid map: Permission denied", "Failed RTM_NEWADDR"].iter().any(|sign| complaint.contains(sign))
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
pub(in crate::host) fn probe(is_closed: bool) -> StrategyResult<()> {
    let (root, mut nothing) = (Path::new("/"), Command::new(HOLDER[0]));
    if is_closed {
        let need = Need::ClosedNetwork;
        return retrying(|| {
            let bubblewrap = spawn(need, command(&CLOSED.map(Into::into)).args([HOLDER[0], "-c", ""]))?;
            let output = bubblewrap.wait_with_output().map_err(|why| need.refused(why))?;
            let complaint = String::from_utf8_lossy(output.stderr.trim_ascii());
            if output.status.success() { Ok(()) } else { Err(need.refused(complaint)) }
        });
    }
    confine(Policy::default(), root)?.run_inside(set_apart(&mut nothing).args(["-c", ""]), root)?;
    nothing.status().map(drop).map_err(|why| Need::Confinement.refused(why))
}

/// Makes a sandbox for one process. `private_mount` must be one of the paths that `policy` has a rule for.
pub(in crate::host::sandbox) fn confine(policy: Policy, private_mount: &Path) -> StrategyResult<Entrance> {
    let (arguments, need) = (to_arguments(policy), Need::Confinement);
    retrying(|| {
        let mut holder = spawn(need, command(&arguments).args(HOLDER).stdin(Stdio::piped()))?;
        let first_line =
            holder.stdout.as_mut().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
        let pid = first_line.and_then(|pid| pid.parse().ok()).map(Pid::from_raw);
        let opened = pid.map(|pid| Entrance::of(pid, private_mount));
        let complaint = complaint_of(holder);
        opened.ok_or_else(|| need.refused(complaint))?.map_err(|why| need.refused(why))
    })
}

/// Makes a sandbox with a closed network, whose first process is `helper` as a relay. It lasts as long as
/// that does. Returns the relay's id on this machine, and the connection to it.
pub(in crate::host::sandbox) fn start_closed(
    policy: Policy,
    helper: &Path,
) -> StrategyResult<(Pid, UnixStream)> {
    let (mut arguments, need) = (to_arguments(policy), Need::ClosedNetwork);
    arguments.extend(CLOSED.iter().chain(&["--info-fd", "1"]).map(Into::into));
    retrying(|| {
        let (link, relays_end) = UnixStream::pair().map_err(StrategyError::other)?;
        let mut command = command(&arguments);
        // Others in the sandbox can read the relay's variables.
        let needed = ["PATH", "LD_LIBRARY_PATH"].map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(needed.into_iter().flatten());
        let mut bubblewrap = spawn(need, command.arg(helper).args(RELAY).stdin(OwnedFd::from(relays_end)))?;
        drop(command);

        let has_spoken = recv(&link, &mut [0; 1], RecvFlags::PEEK).is_ok_and(|(_, count)| count > 0);
        let info = bubblewrap.stdout.take().filter(|_| has_spoken);
        let info = info
            .and_then(|info| serde_json::Deserializer::from_reader(info).into_iter::<Value>().next()?.ok());
        let Some(pid) = info.and_then(|info| info["child-pid"].as_i64()?.try_into().ok()) else {
            drop(link);
            return Err(need.refused(complaint_of(bubblewrap)));
        };
        reap_later(bubblewrap);
        Ok((Pid::from_raw(pid), link))
    })
}

/// All but the program that is to run in the sandbox.
fn command(arguments: &[OsString]) -> Command {
    let mut command = Command::new(PROGRAM);
    set_apart(&mut command).current_dir("/").stdout(Stdio::piped()).stderr(Stdio::piped());
    command.args(["--dev-bind", "/", "/"]).args(arguments).args(["--cap-drop", "ALL", "--"]);
    command
}

fn spawn(need: Need, command: &mut Command) -> StrategyResult<Child> {
    command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            let what = if let Need::Confinement = need { "Confinement" } else { "A closed network" };
            need.unavailable(
                format!("{what} needs bubblewrap, which is not installed"),
                "Install it (`apt install bubblewrap` or `dnf install bubblewrap`)",
            )
        }
        _ => need.refused(error),
    })
}

/// Ends its input, and waits for it.
fn complaint_of(bubblewrap: Child) -> String {
    match bubblewrap.wait_with_output() {
        Ok(output) => String::from_utf8_lossy(output.stderr.trim_ascii()).into_owned(),
        Err(error) => error.to_string(),
    }
}

/// bubblewrap fails if a mount goes away between its listing them and making each read-only.
fn retrying<T>(mut attempt: impl FnMut() -> StrategyResult<T>) -> StrategyResult<T> {
    let deadline = Instant::now() + RETRY_FOR;
    loop {
        let mounts = File::open("/proc/self/mountinfo");
        match attempt() {
            Err(_) if Instant::now() < deadline && mounts.as_ref().is_ok_and(has_changed) => {}
            result => return result,
        }
    }
}

/// Whether a mount has come or gone since the list of `mounts` was opened, even one that has done both.
fn has_changed(mounts: &File) -> bool {
    poll(&mut [PollFd::new(mounts.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO)
        .is_ok_and(|ready| ready > 0)
}
