//! Downloading an image.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bollard::errors::Error as ApiError;
use bollard::query_parameters::CreateImageOptions;
use futures_util::TryStreamExt;
use strawpot_orchestrator::{Project, StrategyResult, blocking, read_json_settings};

use crate::engine::{DOCKER, Engine, config_folder, refusal, run_client};
use crate::error::unavailable;

const REPORT_EVERY: Duration = Duration::from_millis(200);

pub(super) async fn pull(engine: &Engine, project: &Project, name: &str) -> StrategyResult<()> {
    let label = format!("Pulling {name}");
    project.progress(label.clone()).await;
    let Err(error) = pull_anonymously(engine, project, name, &label).await else { return Ok(()) };
    let mut why = refusal(&error).ok_or_else(|| engine.failed("pull the image", &error))?;
    // Only the `docker` command knows every way of keeping a login.
    if blocking(|| Ok(has_logins())).await? {
        match run_client(engine.endpoint(), project, &label, DOCKER, &["pull".into(), name.into()]).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(output)) => why = output.lines().last().unwrap_or(&why).to_owned(),
            Err(_) => {}
        }
    }
    Err(unavailable(
        format!("The engine has no image {name}, and cannot pull it: {}", why.trim()),
        "Check the name. For a private image, run `docker login` first.",
    ))
}

async fn pull_anonymously(
    engine: &Engine,
    project: &Project,
    name: &str,
    label: &str,
) -> Result<(), ApiError> {
    let options = CreateImageOptions { from_image: Some(name.to_owned()), ..Default::default() };
    let mut events = std::pin::pin!(engine.patient().create_image(Some(options), None, None));
    let (mut layers, mut reported) = (BTreeMap::new(), Instant::now());
    while let Some(event) = events.try_next().await? {
        let (Some(layer), Some(status)) = (event.id, event.status) else { continue };
        let sizes = event.progress_detail.and_then(|detail| detail.current.zip(detail.total));
        match sizes {
            Some(sizes) if status == "Downloading" => drop(layers.insert(layer, sizes)),
            _ => drop(layers.entry(layer).and_modify(|(done, total)| *done = *total)),
        }
        if reported.elapsed() > REPORT_EVERY && !layers.is_empty() {
            let (done, total) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
            let unpacking = if done < total { "" } else { ", unpacking" };
            project.progress(format!("{label}: {} of {} MiB{unpacking}", done >> 20, total >> 20)).await;
            reported = Instant::now();
        }
    }
    Ok(())
}

fn has_logins() -> bool {
    let config = config_folder().and_then(|folder| read_json_settings(&folder.join("config.json")).ok()?);
    config.is_some_and(|config| {
        ["auths", "credsStore", "credHelpers"].iter().any(|key| config.get(key).is_some())
    })
}
