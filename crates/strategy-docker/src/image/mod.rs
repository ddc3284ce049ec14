//! Choosing the session's image, and making sure that the engine has it.

mod bases;
mod build;
mod devcontainer;
mod features;
mod inputs;
mod lookup;
mod pull;
mod recipe;

use std::path::Path;

use strawpot_orchestrator::{Environment, NetworkAccess, Project, StrategyResult, blocking};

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
pub(crate) fn choose(
    settings: &Settings,
    access: NetworkAccess,
    top: &Path,
    notices: &mut Vec<String>,
) -> StrategyResult<Recipe> {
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
    // Nobody was asked to trust that file, so its build gets no network that the session is denied.
    let offline = access.is_closed() || settings.network.0 == "none";
    Ok(match devcontainer::read(top, settings.devcontainer.as_deref(), offline, notices)? {
        Some(recipe) => recipe,
        None => {
            notices.push(format!(
                "The container runs {DEFAULT_IMAGE}, which has git but no agent. Choose another with `docker.image` or `docker.dockerfile`."
            ));
            Recipe::Named(ImageName(DEFAULT_IMAGE.to_owned()))
        }
    })
}

/// The same for an environment that has been checked before, and so has had its notices.
pub(crate) async fn choose_for(environment: &Environment, top: &Path) -> StrategyResult<Recipe> {
    let (settings, access, top) =
        (Settings::read(&environment.settings)?, environment.network, top.to_owned());
    blocking(move || choose(&settings, access, &top, &mut Vec::new())).await
}

/// The image, or its base, if the engine has that already.
pub(crate) async fn at_hand(
    recipe: &Recipe,
    engine: &Engine,
    store: &Store,
) -> StrategyResult<Option<Image>> {
    match recipe {
        Recipe::Named(name) => look_up(engine, &name.0).await,
        Recipe::Build(build) => look_up(engine, &build::name_for(build, engine, store).await?.0).await,
        Recipe::WithFeatures(base, _) => Box::pin(at_hand(base, engine, store)).await,
    }
}

/// Pulls or builds the image, unless the engine has it.
pub(crate) async fn obtain(
    recipe: Recipe,
    engine: &Engine,
    project: &Project,
    store: &Store,
) -> StrategyResult<Image> {
    let name = match recipe {
        Recipe::Named(name) => {
            if let Some(image) = look_up(engine, &name.0).await? {
                return Ok(image);
            }
            pull::pull(engine, project, &name.tagged()).await?;
            name.0
        }
        Recipe::Build(build) => build::unless_built(&build, engine, project, store).await?,
        Recipe::WithFeatures(base, features) => {
            let base = Box::pin(obtain(*base, engine, project, store)).await?;
            features::unless_built(&features, base, engine, project, store).await?
        }
    };
    look_up(engine, &name).await?.ok_or_else(|| {
        unavailable(
            format!("The image {name} did not arrive in the engine"),
            "If a download was cut off, try again. A buildx builder must load its images into the engine.",
        )
    })
}
