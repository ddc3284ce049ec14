//! For `doctor`: closing a network for real, around servers of our own on loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use strawpot_fs::{Context as _, FileLock, remove_within};
use strawpot_network::PROXY_PORT;
use strawpot_network::gateway::{Grant, Port, Setup};

use crate::environment::{Environment, HostView, Io, ProcessSpec, Uplink};
use crate::host;
use crate::model::{Exit, NetworkAccess, Protection, Result, StrategyError, name};
use crate::project::{Home, Project};
use crate::store::{Waiter, names_in};
use crate::strategy::IsolationStrategy;

const TRIAL: &str = "trial-";
const PATIENCE: Duration = Duration::from_secs(10);

/// Runs a process under an allow-list, as `strategy` with these `settings` would, and tries each way out.
/// Returns false if the strategy has nothing to try that in yet.
pub(crate) fn try_network(
    project: &Project,
    home: &Home,
    waiter: &Waiter,
    strategy: &dyn IsolationStrategy,
    settings: serde_json::Value,
    helper: &Path,
) -> Result<bool> {
    let _alone = clear_earlier_trials(home)?;
    let name = format!("{TRIAL}{}", name::new_uid());
    let mut environment = Environment::new(name.clone(), home.gateways().join(&name).join("files"));
    environment.place_in(home, strategy.name());
    // Its files lie with its gateway's, so that they are never taken for a session's.
    environment.worktrees = environment.gateway.clone();
    environment.provisions.source = project.top().to_owned();
    (environment.settings, environment.network, environment.confine) =
        (settings, NetworkAccess::Allowlist, true);
    let is_on_host = strategy.protection() < Protection::Host;

    let servers = Servers::new().map_err(StrategyError::other)?;
    let tried = (|| {
        home.ensure(&environment.path)?;
        let process = servers.process(helper, &environment)?;
        let mut process = if is_on_host {
            waiter.block_on(host::spawn(project, &environment, process))?
        } else if waiter.block_on(strategy.create_for_trial(project, &environment))? {
            waiter.block_on(strategy.spawn(project, &environment, process))?
        } else {
            return Ok(false);
        };
        match waiter.block_on(process.wait())? {
            Exit::Code(0) => Ok(servers.try_each_way().map(|()| true).map_err(StrategyError::other)?),
            exit => Err(StrategyError::other(format!("A shell in the sandbox {exit}")).into()),
        }
    })();
    let cleared = waiter.block_on(async {
        host::stop(&environment).await?;
        host::close_gateway(&environment).await;
        if is_on_host { Ok(()) } else { strategy.destroy(project, &environment).await }
    });
    remove_within(&home.gateways(), &environment.gateway)?;
    tried.and_then(|was_tried| Ok(cleared.map(|()| was_tried)?))
}

/// Removes the folders that killed trials have left. No other trial begins while the returned lock is held.
fn clear_earlier_trials(home: &Home) -> Result<FileLock> {
    home.ensure(&home.gateways())?;
    let alone = FileLock::acquire(&home.project().join("trial.writer"))?;
    for name in names_in(&home.gateways())?.iter().filter(|name| name.starts_with(TRIAL)) {
        remove_within(&home.gateways(), &home.gateways().join(name))?;
    }
    Ok(alone)
}

/// Two servers that never answer, and the ports by which we look at them from inside the sandbox.
struct Servers {
    listed: TcpListener,
    unlisted: TcpListener,
    /// Leads to the proxy.
    to_proxy: u16,
    /// Leads to where the listed server would be, if the sandbox had this machine's network.
    around_proxy: u16,
}

impl Servers {
    fn new() -> io::Result<Self> {
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let [listed, unlisted, one, other] = [listen()?, listen()?, listen()?, listen()?];
        listed.set_nonblocking(true)?;
        unlisted.set_nonblocking(true)?;
        Ok(Self {
            listed,
            unlisted,
            to_proxy: one.local_addr()?.port(),
            around_proxy: other.local_addr()?.port(),
        })
    }

    fn process(&self, helper: &Path, environment: &Environment) -> Result<ProcessSpec> {
        let listed = self.listed.local_addr().map_err(StrategyError::other)?;
        let ports = [(self.to_proxy, PROXY_PORT), (self.around_proxy, listed.port())];
        let setup = Setup {
            has_proxy: true,
            // Our servers are on this machine's loopback, which the user's proxy cannot reach.
            ignores_upstream: true,
            ports: ports.map(|(outside, inside)| Port { outside, inside }).into(),
            blocked_file: environment.gateway.join("blocked-hosts"),
        };
        let grant = Grant { hosts: listed.to_string().parse().into_iter().collect(), keys: Vec::new() };
        let output = || io::pipe().map(|(_, writer)| writer).doing("make a pipe for", helper);
        Ok(ProcessSpec {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), ":".into()],
            subfolder: PathBuf::new(),
            variables: Vec::new(),
            passed: Vec::new(),
            io: Io::Pipes { inherit_stdin: false, stdout: output()?, stderr: output()? },
            report: None,
            withheld: Vec::new(),
            tools_folder: None,
            uplink: Some(Uplink { helper: helper.to_owned(), setup, grant, host_view: HostView::default() }),
        })
    }

    fn try_each_way(&self) -> io::Result<()> {
        let failed = |what: &str| Err(io::Error::other(format!("The allow-list does not hold: {what}")));
        // With nothing there, the gateway hangs up.
        if connect(self.around_proxy)?.read(&mut [0]).is_err() || self.listed.accept().is_ok() {
            return failed("a server was reached without the proxy");
        }
        if self.ask_proxy_for(&self.unlisted)? != *b"HTTP/1.1 403" || self.unlisted.accept().is_ok() {
            return failed("an unlisted server was not refused");
        }
        if self.ask_proxy_for(&self.listed)? != *b"HTTP/1.1 200" {
            return failed("a listed server was not reached");
        }
        Ok(())
    }

    /// The start of the proxy's answer.
    fn ask_proxy_for(&self, server: &TcpListener) -> io::Result<[u8; 12]> {
        let (mut proxy, mut answer) = (connect(self.to_proxy)?, [0; 12]);
        write!(proxy, "CONNECT {} HTTP/1.1\r\n\r\n", server.local_addr()?)?;
        proxy.read_exact(&mut answer).map(|()| answer)
    }
}

fn connect(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(PATIENCE)).map(|()| stream)
}
