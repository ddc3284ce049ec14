//! Adding a devcontainer's `features` to its image, with the `devcontainer` program.
//!
//! That program would obey all of a file that nobody was asked to trust, and show it the user's variables.
//! So it gets a file of our writing, which has the finished base image and the features alone.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};
use strawpot_fs::{Context as _, copy_file, walk};
use strawpot_orchestrator::{Project, StrategyResult, blocking};
use tempfile::TempDir;

use super::build::repository_for;
use super::lookup::{Image, look_up};
use super::recipe::Features;
use crate::digest::add_content;
use crate::engine::{Engine, run_client};
use crate::error::unavailable;
use crate::store::Store;

pub(super) const PROGRAM: &str = "devcontainer";

/// Builds `base` with the `features` unless the engine has that, and returns the image's name.
pub(super) async fn unless_built(
    features: &Features,
    base: Image,
    engine: &Engine,
    project: &Project,
    store: &Store,
) -> StrategyResult<String> {
    let (owned, store) = (features.clone(), store.clone());
    let (workspace, name) = blocking(move || {
        let (workspace, digest) = write_workspace(&owned, &base)?;
        Ok((workspace, format!("{}:{digest}", repository_for(&store.claim()?))))
    })
    .await?;
    if look_up(engine, &name).await?.is_some() {
        return Ok(name);
    }
    let arguments: [OsString; _] = [
        "build".into(),
        "--workspace-folder".into(),
        workspace.path().into(),
        "--config".into(),
        workspace.path().join(&features.file).into(),
        "--image-name".into(),
        name.clone().into(),
    ];
    let label = format!("Adding the features of {}", features.file.display());
    project.progress(label.clone()).await;
    let built = run_client(engine.endpoint(), project, &label, &[PROGRAM], &arguments).await;
    match built.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(()) => Ok(name),
        Err(output) => Err(unavailable(
            format!("`{PROGRAM}` cannot add the features of {}:\n{output}", features.file.display()),
            "Mend them, or name a ready image with `docker.image`.",
        )),
    }
}

/// A folder with all that the program may read, laid out as in the checkout; and a digest of that.
fn write_workspace(features: &Features, base: &Image) -> StrategyResult<(TempDir, String)> {
    let workspace = tempfile::tempdir().doing("create a folder in", &std::env::temp_dir())?;
    let place_for = |relative: &Path| -> strawpot_fs::Result<PathBuf> {
        let place = workspace.path().join(relative);
        place.parent().into_iter().try_for_each(std::fs::create_dir_all).doing("create", &place)?;
        Ok(place)
    };
    let mut keys = features.keys.clone();
    keys.insert("image".to_owned(), base.name.clone().into());
    let (file, text) = (place_for(&features.file)?, Value::Object(keys).to_string());
    let mut digest = Sha256::new_with_prefix(format!("{} {text}", base.id));
    for source in &features.local {
        walk(&features.top.join(source), |found, metadata| {
            // A link could lead out of the checkout.
            if let (true, Ok(relative)) = (metadata.is_file(), found.strip_prefix(&features.top)) {
                digest.update([relative.as_os_str().as_bytes(), b"\0"].concat());
                add_content(&mut digest, found).doing("read", found)?;
                copy_file(found, &place_for(relative)?)?;
            }
            Ok(true)
        })?;
    }
    // Last, in case a feature's folder has the original.
    std::fs::write(&file, text).doing("write", &file)?;
    Ok((workspace, hex::encode(&digest.finalize()[..12])))
}
