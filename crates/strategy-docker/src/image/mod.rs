//! Choosing the session's image, and making sure that the engine has it.

mod bases;
mod build;
mod devcontainer;
mod inputs;
mod pull;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_orchestrator::{Project, StrategyResult};

pub(crate) use self::build::repository_for;
use crate::engine::{Engine, found};
use crate::settings::{ImageName, Settings, unusable};
use crate::store::Store;
use crate::unavailable;

/// Debian with git, curl and ssh: an official image, and a small one.
const DEFAULT_IMAGE: &str = "buildpack-deps:bookworm-scm";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) name: String,
    pub(crate) id: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Recipe {
    Named(ImageName),
    Build(Build),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Build {
    dockerfile: PathBuf,
    context: PathBuf,
    /// `NAME=value`.
    arguments: Vec<String>,
    target: Option<String>,
    offline: bool,
}

impl Recipe {
    /// Files are read from the user's checkout at `top`, never from a session. This blocks.
    pub(crate) fn choose(settings: &Settings, top: &Path, notices: &mut Vec<String>) -> StrategyResult<Self> {
        if let Some(name) = &settings.image {
            return Ok(Self::Named(name.clone()));
        }
        if let Some(dockerfile) = &settings.dockerfile {
            let context = settings.context.as_deref().unwrap_or(".");
            let (dockerfile, context) =
                (crate::plan::locate(top, dockerfile), crate::plan::locate(top, context));
            if !dockerfile.is_file() {
                return Err(unusable(format!(
                    "`dockerfile` names {}, which is no file",
                    dockerfile.display()
                )));
            }
            if !context.is_dir() {
                return Err(unusable(format!("`context` names {}, which is no folder", context.display())));
            }
            return Ok(Self::Build(Build { dockerfile, context, ..Build::default() }));
        }
        Ok(match devcontainer::read(top, settings.devcontainer.as_deref(), notices)? {
            // Nobody was asked to trust this build, so it gets no network that the session is denied.
            Some(Self::Build(build)) => Self::Build(Build { offline: settings.network.0 == "none", ..build }),
            Some(named) => named,
            None => {
                notices.push(format!(
                    "The container runs {DEFAULT_IMAGE}, which has git but no agent. Choose another with `docker.image` or `docker.dockerfile`."
                ));
                Self::Named(ImageName(DEFAULT_IMAGE.to_owned()))
            }
        })
    }

    /// Pulls or builds the image, unless the engine has it.
    pub(crate) async fn obtain(
        self,
        engine: &Engine,
        project: &Project,
        store: &Store,
    ) -> StrategyResult<Image> {
        let name = match &self {
            Self::Named(name) => {
                if let Some(image) = look_up(engine, &name.0).await? {
                    return Ok(image);
                }
                pull::pull(engine, project, &name.tagged()).await?;
                name.0.clone()
            }
            Self::Build(build) => build.unless_built(engine, project, store).await?,
        };
        look_up(engine, &name).await?.ok_or_else(|| {
            unavailable(
                format!("The image {name} did not arrive in the engine"),
                "If a download was cut off, try again. A buildx builder must load its images into the engine.",
            )
        })
    }
}

pub(crate) async fn look_up(engine: &Engine, name: &str) -> StrategyResult<Option<Image>> {
    let image = found(engine.api.inspect_image(name).await);
    let image = image.map_err(|error| engine.failed(&format!("look for the image {name}"), &error))?;
    Ok(image.and_then(|image| image.id).map(|id| Image { name: name.to_owned(), id }))
}
