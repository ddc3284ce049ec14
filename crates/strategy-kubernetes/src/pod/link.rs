//! The way into a pod: the API's `exec`.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod as ApiPod;
use kube::api::{Api, AttachParams, TerminalSize};
use kube::core::Status;
use strawpot_orchestrator::{Exit, Project, StrategyError};
use strawpot_remote::{Channel, Contact, Fault, Link};

use super::{Pod, status};
use crate::manifest::CONTAINER;

/// With the default of 1 KiB, transfers crawl.
const BUFFER_SIZE: usize = 256 << 10;
const KILLED: Exit = Exit::Signal(9);

impl Pod {
    pub(super) fn api(&self, client: kube::Client) -> Api<ApiPod> {
        Api::namespaced(client, &self.plan.address.namespace)
    }
}

#[async_trait]
impl Link for Pod {
    async fn open(&self, command: &[String], has_terminal: bool) -> Result<Channel, Fault> {
        let options =
            AttachParams::default().container(CONTAINER).stdin(true).stderr(false).tty(has_terminal);
        let options = options.max_stdin_buf_size(BUFFER_SIZE).max_stdout_buf_size(BUFFER_SIZE);
        let exec = |client| async { self.api(client).exec(&self.plan.name, command, &options).await };
        // The server has many ways to say that the container does not run.
        let may_be_gone = |refusal: &Status| !matches!(refusal.code, 401 | 403);
        let mut process = match self.cluster.call_once("run a command", may_be_gone, exec).await? {
            Ok(process) => process,
            Err(refusal) => {
                let cut = || {
                    StrategyError::other(format!(
                        "Cannot run a command in the pod: {}",
                        refusal.message.trim()
                    ))
                };
                let found = self.cluster.pod(&self.plan.name).await?;
                let is_same = self.is_same_as(found.as_ref()).await;
                return Err(
                    status::loss(found.as_ref(), is_same).map_or_else(|| Fault::Cut(cut()), Fault::Gone)
                );
            }
        };
        let (input, output) =
            process.stdin().zip(process.stdout()).ok_or(StrategyError::other("The pod gave no streams"))?;
        let mut sizes = process.terminal_size();
        let resize = move |height, width| {
            // The streams end when the process is dropped.
            let _keeps_open = &process;
            let _ = sizes.as_mut().map(|sizes| sizes.try_send(TerminalSize { width, height }));
        };
        Ok(Channel { input: Box::new(input), output: Box::new(output), resize: Box::new(resize) })
    }

    fn contact(&self) -> &Contact {
        self.cluster.contact()
    }

    fn has_lasting_storage(&self) -> bool {
        self.plan.claim.is_some()
    }

    async fn revive(&self, project: &Project) -> Result<bool, Fault> {
        Ok(self.has_lasting_storage() && self.replace(project).await?)
    }

    async fn autopsy(&self) -> Result<(Exit, String), String> {
        let found = self
            .cluster
            .pod(&self.plan.name)
            .await
            .map_err(|fault| StrategyError::from(fault).to_string())?;
        let is_the_same = self.is_same_as(found.as_ref()).await;
        let Some(pod) =
            found.as_ref().filter(|pod| is_the_same && pod["metadata"]["deletionTimestamp"].is_null())
        else {
            return Err(status::DELETED.to_owned());
        };
        match status::container(pod)["lastState"]["terminated"]["reason"].as_str() {
            Some("OOMKilled") => Ok((KILLED, self.out_of_memory())),
            Some(_) => Err("Its container was restarted".to_owned()),
            None => Err(status::loss(Some(pod), true)
                .unwrap_or("Its pod was deleted, or all processes in it were killed".to_owned())),
        }
    }

    fn out_of_memory(&self) -> String {
        match self.plan.container("/resources/limits/memory") {
            Some(limit) => format!("the pod ran out of memory (`kubernetes.memory` is {limit})"),
            None => "the pod ran out of memory (`kubernetes.memory` asks for more)".to_owned(),
        }
    }

    fn image(&self) -> (String, &'static str) {
        (self.plan.container("/image").unwrap_or_default().to_owned(), "`kubernetes.image`")
    }
}
