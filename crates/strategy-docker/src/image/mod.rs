//! Choosing the session's image, and making sure that the engine has it.

mod bases;
mod build;
mod devcontainer;
mod inputs;
mod lookup;
mod pull;
mod recipe;

use std::path::Path;

use strawpot_orchestrator::{Project, StrategyResult};

pub(crate) use self::build::repository_for;
pub(crate) use self::lookup::{Image, look_up};
use self::recipe::{Build, Recipe};
use crate::engine::Engine;
use crate::error::unavailable;
use crate::paths::locate;
use crate::settings::{ImageName, Settings, unusable};
use crate::store::Store;

/// Debian with git, curl and ssh: an official image, and a small one.
const DEFAULT_IMAGE: &str = "buildpack-deps:bookworm-scm";

/// Decides which image the session gets.
///
/// Files are read from the user's checkout at `top`, never from a session. This blocks.
pub(crate) fn choose(settings: &Settings, top: &Path, notices: &mut Vec<String>) -> StrategyResult<Recipe> {
    if let Some(name) = &settings.image {
        return Ok(Recipe::Named(name.clone()));
    }
    if let Some(dockerfile) = &settings.dockerfile {
        let dockerfile = locate(top, dockerfile);
        let context = locate(top, settings.context.as_deref().unwrap_or("."));
        if !dockerfile.is_file() {
            return Err(unusable(format!("`dockerfile` names {}, which is no file", dockerfile.display())));
        }
        if !context.is_dir() {
            return Err(unusable(format!("`context` names {}, which is no folder", context.display())));
        }
        return Ok(Recipe::Build(Build { dockerfile, context, ..Build::default() }));
    }
    Ok(match devcontainer::read(top, settings.devcontainer.as_deref(), notices)? {
        // Nobody was asked to trust this build, so it gets no network that the session is denied.
        Some(Recipe::Build(build)) => Recipe::Build(Build { offline: settings.network.0 == "none", ..build }),
        Some(named) => named,
        None => {
            notices.push(format!(
                "The container runs {DEFAULT_IMAGE}, which has git but no agent. Choose another with `docker.image` or `docker.dockerfile`."
            ));
            Recipe::Named(ImageName(DEFAULT_IMAGE.to_owned()))
        }
    })
}

/// Pulls or builds the image, unless the engine has it.
pub(crate) async fn obtain(
    recipe: Recipe,
    engine: &Engine,
    project: &Project,
    store: &Store,
) -> StrategyResult<Image> {
    let name = match &recipe {
        Recipe::Named(name) => {
            if let Some(image) = look_up(engine, &name.0).await? {
                return Ok(image);
            }
            pull::pull(engine, project, &name.tagged()).await?;
            name.0.clone()
        }
        Recipe::Build(build) => build::unless_built(build, engine, project, store).await?,
    };
    look_up(engine, &name).await?.ok_or_else(|| {
        unavailable(
            format!("The image {name} did not arrive in the engine"),
            "If a download was cut off, try again. A buildx builder must load its images into the engine.",
        )
    })
}
