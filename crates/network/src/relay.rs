//! The helper inside a sandbox. It holds no secret and no rule, and carries no data: it only makes sockets.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{Pid, getsid};

use crate::PROXY_PORT;
use crate::wire::{Answer, IS_BUSY};

/// What the relay is called in a list of processes.
pub const RELAY_NAME: &str = "strawpot-relay";

/// Only a server that has more connections waiting than it can take is slow to answer on loopback.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

/// Serves the gateway at the far end of `link`, until that ends.
pub(crate) fn run(mut link: UnixStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(&std::ffi::CString::new(RELAY_NAME)?)?;
    #[allow(unsafe_code)]
    // SAFETY: no handler is installed. As a sandbox's first process we inherit its orphans, which this reaps.
    unsafe {
        signal(Signal::SIGCHLD, SigHandler::SigIgn)?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?;
    // A burst of connections must wait, and not be dropped.
    rustix::net::listen(&listener, 4096)?;
    // Where BBR is the default, it paces even loopback, at a cost in time and CPU.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_congestion(&listener, "reno");
    Answer::with(Some(listener)).send(&link)?;

    let mut question = [0; 2];
    while link.read_exact(&mut question).is_ok() {
        let answer = match u16::from_be_bytes(question) {
            IS_BUSY => Answer { is_yes: is_busy(), socket: None },
            port => Answer::with(connect(port)),
        };
        if answer.send(&link).is_err() {
            break;
        }
    }
    // With its first process, all others in the sandbox would die. They have only lost their network.
    while std::process::id() == 1 && is_busy() {
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// A server that was told to listen on `localhost` may have taken either address.
fn connect(port: u16) -> Option<TcpStream> {
    let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    loopback
        .into_iter()
        .find_map(|address| TcpStream::connect_timeout(&(address, port).into(), CONNECT_LIMIT).ok())
}

/// Whether anything runs but we and what keeps a container up, which is in the Unix session of its init.
fn is_busy() -> bool {
    let is_work = |pid: Pid| {
        let keeps_container_up = std::process::id() != 1 && getsid(Some(pid)) == Ok(Pid::from_raw(1));
        pid != Pid::this() && !keeps_container_up
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw).any(is_work)
}
