//! Starting a process inside the namespaces that another holds.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{
    CapabilitySet, CapabilitySets, move_into_link_name_space, set_capabilities, set_no_new_privs,
};

use super::sockets::SocketGuard;
use crate::model::{StrategyError, StrategyResult};

/// The namespaces that bubblewrap has made, held open for a process to join.
pub(in crate::host) struct Entrance {
    /// In the order in which they are joined. Root needs no user namespace in order to mount.
    namespaces: Vec<File>,
    /// Where later mounts of the host must not show up, since they would be writable.
    private_mount: CString,
    /// Only a sandbox with a closed network has one.
    sockets: Option<SocketGuard>,
}

impl Entrance {
    pub(super) fn of(holder: Pid, private_mount: &Path) -> io::Result<Self> {
        let namespaces = namespace(holder, "user")?.into_iter().chain([own_namespace(holder, "mnt")?]);
        Ok(Self { namespaces: namespaces.collect(), private_mount: c_path(private_mount)?, sockets: None })
    }

    /// For a sandbox with a closed network, whose own files are in `folder`.
    pub(in crate::host::sandbox) fn of_closed(
        relay: Pid,
        private_mount: &Path,
        folder: &Path,
    ) -> io::Result<Self> {
        let mut entrance = Self::of(relay, private_mount)?;
        entrance.namespaces.extend([own_namespace(relay, "net")?, own_namespace(relay, "pid")?]);
        entrance.sockets = Some(SocketGuard::new(&[folder, format!("/proc/{relay}/root/run").as_ref()])?);
        Ok(entrance)
    }

    /// Makes `command` start inside, in `directory`, with no privilege that could undo a mount.
    /// Returns the pipe for [`Child::spawn`](crate::host::child::Child::spawn), if it needs one.
    pub(in crate::host) fn run_inside(
        self,
        command: &mut Command,
        directory: &Path,
    ) -> StrategyResult<Option<PipeReader>> {
        let directory = c_path(directory).map_err(StrategyError::other)?;
        let pipe = self.sockets.is_some().then(io::pipe).transpose().map_err(StrategyError::other)?;
        let (reader, writer) = pipe.unzip();
        let join = move || {
            for namespace in &self.namespaces {
                move_into_link_name_space(namespace.as_fd(), None)?;
            }
            mount_change(&*self.private_mount, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
            self.sockets.iter().try_for_each(SocketGuard::apply)?;
            rustix::process::chdir(&*directory)?;
            let none = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
            // Without this, root would get them all back at the exec.
            set_no_new_privs(true)?;
            writer.iter().try_for_each(go_on_as_sibling)
        };
        #[allow(unsafe_code)]
        // SAFETY: between fork and exec the closure only makes system calls, on descriptors and
        // strings that were made before.
        unsafe {
            command.pre_exec(join);
        }
        Ok(reader)
    }
}

/// Joining a PID namespace only takes effect for new processes. So this makes one, as a child of our own parent,
/// and returns in that. The caller writes the new one's id to `parent`, and ends.
fn go_on_as_sibling(parent: &PipeWriter) -> io::Result<()> {
    // Until its exec it has a copy of our memory and variables, which its new neighbours must not read.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    #[allow(unsafe_code)]
    // SAFETY: with no new stack this is a fork, of a process that has one thread and is about to exec.
    let cloned = unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0) };
    let sibling = Errno::result(cloned)? as libc::pid_t;
    if sibling == 0 {
        return Ok(rustix::process::setpgid(None, None)?);
    }
    let _ = rustix::io::write(parent, &sibling.to_ne_bytes());
    #[allow(unsafe_code)]
    // SAFETY: it runs no handler and no destructor.
    unsafe {
        libc::_exit(0)
    }
}

pub(super) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// A namespace of `process`, unless it is ours.
fn namespace(process: Pid, kind: &str) -> io::Result<Option<File>> {
    let theirs = File::open(format!("/proc/{process}/ns/{kind}"))?;
    let ours = fs::metadata(format!("/proc/self/ns/{kind}"))?;
    Ok((theirs.metadata()?.ino() != ours.ino()).then_some(theirs))
}

fn own_namespace(process: Pid, kind: &str) -> io::Result<File> {
    namespace(process, kind)?.ok_or_else(|| io::Error::other(format!("it made no {kind} namespace")))
}
