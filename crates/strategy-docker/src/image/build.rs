//! Building an image. Its tag is a digest of its inputs, so one that exists is up to date.

use std::ffi::OsString;

use strawpot_fs::Context as _;
use strawpot_orchestrator::{Project, StrategyResult, blocking};

use super::bases::Triggers;
use super::{Build, inputs, look_up};
use crate::engine::Engine;
use crate::store::Store;
use crate::unavailable;

/// What the images built for a store are called, before their tag.
pub(crate) fn repository_for(owner: &str) -> String {
    format!("strawpot-{owner}")
}

impl Build {
    /// Returns the image's name.
    pub(super) async fn unless_built(
        &self,
        engine: &Engine,
        project: &Project,
        store: &Store,
    ) -> StrategyResult<String> {
        let build = self.clone();
        let bases = blocking(move || inputs::bases(&build)).await?;
        let mut triggers = Triggers::of(&bases, engine).await?;
        let mut name = self.name(store, &triggers).await?;
        if !triggers.unknown.is_empty() && look_up(engine, &name).await?.is_none() {
            // The build would fetch them too, but the name depends on what they copy.
            triggers.pull_unknown(engine, project).await;
            triggers = Triggers::of(&bases, engine).await?;
            name = self.name(store, &triggers).await?;
        }
        if look_up(engine, &name).await?.is_none() {
            self.run(engine, project, &name, triggers).await?;
        }
        Ok(name)
    }

    async fn name(&self, store: &Store, triggers: &Triggers) -> StrategyResult<String> {
        let (build, store, triggers) = (self.clone(), store.clone(), triggers.instructions.clone());
        blocking(move || {
            Ok(format!("{}:{}", repository_for(&store.claim()?), inputs::digest(&build, &triggers)?))
        })
        .await
    }

    async fn run(
        &self,
        engine: &Engine,
        project: &Project,
        name: &str,
        triggers: Triggers,
    ) -> StrategyResult<()> {
        let build = self.clone();
        // A build that copies nothing need not wait for the whole checkout to be sent.
        let empty = blocking(move || {
            let may_copy =
                !triggers.unknown.is_empty() || inputs::needs_context(&build, &triggers.instructions)?;
            let scratch = || tempfile::tempdir().doing("create a folder in", &std::env::temp_dir());
            Ok((!may_copy).then(scratch).transpose()?)
        });
        let empty = empty.await?;
        let mut arguments: Vec<OsString> =
            ["build", "--force-rm", "--tag", name, "--file"].map(Into::into).into();
        arguments.push(self.dockerfile.clone().into());
        arguments.extend(self.arguments.iter().map(|argument| format!("--build-arg={argument}").into()));
        arguments.extend(self.target.iter().map(|target| format!("--target={target}").into()));
        arguments.extend(self.offline.then(|| "--network=none".into()));
        arguments.push(empty.as_ref().map_or(&*self.context, |empty| empty.path()).into());

        let dockerfile = self.dockerfile.strip_prefix(project.top()).unwrap_or(&self.dockerfile).display();
        let label = format!("Building {dockerfile}");
        project.progress(label.clone()).await;
        match engine.run_command(project, &label, &arguments).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(output)) => Err(unavailable(
                format!("The image cannot be built from {dockerfile}:\n{output}"),
                if self.offline {
                    "With `network = \"none\"` this build has no network. Set `docker.dockerfile` to give it one."
                } else {
                    "Mend the Dockerfile, or name a ready image with `docker.image`."
                },
            )),
            Err(error) => Err(unavailable(
                format!("Building {dockerfile} takes the `docker` command, which cannot be run: {error}"),
                "Install it, or name a ready image with `docker.image`.",
            )),
        }
    }
}
