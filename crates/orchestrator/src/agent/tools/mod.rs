//! The way from a lead's agent, through its sandbox, to the server that has its tools.
//!
//! It is made of named pipes and shell scripts, so it needs no network and nothing in an image:
//!
//! ```text
//! agent ── client.sh ── named pipes ── our scripts ── this module ── the tool server, outside
//! ```
//!
//! A client knocks by writing its id to the door. It then gets a pipe each way, and a server of its own.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use strawpot_fs::children;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy, sink};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use crate::config::ConfigSources;
use crate::environment::{Environment, Pipes};
use crate::host;
use crate::model::{Interrupt, RaiseOnDrop, Result, StrategyError, name};
use crate::project::{Home, Project};
use crate::store::{Record, Waiter};
use crate::strategy::IsolationStrategy;
use crate::workspace::isolation::Isolation;

const CLIENT: &str = include_str!("client.sh");
/// Where `listen.sh` puts that.
const SCRIPT_FILE: &str = "server";
const LISTEN: &str = include_str!("listen.sh");
/// Each gets the folder and a client's id. The first prints an empty line once the pipes are there.
const FROM_CLIENT: &str =
    r#"cd "$1" && mkfifo "$2.out" "$2.in" && echo && { cat < "$2.in"; rm -f "$2.in"; }"#;
const TO_CLIENT: &str =
    r#"cd "$1" && { while IFS= read -r line; do printf '%s\n' "$line"; done > "$2.out"; rm -f "$2.out"; }"#;

/// Each is a process on this machine. Further clients wait at the door.
const MOST_CLIENTS: usize = 16;
const LONGEST_PATH: u64 = 4096;
const LONGEST_ID: u64 = 12;
/// How long a script may take to start, and to clean up.
const START_LIMIT: Duration = Duration::from_secs(30);
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

#[derive(new)]
pub(crate) struct ToolProvider<'a> {
    project: &'a Project,
    home: &'a Home,
    config_sources: ConfigSources<'a>,
    isolation: &'a Isolation<'a>,
    waiter: &'a Waiter,
}

impl ToolProvider<'_> {
    /// For an agent that is about to start in the session.
    pub(super) fn open(&self, record: &Record) -> Result<Tools> {
        let (program, arguments) = self.config_sources.tool_server()?;
        let run = name::new_uid();
        let folder = match self.isolation.runs_on_host(record)? {
            // A sandbox cannot write there, and so cannot put a link in a pipe's place.
            true => record.tools_folder().join(run),
            false => format!(".strawpot-mcp-{run}").into(),
        };
        let route = Route {
            strategy: self.isolation.strategy_for_lead(record)?,
            project: self.project.clone(),
            environment: self.isolation.with_secrets(record, &record.environment)?,
            folder,
            program: program.clone(),
            arguments: [arguments, &[record.lookup_name().into()]].concat(),
            checkout: record.source_folder(self.project).to_owned(),
            home: self.home.root().to_owned(),
        };
        self.waiter.block_on(route.listen())
    }
}

/// The [`Tools::script`] of the session's latest agent, if that runs on this machine.
pub(crate) fn script_on_host(record: &Record) -> Option<PathBuf> {
    let scripts = children(&record.tools_folder()).ok()?.into_iter().map(|folder| folder.join(SCRIPT_FILE));
    scripts
        .filter_map(|script| Some((script.metadata().ok()?.modified().ok()?, script)))
        .max()
        .map(|(_, script)| script)
}

/// A lead's tools, for as long as its agent runs.
pub(crate) struct Tools {
    script: PathBuf,
    closing: RaiseOnDrop,
    serving: JoinHandle<()>,
}

impl Tools {
    /// The script that the agent starts as an MCP server.
    pub(super) fn script(&self) -> &Path {
        &self.script
    }

    /// Hangs up on all clients. Their servers finish what they have begun.
    pub(super) async fn close(self) {
        drop(self.closing);
        let _ = timeout(CLOSE_LIMIT, self.serving).await;
    }
}

/// Where the clients are, and how their servers are started.
struct Route {
    strategy: Arc<dyn IsolationStrategy>,
    project: Project,
    environment: Environment,
    folder: PathBuf,
    program: OsString,
    arguments: Vec<OsString>,
    checkout: PathBuf,
    home: PathBuf,
}

impl Route {
    async fn listen(mut self) -> Result<Tools> {
        let arguments = [self.folder.clone().into(), CLIENT.into()];
        let mut door = self.strategy.open_pipes(&self.project, &self.environment, LISTEN, &arguments).await?;
        let mut path = Vec::new();
        // No client can have knocked yet, so nothing is lost with this buffer.
        let mut answer = BufReader::new(&mut door.output).take(LONGEST_PATH);
        let _ = timeout(START_LIMIT, answer.read_until(0, &mut path)).await;
        if path.pop() != Some(0) {
            return Err(StrategyError::Unavailable {
                problem: "The tools for delegating cannot be set up in this session".to_owned(),
                remedy:
                    "Its environment needs cat, chmod, mkdir, mkfifo, rm and sleep, and a HOME to write in."
                        .to_owned(),
            }
            .into());
        }
        self.folder = OsString::from_vec(path).into();
        let (script, closing) = (self.folder.join(SCRIPT_FILE), Interrupt::default());
        let serving = tokio::spawn(Arc::new(self).serve_until(closing.clone(), door));
        Ok(Tools { script, closing: RaiseOnDrop(closing), serving })
    }

    async fn serve_until(self: Arc<Self>, closing: Interrupt, mut door: Pipes) {
        tokio::select! {
            _ = self.answer(&mut door) => {}
            () = closing.raised() => {}
        }
        let _ = door.input.shutdown().await;
        drop(door.input);
        let _ = copy(&mut door.output, &mut sink()).await;
    }

    /// Serves each client that knocks at the `door`. Dropping the future hangs up on all of them.
    async fn answer(self: &Arc<Self>, door: &mut Pipes) -> io::Result<()> {
        let (mut knocks, mut clients) = (BufReader::new(&mut door.output), JoinSet::new());
        loop {
            let mut line = Vec::new();
            if (&mut knocks).take(LONGEST_ID).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            // It comes from the sandbox, and becomes part of a path.
            let Ok(id) = String::from_utf8_lossy(&line).trim().parse::<u32>() else { continue };
            if clients.len() == MOST_CLIENTS {
                clients.join_next().await;
            }
            clients.spawn(self.clone().connect(id));
        }
    }

    async fn connect(self: Arc<Self>, id: u32) -> io::Result<()> {
        let mut requests = self.run(FROM_CLIENT, id).await?;
        requests.output.read_u8().await?;
        let mut replies = self.run(TO_CLIENT, id).await?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).current_dir(&self.checkout).env("STRAWPOT_HOME", &self.home);
        let Pipes { mut input, mut output, .. } = host::spawn_with_pipes(command)?;
        let ask = async {
            let _ = copy(&mut requests.output, &mut input).await;
            drop(input);
            // The server still answers what it was asked.
            std::future::pending().await
        };
        tokio::select! {
            copied = copy(&mut output, &mut replies.input) => copied?,
            never = ask => never,
        };
        replies.input.shutdown().await?;
        drop(replies.input);
        copy(&mut replies.output, &mut sink()).await.map(drop)
    }

    async fn run(&self, script: &str, id: u32) -> io::Result<Pipes> {
        let arguments = [self.folder.clone().into(), id.to_string().into()];
        let opened = self.strategy.open_pipes(&self.project, &self.environment, script, &arguments).await;
        opened.map_err(io::Error::other)
    }
}
