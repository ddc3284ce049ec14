//! The two ways to mount an overlay: the kernel's OverlayFS, and fuse-overlayfs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};
use strawpot_fs::Context;
use strawpot_orchestrator::{Environment, StrategyError, StrategyResult, host};

use crate::layer::Layer;
use crate::system;

const FUSE_PROGRAM: &str = "fuse-overlayfs";
const FUSE_DEVICE: &str = "/dev/fuse";
const FUSE_WARNING: &str = "fuse-overlayfs differs from a plain folder in two ways. `git mv` cannot move a \
    tracked folder, though `mv` can. And if a file is replaced (as by `sed -i`) and then deleted or moved, \
    its first version comes back until it is deleted again. `--isolation worktree` has neither flaw.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Driver {
    Kernel,
    Fuse,
}

/// What an overlay is made of. All lie in the store.
pub(crate) struct Folders {
    pub(crate) lowers: Vec<PathBuf>,
    pub(crate) upper: PathBuf,
    pub(crate) work: PathBuf,
}

fn unavailable(problem: impl Into<String>, remedy: &str) -> StrategyError {
    StrategyError::Unavailable { problem: problem.into(), remedy: remedy.to_owned() }
}

impl Driver {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Fuse => "fuse",
        }
    }

    /// The configured driver, or else the faster one that this user can mount with.
    pub(crate) fn choose(environment: &Environment) -> StrategyResult<Self> {
        if !cfg!(target_os = "linux") {
            return Err(unavailable("Overlays need Linux", "Use `--isolation worktree` or `docker`."));
        }
        let configured = Self::deserialize(&environment.settings["driver"]).ok();
        if configured != Some(Self::Fuse) {
            match system::kernel_obstacle(&environment.store) {
                None => return Ok(Self::Kernel),
                Some(why) if configured.is_some() => {
                    let remedy = "Set `overlay.driver` to \"auto\", and install fuse-overlayfs.";
                    return Err(unavailable(
                        format!("The kernel cannot mount an overlay here: {why}"),
                        remedy,
                    ));
                }
                Some(_) => {}
            }
        }
        require_fuse(&environment.store).map(|()| Self::Fuse)
    }

    /// How the driver differs from a plain folder, the first time that a project uses it.
    pub(crate) fn warning_if_new(self, store: &Path) -> Option<&'static str> {
        (self == Self::Fuse && File::create_new(store.join("fuse-announced")).is_ok()).then_some(FUSE_WARNING)
    }

    pub(crate) fn require_plain_names(self, layers: &[Layer]) -> StrategyResult<()> {
        if self == Self::Fuse && layers.iter().any(|layer| layer.has_reserved_name) {
            let problem =
                "The repository has a file whose name starts with `.wh.`, which fuse-overlayfs would hide";
            return Err(unavailable(problem, "Use `--isolation worktree`."));
        }
        Ok(())
    }

    pub(crate) fn mount(self, store: &Path, folders: &Folders, target: &Path) -> StrategyResult<()> {
        let mounted = match self {
            Self::Kernel => {
                let opened = File::open(store).doing("open", store)?;
                let alias = format!("/proc/self/fd/{}", opened.as_raw_fd());
                system::mount(folders.options(store, alias.as_ref()), target)
                    .map_err(|error| error.to_string())
            }
            Self::Fuse => {
                require_fuse(store)?;
                mount_fuse(store, folders, target)?
            }
        };
        mounted.map_err(|why| {
            unavailable(
                format!("The {} driver cannot mount an overlay at {}: {why}", self.name(), target.display()),
                "Try another `overlay.driver`, a STRAWPOT_HOME on a local disk, or `--isolation worktree`.",
            )
        })
    }
}

impl Folders {
    /// With `alias` for the store's own path, in which a comma or a colon would end an option.
    fn options(&self, store: &Path, alias: &Path) -> OsString {
        let lowers = self
            .lowers
            .iter()
            .enumerate()
            .map(|(at, lower)| (if at == 0 { "lowerdir=" } else { ":" }, lower));
        let mut options = OsString::new();
        for (label, folder) in lowers.chain([(",upperdir=", &self.upper), (",workdir=", &self.work)]) {
            options.push(label);
            options.push(alias.join(folder.strip_prefix(store).unwrap_or(folder)));
        }
        options
    }
}

fn fuse_helper() -> Option<PathBuf> {
    which::which("fusermount3").or_else(|_| which::which("fusermount")).ok()
}

fn require_fuse(store: &Path) -> StrategyResult<()> {
    let cannot =
        |why: String, remedy| Err(unavailable(format!("An overlay cannot be mounted: {why}"), remedy));
    if which::which(FUSE_PROGRAM).is_err() {
        let remedy = "Install it (`apt install fuse-overlayfs` or `dnf install fuse-overlayfs`).";
        return cannot(format!("{FUSE_PROGRAM} is not installed"), remedy);
    }
    // It makes the path of the upper folder absolute, and then splits it at each colon.
    if store.as_os_str().as_encoded_bytes().contains(&b':') {
        let remedy = "Set STRAWPOT_HOME to a path without one.";
        return cannot(format!("{FUSE_PROGRAM} cannot use a folder with a colon in its path"), remedy);
    }
    match File::options().read(true).write(true).open(FUSE_DEVICE) {
        Ok(_) => {}
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let remedy = "Have an administrator give it the usual mode (`chmod 666 /dev/fuse`).";
            return cannot(format!("you may not use {FUSE_DEVICE}"), remedy);
        }
        Err(error) => {
            let remedy = "Load FUSE (`modprobe fuse`), or give the container `--device /dev/fuse`.";
            return cannot(format!("{FUSE_DEVICE} cannot be opened: {error}"), remedy);
        }
    }
    if system::may_mount() {
        return Ok(());
    }
    match fuse_helper().and_then(|helper| Some((fs::metadata(&helper).ok()?, helper))) {
        None => cannot("fusermount3 is not installed".to_owned(), "Install the package fuse3."),
        Some(_) if rustix::process::geteuid().is_root() => {
            cannot("root lacks the right to mount".to_owned(), "Give the container `--cap-add SYS_ADMIN`.")
        }
        Some((found, helper)) if found.mode() & 0o4000 == 0 && !has_capabilities(&helper) => cannot(
            format!("{} is not setuid, so only root can mount", helper.display()),
            "Ask an administrator whether users may mount FUSE filesystems here.",
        ),
        Some(_) => Ok(()),
    }
}

fn has_capabilities(program: &Path) -> bool {
    rustix::fs::getxattr(program, "security.capability", &mut [0_u8; 0][..]).is_ok()
}

/// The inner error is what the program had to say.
fn mount_fuse(store: &Path, folders: &Folders, target: &Path) -> StrategyResult<Result<(), String>> {
    let log = folders.work.with_file_name("fuse.log");
    let mut options = folders.options(store, Path::new("."));
    options.push(",nodev,nosuid");
    let mut command = Command::new(FUSE_PROGRAM);
    host::set_apart(&mut command).current_dir(store).arg("-o").arg(options).arg(target);
    // It returns once the mount is there, and leaves a process that serves it until it is unmounted.
    let status = command.stderr(File::create(&log).doing("create", &log)?).status();
    if status.doing("run", FUSE_PROGRAM.as_ref())?.success() {
        return Ok(Ok(()));
    }
    let said = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
    Ok(Err(said.lines().filter(|line| !line.contains("argument ignored")).collect::<Vec<_>>().join("; ")))
}

/// Takes the mount out of sight at once, even if a shell or an editor still stands in it.
pub(crate) fn unmount(target: &Path) -> StrategyResult<()> {
    let refusal = match system::detach(target) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => error,
        result => return Ok(result.doing("unmount", target)?),
    };
    let helper = fuse_helper().ok_or(refusal).doing("unmount", target)?;
    let output = Command::new(&helper).args(["-u", "-z", "--"]).arg(target).output().doing("run", &helper)?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(output.stderr.trim_ascii()).into_owned();
    Ok(Err(std::io::Error::other(said)).doing("unmount", target)?)
}

/// A process that stands in a mount until this is dropped.
///
/// Whoever leaves an unmounted overlay last waits while the kernel drops its caches and flushes the
/// whole filesystem below. That should not be the user.
pub(crate) struct Teardown(Option<Child>);

impl Teardown {
    pub(crate) fn defer(mount: &Path) -> Self {
        Self(host::set_apart(&mut Command::new("cat")).current_dir(mount).stdin(Stdio::piped()).spawn().ok())
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            drop(child.stdin.take());
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}
