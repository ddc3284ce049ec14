//! `gc`: the containers, volumes and images that this store's owner made, and no session needs.

use std::collections::{BTreeSet, HashMap};

use bollard::errors::Error as ApiError;
use bollard::query_parameters::{
    ListContainersOptions, ListImagesOptions, ListVolumesOptions, RemoveImageOptions,
};
use strawpot_fs::read_json;
use strawpot_orchestrator::{Collected, Freed, Spared, StrategyResult, Sweep, blocking};
use strawpot_remote::owner::{ENVIRONMENT_LABEL, OWNER_LABEL};

use crate::container::blueprint::{BLUEPRINT_FILE, Blueprint};
use crate::container::{remove_container, remove_volume};
use crate::engine::{Engine, Engines, QUICK_ANSWER_LIMIT};
use crate::image::repository_for;
use crate::network::relay_files;
use crate::store::Store;

const ORPHANED: &str = "no session has it";

enum Kind {
    Container,
    Volume,
}

struct Made {
    kind: Kind,
    name: String,
    environment: String,
}

/// An environment's folder in the store.
struct Known {
    name: String,
    blueprint: Option<Blueprint>,
    has_files: bool,
}

pub(crate) async fn collect(engines: &Engines, sweep: &Sweep) -> StrategyResult<Collected> {
    let (store, mut report) = (Store::at(&sweep.store), Collected::default());
    let reading = store.clone();
    let (owner, endpoints, known) =
        blocking(move || Ok((reading.owner()?, reading.engines()?, known_in(&reading)?))).await?;
    let Some(owner) = owner else { return Ok(report) };
    let mut listed = Vec::new();
    for endpoint in &endpoints {
        let engine = engines.at(endpoint)?;
        // An engine that is off has nothing to free today.
        listed.extend(list(&engine, &owner).await.ok().map(|made| (engine, made)));
    }
    // After the listings: whatever they hold had a record before it was made.
    let sessions = sweep.environments().await?;
    let unrecorded: Vec<_> = known.iter().filter(|known| !sessions.contains(&known.name)).collect();
    let mut seen = BTreeSet::new();
    for (engine, made) in &listed {
        for Made { kind, name, environment } in
            made.iter().filter(|made| !sessions.contains(&made.environment))
        {
            let what = if matches!(kind, Kind::Container) { "container" } else { "volume" };
            // Two addresses may lead to one engine.
            if !seen.insert((what, name)) {
                continue;
            }
            if unrecorded.iter().any(|known| known.name == *environment && known.has_files) {
                report
                    .kept
                    .push(Spared::new(name, format!("this {what} has lost its record, and may hold work")));
                continue;
            }
            let removed = match kind {
                _ if sweep.dry_run => Ok(()),
                Kind::Container => remove_container(engine, name).await,
                Kind::Volume => remove_volume(engine, name).await,
            };
            match removed {
                Ok(()) => report.freed.push(Freed::new(name, what, 0, ORPHANED)),
                Err(error) => report.kept.push(Spared::new(name, error.to_string())),
            }
        }
        let used =
            known.iter().filter_map(|known| Some(known.blueprint.as_ref()?.image.name.as_str())).collect();
        for freed in collect_images(engine, &owner, &used, sweep.dry_run).await.unwrap_or_default() {
            if !report.freed.iter().any(|earlier| earlier.id == freed.id) {
                report.freed.push(freed);
            }
        }
    }
    for known in unrecorded.into_iter().filter(|known| !known.has_files && !sweep.dry_run) {
        let (store, name) = (store.clone(), known.name.clone());
        blocking(move || store.forget(&name)).await?;
    }
    let dry_run = sweep.dry_run;
    let size = blocking(move || relay_files::free(&store, dry_run)).await?;
    report.freed.extend(size.map(|size| Freed::new("relay", "files", size, "no container runs it")));
    Ok(report)
}

fn known_in(store: &Store) -> StrategyResult<Vec<Known>> {
    let folders = strawpot_fs::children(&store.environments())?;
    let known = folders.iter().filter_map(|folder| {
        let blueprint = read_json::<Blueprint>(&folder.join(BLUEPRINT_FILE));
        let has_files = blueprint.as_ref().map_or(true, |found| {
            found.as_ref().is_some_and(|found| found.in_use && found.workspace.exists())
        });
        Some(Known {
            name: folder.file_name()?.to_str()?.to_owned(),
            blueprint: blueprint.ok().flatten(),
            has_files,
        })
    });
    Ok(known.collect())
}

fn filter(key: &str, value: String) -> Option<HashMap<String, Vec<String>>> {
    Some([(key.to_owned(), vec![value])].into())
}

/// Containers come first, since a volume cannot go while one has it.
async fn list(engine: &Engine, owner: &str) -> Result<Vec<Made>, ApiError> {
    let api = engine.api.clone().with_timeout(QUICK_ANSWER_LIMIT);
    let filters = filter("label", format!("{OWNER_LABEL}={owner}"));
    let options = ListContainersOptions { all: true, filters: filters.clone(), ..Default::default() };
    let containers = api.list_containers(Some(options)).await?.into_iter().filter_map(|container| {
        Some((Kind::Container, container.names?.pop()?.trim_start_matches('/').to_owned(), container.labels?))
    });
    let volumes = api.list_volumes(Some(ListVolumesOptions { filters })).await?.volumes.unwrap_or_default();
    let all = containers.chain(volumes.into_iter().map(|volume| (Kind::Volume, volume.name, volume.labels)));
    let ours = all.filter_map(|(kind, name, mut labels)| {
        let environment = labels.remove(ENVIRONMENT_LABEL)?;
        // A container of an image that was committed from ours has our labels, but not our name.
        let is_ours =
            labels.get(OWNER_LABEL).is_some_and(|label| label == owner) && name.contains(&environment);
        is_ours.then_some(Made { kind, name, environment })
    });
    Ok(ours.collect())
}

/// Of the images built for this project, the newest stays, and those that a session has.
async fn collect_images(
    engine: &Engine,
    owner: &str,
    used: &BTreeSet<&str>,
    dry_run: bool,
) -> Result<Vec<Freed>, ApiError> {
    let repository = repository_for(owner);
    let options =
        ListImagesOptions { filters: filter("reference", repository.clone()), ..Default::default() };
    let images = engine.api.list_images(Some(options)).await?;
    let newest = images.iter().map(|image| image.created).max();
    let mut freed = Vec::new();
    for image in images.iter().filter(|image| Some(image.created) != newest) {
        for tag in
            image.repo_tags.iter().filter(|tag| tag.starts_with(&repository) && !used.contains(tag.as_str()))
        {
            if dry_run || engine.api.remove_image(tag, None::<RemoveImageOptions>, None).await.is_ok() {
                // Its size is mostly that of layers which stay.
                freed.push(Freed::new(tag, "image", 0, "a newer one has been built"));
            }
        }
    }
    Ok(freed)
}
