//! The `docker` command and its kin, for what the API alone does badly: builds, and pulls that need a login.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use strawpot_orchestrator::Project;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::endpoint::Endpoint;

const LINES_KEPT: usize = 15;

/// Either of these will do.
pub(crate) const DOCKER: &[&str] = &["docker", "podman"];

/// Runs the first of `programs` that is installed against the engine at `endpoint`, and shows each line as progress.
///
/// If the command fails, the inner error holds the last lines of its output.
pub(crate) async fn run_client(
    endpoint: &Endpoint,
    project: &Project,
    label: &str,
    programs: &[&str],
    arguments: &[OsString],
) -> io::Result<Result<(), String>> {
    let (reader, writer) = io::pipe()?;
    let is_missing =
        |tried: &io::Result<_>| tried.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
    let mut tries = programs.iter().map(|program| spawn(endpoint, program, arguments, &writer));
    let mut child = tries.find(|tried| !is_missing(tried)).ok_or(io::ErrorKind::NotFound)??;
    drop(writer);
    let mut lines = BufReader::new(pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?).split(b'\n');
    let mut last = VecDeque::new();
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        // Of a line that redraws itself, only the last state counts.
        let Some(line) = line.trim().rsplit('\r').next().filter(|line| !line.is_empty()) else {
            continue;
        };
        project.progress(format!("{label}: {line}")).await;
        last.push_back(line.to_owned());
        last.drain(..last.len().saturating_sub(LINES_KEPT));
    }
    Ok(if child.wait().await?.success() { Ok(()) } else { Err(Vec::from(last).join("\n")) })
}

fn spawn(
    endpoint: &Endpoint,
    program: &str,
    arguments: &[OsString],
    output: &io::PipeWriter,
) -> io::Result<Child> {
    let mut command = Command::new(program);
    for name in ["DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY"] {
        command.env_remove(name);
    }
    command.envs(["DOCKER_HOST", "CONTAINER_HOST"].map(|name| (name, endpoint.to_string())));
    if let Some(certificates) = &endpoint.tls {
        command.env("DOCKER_TLS_VERIFY", "1").env("DOCKER_CERT_PATH", &certificates.0);
    }
    command.env("BUILDKIT_PROGRESS", "plain").args(arguments).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()
}
