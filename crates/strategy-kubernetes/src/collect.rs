//! `gc`: the pods, claims and network policies that this store's owner made, and no session needs.

use std::collections::BTreeSet;

use strawpot_fs::{children, remove_within};
use strawpot_orchestrator::{Collected, Freed, Spared, StrategyError, StrategyResult, Sweep, blocking};
use strawpot_remote::Fault;
use strawpot_remote::owner::{self, ENVIRONMENT_LABEL, OWNER_LABEL};

use crate::cluster::{Cluster, Clusters, Kind};
use crate::manifest::name_of;
use crate::pod::Mark;
use crate::store;

struct Made {
    cluster: Cluster,
    kind: Kind,
    environment: String,
}

pub(crate) async fn collect(clusters: &Clusters, sweep: &Sweep) -> StrategyResult<Collected> {
    let (folder, mut report) = (sweep.store.clone(), Collected::default());
    let read = move || {
        let known = children(&store::environments(&folder))?.into_iter().filter_map(|folder| {
            Some((folder.file_name()?.to_str()?.to_owned(), folder.join(Mark::Used.file_name()).exists()))
        });
        Ok((owner::read(&folder)?, store::addresses(&folder)?, Vec::from_iter(known)))
    };
    let (Some(owner), addresses, known) = blocking(read).await? else { return Ok(report) };

    let (mut listed, mut uids) = (Vec::new(), BTreeSet::new());
    for address in &addresses {
        match list(&clusters.at(address), &owner).await {
            // Two addresses may lead to one namespace.
            Ok(found) => listed
                .extend(found.into_iter().filter(|(uid, _)| uids.insert(uid.clone())).map(|(_, made)| made)),
            Err(fault) => {
                report.kept.push(Spared::new(address.to_string(), StrategyError::from(fault).to_string()))
            }
        }
    }
    // After the listings: whatever they hold had a record before it was made.
    let sessions = sweep.environments().await?;
    let mut is_still_needed = BTreeSet::new();
    for Made { cluster, kind, environment } in
        listed.iter().filter(|made| !sessions.contains(&made.environment))
    {
        let (name, what) = (name_of(environment), kind.noun());
        let outcome = match known.contains(&(environment.clone(), true)) {
            true => Err(format!("this {what} has lost its record, and may hold work")),
            false if sweep.dry_run => Ok(()),
            false => {
                cluster.delete(*kind, &name).await.map_err(|fault| StrategyError::from(fault).to_string())
            }
        };
        match outcome {
            Ok(()) => report.freed.push(Freed::new(name, what, 0, "no session has it")),
            Err(why) => {
                is_still_needed.insert(environment);
                report.kept.push(Spared::new(name, why));
            }
        }
    }

    let is_litter = |(name, was_used): &(String, bool)| {
        !sessions.contains(name) && !was_used && !is_still_needed.contains(name)
    };
    for (name, _) in known.iter().filter(|known| is_litter(known) && !sweep.dry_run) {
        let (folder, name) = (sweep.store.clone(), name.clone());
        blocking(move || Ok(remove_within(&folder, &store::environments(&folder).join(name))?)).await?;
    }
    Ok(report)
}

/// Each with its uid. Pods come first, since a claim cannot go while one has it.
async fn list(cluster: &Cluster, owner: &str) -> Result<Vec<(String, Made)>, Fault> {
    let mut found = Vec::new();
    for kind in Kind::ALL {
        let objects = match cluster.list(kind, Some((OWNER_LABEL, owner))).await {
            // Whoever may not list those has made none.
            Err(Fault::Failed(_)) if kind != Kind::Pod => continue,
            listed => listed?,
        };
        found.extend(objects.iter().map(|object| &object["metadata"]).filter_map(|metadata| {
            let environment = metadata["labels"][ENVIRONMENT_LABEL].as_str()?.to_owned();
            // A copy that someone has made has our labels, but not our name.
            let is_ours =
                metadata["name"] == name_of(&environment) && metadata["deletionTimestamp"].is_null();
            is_ours
                .then(|| (metadata["uid"].to_string(), Made { cluster: cluster.clone(), kind, environment }))
        }));
    }
    Ok(found)
}
