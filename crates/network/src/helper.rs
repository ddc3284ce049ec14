//! The gateway and the relay are a program's own binary, started again with arguments that name them.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use crate::{gateway, relay};

const FIRST_ARGUMENT: &str = "__network";

/// The arguments that make the program a relay. They may be followed by the path of a socket that leads
/// to its gateway. Otherwise that socket is its standard input.
#[doc(hidden)]
pub const RELAY: [&str; 2] = [FIRST_ARGUMENT, "relay"];
pub(crate) const GATEWAY: [&str; 2] = [FIRST_ARGUMENT, "gateway"];

/// If this process was started as a gateway or a relay, does that job to its end. Otherwise returns `None`.
pub fn run_if_asked() -> Option<io::Result<()>> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == FIRST_ARGUMENT)?;
    Some(run(arguments.next().unwrap_or_default(), arguments.next()))
}

fn run(job: OsString, argument: Option<OsString>) -> io::Result<()> {
    let input = || io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from);
    match argument {
        Some(path) if job == RELAY[1] => relay::run(UnixStream::connect(path)?),
        None if job == RELAY[1] => relay::run(input()?),
        Some(setup) if job == GATEWAY[1] => {
            let control = io::stdout().as_fd().try_clone_to_owned()?.into();
            gateway::run(serde_json::from_slice(setup.as_encoded_bytes())?, input()?, control)
        }
        _ => Err(io::Error::other("these arguments are for strawpot's own use")),
    }
}
