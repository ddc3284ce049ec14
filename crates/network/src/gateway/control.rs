//! Starting a gateway, and talking to it. All of this blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::helper::GATEWAY;
use crate::proxy::Key;
use crate::rules::AllowList;

const SOCKET: &str = "control";
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

/// What is fixed for a gateway's life. It goes into the command line, and so holds no secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// Without a proxy, nothing leaves the sandbox.
    pub has_proxy: bool,
    /// Whether to connect directly, though `HTTPS_PROXY` or its kin name another proxy.
    pub ignores_upstream: bool,
    /// The ports to forward.
    pub ports: Vec<Port>,
    /// The file that lists the [`blocked_hosts`](super::blocked_hosts).
    #[serde(with = "strawpot_fs::raw")]
    pub blocked_file: PathBuf,
}

/// A port on this machine's loopback that leads to one on the sandbox's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    /// On this machine.
    pub outside: u16,
    /// In the sandbox.
    pub inside: u16,
}

/// What a sandbox may reach from now on, in addition to what it may already.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    /// Hosts to allow.
    pub hosts: AllowList,
    /// Stand-ins to exchange.
    pub keys: Vec<Key>,
}

/// One line of JSON, the only one on its connection.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// It is answered with the ports that could not be had, and the connection then stays as a lease.
    Grant(Grant),
    Close,
}

/// Keeps a gateway running, until it is dropped.
#[derive(Debug)]
pub struct Lease {
    _connection: UnixStream,
    /// The ports of this machine that were in use, and so are not forwarded.
    pub taken_ports: Vec<u16>,
}

/// A gateway, known by the folder with its socket. No sandbox may see that folder.
#[derive(Debug)]
pub struct Control<'a>(pub &'a Path);

impl Control<'_> {
    /// Makes `program` the gateway of the relay at the far end of `link`, and takes the first lease on it.
    /// Only one may be started at a time.
    pub fn start(
        &self,
        mut program: Command,
        setup: &Setup,
        link: UnixStream,
        grant: Grant,
    ) -> io::Result<(Child, Lease)> {
        // We are in line before it runs, so that it never finds itself needless.
        let (control, connection) = (listen_in(self.0, SOCKET)?, self.connect()?);
        program.args(GATEWAY).arg(serde_json::to_string(setup)?).current_dir("/");
        let gateway = program.stdin(OwnedFd::from(link)).stdout(OwnedFd::from(control)).spawn()?;
        // With our copy of its socket, we would not notice if it failed.
        drop(program);
        Ok((gateway, Lease::take(connection, grant)?))
    }

    /// Fails if no gateway runs.
    pub fn lease(&self, grant: Grant) -> io::Result<Lease> {
        Lease::take(self.connect()?, grant)
    }

    /// Ends the gateway if one runs, and returns once it has let go of its ports.
    pub fn close(&self) {
        let _ = self.connect().and_then(|connection| ask(&connection, &Request::Close));
    }

    fn connect(&self) -> io::Result<UnixStream> {
        by_short_path(self.0, SOCKET, UnixStream::connect)
    }
}

impl Lease {
    fn take(connection: UnixStream, grant: Grant) -> io::Result<Self> {
        let taken_ports = serde_json::from_str(&ask(&connection, &Request::Grant(grant))?)?;
        Ok(Self { _connection: connection, taken_ports })
    }
}

fn ask(mut connection: &UnixStream, request: &Request) -> io::Result<String> {
    connection.set_read_timeout(Some(ANSWER_LIMIT))?;
    connection.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
    BufReader::new(connection).lines().next().unwrap_or_else(|| Err(io::Error::other("it has ended")))
}

/// Makes the socket `name` in `folder`, in the place of any earlier one.
pub fn listen_in(folder: &Path, name: &str) -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(folder.join(name));
    by_short_path(folder, name, UnixListener::bind)
}

/// The path of a socket may have only about a hundred bytes.
fn by_short_path<T>(folder: &Path, name: &str, act: fn(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
}
