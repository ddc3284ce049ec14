//! A script of strawpot's own in the container, with its input and output.

use std::ffi::{OsStr, OsString};

use bollard::models::ExecConfig;
use strawpot_orchestrator::{Pipes, Project, StrategyError, StrategyResult};

use crate::container::Container;
use crate::container::exec::{Launched, launching};
use crate::paths::HOME;
use crate::process::{explain, start_exec};

pub(crate) async fn open(
    mut container: Container,
    project: &Project,
    script: &str,
    arguments: &[OsString],
) -> StrategyResult<Pipes> {
    let shell = ["/bin/sh", "-c", script, "sh"].map(OsStr::new);
    let command: Vec<_> = shell.into_iter().chain(arguments.iter().map(OsString::as_os_str)).collect();
    let config = ExecConfig { attach_stdin: Some(true), ..launching(HOME.as_ref(), &command, false) };
    let mut exec = start_exec(&mut container, project, config).await?;
    let launched =
        exec.output.launched().await.map_err(|error| container.failed("run a command in", &error))?;
    if !matches!(launched, Launched::Running { .. }) {
        return Err(explain(&container, StrategyError::other("Cannot run a shell in the container")).await);
    }
    let (output, tasks) = exec.output.into_stdout();
    Ok(Pipes::new(exec.input, output, tasks))
}
