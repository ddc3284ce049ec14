//! A child process, which may have been made by another on our behalf.

use std::io::{self, PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::unistd::Pid;
use rustix::process::{WaitOptions, waitpid};
use tokio::process::Command;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::model::on_own_thread;

pub(super) struct Child {
    pub(super) pid: Pid,
    origin: Origin,
}

enum Origin {
    Spawned(tokio::process::Child),
    /// tokio does not know of it.
    Sibling {
        any_child_changed: Signal,
        status: Option<ExitStatus>,
    },
}

impl Child {
    /// With a `sibling`, the process that we start only makes the real one, writes its id to that pipe, and ends.
    pub(super) async fn spawn(mut command: Command, sibling: Option<PipeReader>) -> io::Result<Self> {
        let spawned = command.spawn();
        // It has the pipe's other end.
        drop(command);
        let no_id = || io::Error::other("a new process has no id");
        let Some(mut pipe) = sibling else {
            let child = spawned?;
            let pid = child.id().and_then(|pid| i32::try_from(pid).ok()).ok_or_else(no_id)?;
            return Ok(Self { pid: Pid::from_raw(pid), origin: Origin::Spawned(child) });
        };
        let read_id = move || {
            let mut bytes = [0; 4];
            pipe.read_exact(&mut bytes).ok().map(|()| Pid::from_raw(i32::from_ne_bytes(bytes)))
        };
        let origin = Origin::Sibling { any_child_changed: signal(SignalKind::child())?, status: None };
        let mut child =
            on_own_thread(read_id).await.map_err(io::Error::other)?.map(|pid| Self { pid, origin });
        if let (Err(_), Some(failed)) = (&spawned, &mut child) {
            failed.wait().await?;
        }
        spawned?.wait().await?;
        child.ok_or_else(no_id)
    }

    /// The future may be dropped and made anew.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        match &mut self.origin {
            Origin::Spawned(child) => child.wait().await,
            Origin::Sibling { status: Some(status), .. } => Ok(*status),
            Origin::Sibling { any_child_changed, status } => loop {
                let pid = rustix::process::Pid::from_raw(self.pid.as_raw());
                if let Some((_, ended)) = waitpid(pid, WaitOptions::NOHANG)? {
                    return Ok(*status.insert(ExitStatus::from_raw(ended.as_raw())));
                }
                any_child_changed.recv().await;
            },
        }
    }

    /// From then on, its id may go to another process.
    pub(super) fn is_reaped(&self) -> bool {
        match &self.origin {
            Origin::Spawned(child) => child.id().is_none(),
            Origin::Sibling { status, .. } => status.is_some(),
        }
    }
}
