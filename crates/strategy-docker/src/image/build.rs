//! Building an image. Its tag is a digest of its inputs, so one that exists is up to date.

use std::ffi::OsString;

use strawpot_fs::Context as _;
use strawpot_orchestrator::{Project, StrategyResult, blocking};

use super::bases::Triggers;
use super::inputs;
use super::lookup::look_up;
use super::recipe::Build;
use crate::engine::{DOCKER, Engine, run_client};
use crate::error::unavailable;
use crate::store::Store;

/// What the images built for a store are called, before their tag.
pub(crate) fn repository_for(owner: &str) -> String {
    format!("strawpot-{owner}")
}

/// Builds the image unless the engine has it, and returns the image's name.
pub(super) async fn unless_built(
    build: &Build,
    engine: &Engine,
    project: &Project,
    store: &Store,
) -> StrategyResult<String> {
    let (mut name, mut triggers) = name_for(build, engine, store).await?;
    if !triggers.unknown.is_empty() && look_up(engine, &name).await?.is_none() {
        // The build would fetch them too, but the name depends on what they copy.
        triggers.pull_unknown(engine, project).await;
        (name, triggers) = name_for(build, engine, store).await?;
    }
    if look_up(engine, &name).await?.is_none() {
        run(build, engine, project, &name, triggers).await?;
    }
    Ok(name)
}

/// The image's name, as far as the bases that the engine has can tell.
pub(super) async fn name_for(
    build: &Build,
    engine: &Engine,
    store: &Store,
) -> StrategyResult<(String, Triggers)> {
    let owned = build.clone();
    let triggers = Triggers::of(&blocking(move || inputs::bases(&owned)).await?, engine).await?;
    let (build, store) = (build.clone(), store.clone());
    blocking(move || {
        let digest = inputs::digest(&build, &triggers.instructions)?;
        Ok((format!("{}:{digest}", repository_for(&store.claim()?)), triggers))
    })
    .await
}

async fn run(
    build: &Build,
    engine: &Engine,
    project: &Project,
    name: &str,
    triggers: Triggers,
) -> StrategyResult<()> {
    let owned = build.clone();
    // A build that copies nothing need not wait for the whole checkout to be sent.
    let empty = blocking(move || {
        let may_copy = !triggers.unknown.is_empty() || inputs::needs_context(&owned, &triggers.instructions)?;
        let scratch = || tempfile::tempdir().doing("create a folder in", &std::env::temp_dir());
        Ok((!may_copy).then(scratch).transpose()?)
    });
    let empty = empty.await?;
    let mut arguments: Vec<OsString> =
        ["build", "--force-rm", "--tag", name, "--file"].map(Into::into).into();
    arguments.push(build.dockerfile.clone().into());
    arguments.extend(build.arguments.iter().map(|argument| format!("--build-arg={argument}").into()));
    arguments.extend(build.target.iter().map(|target| format!("--target={target}").into()));
    arguments.extend(build.offline.then(|| "--network=none".into()));
    arguments.push(empty.as_ref().map_or(&*build.context, |empty| empty.path()).into());

    let dockerfile = build.dockerfile.strip_prefix(project.top()).unwrap_or(&build.dockerfile).display();
    let label = format!("Building {dockerfile}");
    project.progress(label.clone()).await;
    match run_client(engine.endpoint(), project, &label, DOCKER, &arguments).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(output)) => Err(unavailable(
            format!("The image cannot be built from {dockerfile}:\n{output}"),
            if build.offline {
                "Since the session's network is closed, this build has no network. Set `docker.dockerfile` to give it one."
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
