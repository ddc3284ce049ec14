//! The part of a plan that holds a session to its bounds when an agent has asked for it, and not the user.

use crate::config::{Catalog, Config, ConfigSources, frozen};
use crate::model::{Error, MergeStrategy, NetworkAccess, Notice, Result, StartOptions};
use crate::store::Record;

/// The config that the delegates of `lead` start from, and cannot loosen.
pub(super) fn config_for_delegates(sources: ConfigSources<'_>, lead: &Record) -> Result<Config> {
    let mut config = lead.config_with_secrets(sources)?;
    config.agent = frozen::agent_for_delegates(sources, lead.frozen_config());
    // What was only a default for the lead must not give way for a delegate.
    config.confine = lead.environment.confine.then_some(true).or(config.confine);
    Ok(config)
}

/// Makes `config` at least as strict as `floor`. Returns a notice if that has changed it.
pub(super) fn tighten(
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
        kept.extend((!config.narrow_cone_to(floor)).then_some("sparse_paths"));
        // Files must not change under a lead that has not asked for it.
        config.session.merge_strategy = MergeStrategy::Ask;
    }
    Ok((!kept.is_empty()).then_some(Notice::KeptStrict(kept)))
}
