use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use serde_json::Value;

use super::poll;

/// `nohup` and a shell's background jobs ignore some signals, and every child would inherit that.
pub(super) fn with_default_signals(command: &mut Command) -> &mut Command {
    let reset = || {
        for number in Signal::iterator() {
            #[allow(unsafe_code)]
            // SAFETY: the default action is no handler, and the one that it replaces is never called.
            let _ = unsafe { signal(number, SigHandler::SigDfl) };
        }
        Ok(())
    };
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure only makes system calls.
    unsafe {
        command.pre_exec(reset)
    }
}

/// A finished command.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says_on_stdout(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in:\n{}", self.stdout);
        self
    }

    pub(crate) fn was_killed(&self) -> bool {
        self.status.signal() == Some(Signal::SIGKILL as i32)
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A command that runs while the test goes on. Its output goes to files, so that what it leaves
/// running holds no pipe open.
pub(crate) struct Background {
    child: Child,
    logs: [PathBuf; 2],
}

impl Background {
    pub(super) fn spawn(mut command: Command, logs: [PathBuf; 2]) -> Self {
        let [stdout, stderr] =
            logs.each_ref().map(|log| fs::File::options().append(true).create(true).open(log).unwrap());
        Self {
            child: with_default_signals(&mut command).stdout(stdout).stderr(stderr).spawn().unwrap(),
            logs,
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    fn read(&self, stream: usize) -> String {
        String::from_utf8_lossy(&fs::read(&self.logs[stream]).unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn wait_until_it_says(&self, text: &str) {
        poll(text, || self.read(1).contains(text));
    }

    pub(crate) fn finish(mut self) -> Ran {
        let status = self.child.wait().unwrap();
        Ran { status, stdout: self.read(0), stderr: self.read(1) }
    }

    /// As [`Self::finish`], for one that may never end by itself.
    pub(crate) fn end(mut self) -> Ran {
        self.terminate();
        self.finish()
    }

    fn terminate(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::SIGTERM);
            // A test may have failed while it had the command suspended.
            self.signal(Signal::SIGCONT);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.terminate();
        let _ = self.child.wait();
    }
}

/// A zombie counts as dead: nothing may be there to reap it.
pub(crate) fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "state=", "-p", pid.trim()]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}
