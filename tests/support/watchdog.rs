//! Turns a hang anywhere in a test into a failure that says where.

use std::io::Write;
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

/// Ends the whole run if its test neither ends nor starts a command for too long. A thread cannot be ended alone.
pub(super) struct Watchdog(Sender<String>);

impl Watchdog {
    pub(super) fn start(limit: Duration) -> Self {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let (sender, commands) = channel();
        std::thread::spawn(move || {
            let mut latest = String::new();
            loop {
                match commands.recv_timeout(limit) {
                    Ok(command) => latest = command,
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => give_up(&test, &latest),
                }
            }
        });
        Self(sender)
    }

    pub(super) fn note(&self, command: &str) {
        let _ = self.0.send(command.to_owned());
    }
}

/// Writes past the harness's capture, and the test's name last, since a log may show only its end.
fn give_up(test: &str, latest: &str) -> ! {
    let listing =
        "ps -A -o pid,ppid,state,etime,wchan,args | grep -E '[s]trawpot|[d]ocker |[r]unc ' | cut -c -200";
    let processes =
        Command::new("sh").args(["-c", listing]).output().map(|ran| ran.stdout).unwrap_or_default();
    let verdict = format!("HUNG {test}. The last command that it started: {latest}\n");
    let _ = std::io::stderr().write_all(&[processes, verdict.into_bytes()].concat());
    std::process::exit(101)
}

#[test]
fn a_hung_test_ends_the_run_and_is_named() {
    if std::env::var_os("HANG").is_some() {
        let watchdog = Watchdog::start(Duration::from_secs(1));
        watchdog.note("the command");
        return std::thread::sleep(Duration::from_secs(60));
    }
    let (program, test) =
        (std::env::current_exe().unwrap(), std::thread::current().name().unwrap().to_owned());
    let world = super::World::bare();
    let hanging = world.spawn_with(r#"HANG=1 exec "$1" --exact "$2""#, &[program.to_str().unwrap(), &test]);
    hanging.finish().exits(101).says(&format!("HUNG {test}. The last command that it started: the command"));
}
