//! A workspace and its processes, on the far side of a byte stream.
//!
//! A strategy supplies a `Link`, which can run `sh` there, and gets most of its methods from `Remote`.
//! The far side needs git and a few POSIX tools, and has nothing of ours installed: each request brings
//! its script. This machine keeps only a *mirror*: the files that have changed, and the refs.
//!
//! This crate is internal to strawpot: the others ask for its exact version. Nothing in it is promised, so
//! all of it is hidden.

#![warn(missing_docs)]

mod home;
mod link;
mod mirror;
#[doc(hidden)]
pub mod owner;
mod process;
mod request;
mod stillness;
mod transfer;

use std::path::PathBuf;
use std::sync::Arc;

use strawpot_orchestrator::Environment;

use self::request::{Reply, Request, find};

#[doc(hidden)]
pub use self::{
    link::{Channel, Contact, Fault, Link},
    mirror::{Extent, gives_way},
    process::{RemoteProcess, Terminal, descriptors, eviction_command, exit_from, forward_stdin, variables},
    transfer::{Found, export, remove},
};

/// Where the session's files are on the far side.
#[doc(hidden)]
pub const WORKSPACE: &str = "/workspace";
/// The HOME of every process there. It must last as long as [`WORKSPACE`] does.
#[doc(hidden)]
pub const HOME: &str = "/home/strawpot";
/// The programs that the scripts use, besides `sh`.
const TOOLS: &str = "git cat cp env grep head ls mkdir mkfifo rm sed setsid sleep tail touch tr wc xargs";

/// One environment. It keeps nothing in memory, so any process may make one for it.
#[doc(hidden)]
#[derive(Clone)]
pub struct Remote {
    link: Arc<dyn Link>,
    environment: Arc<Environment>,
    folder: PathBuf,
}

impl Remote {
    /// `folder` must exist for as long as the environment does. It gets a lock, and copies of processes' output.
    pub fn new(link: Arc<dyn Link>, environment: &Environment, folder: PathBuf) -> Self {
        Self { link, environment: Arc::new(environment.clone()), folder }
    }

    /// The programs that the far side needs and lacks. Nothing else works unless there are none.
    pub async fn missing_tools(&self) -> Result<Vec<String>, Fault> {
        let script = format!(
            r#"for tool in {TOOLS}; do command -v $tool > /dev/null || echo $tool 0; done; echo done 0; read -r _"#
        );
        let command = ["/bin/sh".to_owned(), "-c".to_owned(), script];
        let attempt = || async { Reply::open(&*self.link, &command).await?.finish(None).await };
        Ok(self.link.contact().persist(attempt).await?.into_iter().map(|(tool, _)| tool).collect())
    }

    /// Runs a short script of the strategy's own, which does no harm if it runs twice. Returns what it prints.
    pub async fn ask(&self, script: &str, arguments: &[&str]) -> Result<String, Fault> {
        let main = ["asked() {", script, "}", r#"main() { say_text printed "$(set +e; asked "$@")"; }"#];
        let frames = Request::new(&main).arguments(arguments).ask(&*self.link).await?;
        Ok(find(&frames, "printed").unwrap_or_default().to_owned())
    }
}
