//! The part of a plan that settles its config: from the files or from a parent, and within what an agent may ask for.

use crate::config::{Catalog, Config, ConfigSources, Layers, files, frozen};
use crate::model::{Error, MergeStrategy, NetworkAccess, Notice, Result, StartOptions};
use crate::project::Project;
use crate::store::Record;

/// A child gets its parent's frozen config, and never files that the parent's agent can edit.
pub(super) fn layers<'a>(
    project: &Project,
    sources: ConfigSources<'a>,
    options: &StartOptions,
    parent: Option<&Record>,
) -> Result<Layers<'a>> {
    let role = options.agent.role.as_deref();
    let layers = match parent {
        Some(lead) if options.lead.is_some() => {
            frozen::layers(sources, &lead.id, &for_delegates(sources, lead)?, role)?
        }
        Some(parent) => frozen::layers(sources, &parent.id, &parent.config_with_secrets(sources)?, role)?,
        None => files::read_at(sources, project.top(), project.subfolder())?
            .with_role(role, &project.reporter)?
            .with_variables()?,
    };
    layers.with_flags(options)
}

/// The config of the `chosen` layers, within the bounds of a `parent` or of an agent's request. A notice tells of those.
pub(super) fn resolve(
    project: &Project,
    sources: ConfigSources<'_>,
    chosen: &Layers<'_>,
    options: &StartOptions,
    parent: Option<&Record>,
) -> Result<(Config, Option<Notice>)> {
    let (mut config, mut notice) = (chosen.resolve()?, None);
    if options.asked_by_agent || options.lead.is_some() {
        let unchosen = StartOptions { lead: options.lead.clone(), ..StartOptions::default() };
        let floor = layers(project, sources, &unchosen, parent)?.resolve()?;
        notice = tighten(&mut config, &floor, options, sources.catalog())?;
    }
    match parent {
        Some(parent) => config.keep_within(&parent.config),
        None => config.read_worktreeinclude(project.top())?,
    }
    Ok((config, notice))
}

/// The config that the delegates of `lead` start from, and cannot loosen.
fn for_delegates(sources: ConfigSources<'_>, lead: &Record) -> Result<Config> {
    let mut config = lead.config_with_secrets(sources)?;
    config.agent = frozen::agent_for_delegates(sources, lead.frozen_config());
    // What was only a default for the lead must not give way for a delegate.
    config.confine = lead.environment.confine.then_some(true).or(config.confine);
    Ok(config)
}

/// Makes `config` at least as strict as `floor`. Returns a notice if that has changed it.
fn tighten(
    config: &mut Config,
    floor: &Config,
    options: &StartOptions,
    catalog: &Catalog,
) -> Result<Option<Notice>> {
    let is_other = |agent: &&String| Some(*agent) != floor.agent.as_ref();
    if let Some(agent) = options.agent.agent.as_ref().filter(is_other)
        && floor.network.access != NetworkAccess::Open
    {
        let why = "on a closed network, it would bring hosts and keys of its own";
        return Err(Error::NotAllowed(format!(
            "Only the user or a role can choose the agent `{agent}`: {why}"
        )));
    }
    let mut kept = config.tighten_to(floor, options.agent.role.as_deref(), catalog);
    if options.lead.is_some() {
        kept.extend(config.narrow_files_to(floor));
        // Files must not change under a lead that has not asked for it.
        config.session.merge_strategy = MergeStrategy::Ask;
    } else if matches!(floor.session.merge_strategy, MergeStrategy::Pr | MergeStrategy::Auto)
        && config.session.merge_strategy != floor.session.merge_strategy
    {
        // With any other, the agent could land the work past its review.
        config.session.merge_strategy = floor.session.merge_strategy;
        kept.push("merge_strategy");
    }
    Ok((!kept.is_empty()).then_some(Notice::KeptStrict(kept)))
}
