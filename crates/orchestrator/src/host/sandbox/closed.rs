//! The sandbox of an environment whose network is closed. All its processes share it, and so its loopback.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getuid};
use strawpot_fs::{Context as _, children, create_private_dir};

use super::platform::{self, Entrance};
use super::policy::Policy;
use super::rules;
use crate::environment::{Environment, GitDirectory, HostView, Uplink, blocking};
use crate::host::gateway::{Lease, join_gateway};
use crate::host::process::id_of;
use crate::host::{GRACE, roster, table};
use crate::model::{StrategyError, StrategyResult};
use crate::project::Project;

/// Where a system's services have their sockets. The sandbox has one of its own.
pub(in crate::host) const RUN: &str = "/run";

/// The way into the sandbox, which is started unless it runs.
pub(in crate::host) async fn enter(
    project: &Project,
    environment: &Environment,
    git: GitDirectory,
    uplink: Uplink,
) -> StrategyResult<(Entrance, Lease)> {
    let start_relay = {
        let (project, environment, uplink) = (project.clone(), environment.clone(), uplink.clone());
        blocking(move || start(&project, &environment, git, &uplink))
    };
    let lease = join_gateway(project, environment, uplink, start_relay).await?;
    let environment = environment.clone();
    blocking(move || {
        let failed =
            |why: String| StrategyError::other(format!("The session's sandbox cannot be entered: {why}"));
        let relay = relay(&environment).ok_or_else(|| failed("it has been ended".to_owned()))?;
        let entrance = Entrance::of_closed(relay, &environment.home, &environment.path);
        Ok((entrance.map_err(|why| failed(why.to_string()))?, lease))
    })
    .await
}

/// Starts the sandbox with its relay, and returns the connection to that. This blocks.
fn start(
    project: &Project,
    environment: &Environment,
    git: GitDirectory,
    uplink: &Uplink,
) -> StrategyResult<UnixStream> {
    let view = &uplink.host_view;
    // Our home has other sessions' terminals, the gateways' sockets, and perhaps keys in the config.
    let hidden = [&environment.hidden, &view.logins, std::slice::from_ref(&environment.home)].concat();
    let mut policy = rules::for_environment(project, environment, git, &hidden)?;
    policy.show(&uplink.helper);
    view.record.iter().for_each(|file| policy.show(file));
    if let Some(reports) = &view.reports {
        create_private_dir(reports)?;
        policy.writable(reports);
    }
    if let Some(tools) = &view.tools {
        create_private_dir(tools)?;
        policy.show(tools);
    }
    replace_socket_folders(&mut policy);
    let copies = tempfile::tempdir_in(&environment.gateway).doing("write in", &environment.gateway)?;
    take_keys_out(&mut policy, view, &[project.root(), &environment.provisions.source], copies.path())?;

    let (relay, link) = platform::start_closed(policy, &uplink.helper)?;
    let file = relay_file(environment);
    std::fs::write(&file, id_of(relay).0).doing("write", &file)?;
    Ok(link)
}

/// Kills whatever is left in the sandbox, and waits until that has let go of its mounts. This blocks.
pub(in crate::host) fn end(environment: &Environment) {
    let Some(relay) = relay(environment) else { return };
    let _ = kill(relay, Signal::SIGKILL);
    let (mounts, deadline) = (PathBuf::from(format!("/proc/{relay}/ns/mnt")), Instant::now() + GRACE);
    while mounts.exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn relay_file(environment: &Environment) -> PathBuf {
    environment.gateway.join("relay")
}

/// The sandbox's first process, if it still runs.
fn relay(environment: &Environment) -> Option<Pid> {
    let (pid, birth) = roster::parse(&std::fs::read_to_string(relay_file(environment)).ok()?)?;
    (table::birth(pid) == Some(birth)).then_some(pid)
}

/// Whole folders, so that a server which starts later is out of reach too.
fn replace_socket_folders(policy: &mut Policy) {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    policy.scratch(RUN.as_ref());
    variable("XDG_RUNTIME_DIR")
        .iter()
        .filter(|folder| folder.starts_with(RUN))
        .for_each(|it| policy.folder(it));
    // NixOS and some version managers lead to their programs by way of it.
    let path = std::env::var_os("PATH").unwrap_or_default();
    for folder in std::env::split_paths(&path).filter(|folder| folder.starts_with(RUN)) {
        match folder.canonicalize() {
            Ok(real) if !real.starts_with(RUN) => policy.link(&real, &folder),
            _ => policy.read_only(&folder),
        }
    }
    let tmux = variable("TMUX_TMPDIR").unwrap_or_else(|| "/tmp".into()).join(format!("tmux-{}", getuid()));
    if create_private_dir(&tmux).is_ok() {
        policy.hide(&tmux);
    }
}

/// Shows a copy without the keys in place of each file of settings that has one, such as `~/.bashrc`.
fn take_keys_out(
    policy: &mut Policy,
    view: &HostView,
    checkouts: &[&Path],
    copies: &Path,
) -> StrategyResult<()> {
    let HostView { keys, originals, .. } = view;
    if keys.is_empty() {
        return Ok(());
    }
    let home = std::env::home_dir();
    let mut files: Vec<_> =
        checkouts.iter().copied().chain(home.as_deref()).flat_map(files_of_settings).collect();
    files.extend(originals.iter().filter_map(|path| path.canonicalize().ok()));
    files.sort();
    files.dedup();
    for (number, file) in files.iter().enumerate() {
        if let Some(content) = keys.taken_out_of(file).filter(|_| !policy.hides(file)) {
            let copy = copies.join(number.to_string());
            std::fs::write(&copy, content).doing("write", &copy)?;
            policy.alias(&copy, file);
        }
    }
    Ok(())
}

/// The real paths of `.*`, `.*/*` and `.config/*/*` in `folder`.
fn files_of_settings(folder: &Path) -> Vec<PathBuf> {
    let inside = |folder: &Path| children(folder).unwrap_or_default();
    let is_dotted = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") && name != ".git")
    };
    let mut found: Vec<_> = inside(folder).into_iter().filter(is_dotted).collect();
    found.extend(inside(&folder.join(".config")));
    found.extend(Vec::from_iter(found.iter().flat_map(|folder| inside(folder))));
    found.iter().filter_map(|path| path.canonicalize().ok()).collect()
}
