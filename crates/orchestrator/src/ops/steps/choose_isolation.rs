//! Settling how a session is isolated, before anything of it exists.

use std::ffi::OsString;

use crate::config::{AUTO, Catalog, Config};
use crate::host;
use crate::model::{Error, Notice, Protection, Result, StartOptions, StrategyError};
use crate::project::Home;
use crate::store::Record;
use crate::workspace::isolation::Isolation;

/// Checks that the host can provide the strategy and run `program`, resolving `auto` and `confine` on the way.
pub(super) fn choose(
    isolation: &Isolation<'_>,
    catalog: &Catalog,
    home: &Home,
    record: &mut Record,
    program: Option<&OsString>,
) -> Result<Vec<Notice>> {
    let asked = record.config.isolation.clone();
    let candidates = if asked == AUTO { &catalog.automatic[..] } else { &[asked.as_str()] };
    let mut notices = Vec::new();
    record.guard_environment();
    for (position, name) in candidates.iter().enumerate() {
        record.config.isolation = (*name).to_owned();
        record.environment.settings = record.config.strategy_table();
        record.environment.place_in(home, name);
        match (isolation.check(record, program), candidates.get(position + 1)) {
            (Ok(()), _) => break,
            (Err(Error::Strategy(StrategyError::Unavailable { problem, remedy })), Some(next)) => {
                notices.push(Notice::AutoPassedOver {
                    chosen: (*next).to_owned(),
                    passed_over: (*name).to_owned(),
                    cause: format!("{problem}. {remedy}"),
                });
            }
            (Err(error), _) => return Err(error),
        }
    }

    let protection = isolation.protection(record)?;
    let can_be_confined = matches!(protection, Protection::Files | Protection::Repository);
    if can_be_confined && record.environment.network.is_closed() {
        // Only a sandbox has a network of its own. The check above has tried one.
        record.environment.confine = true;
    } else if can_be_confined && record.config.confine.unwrap_or(isolation.confines_by_default(record)?) {
        match host::probe_confinement() {
            Ok(()) => record.environment.confine = true,
            // Only a default gives way. What the user has asked for is had, or is an error.
            Err(StrategyError::Unavailable { problem, remedy }) if record.config.confine.is_none() => {
                notices.push(Notice::NotConfined(format!("{problem}. {remedy}")));
            }
            Err(error) => return Err(error.into()),
        }
    }
    if !record.config.hide.is_empty() && !record.environment.confine && protection < Protection::Host {
        notices.push(Notice::HideUnused);
    }
    record.is_walled_off = record.environment.confine || protection > Protection::Files;
    Ok(notices)
}

/// Options that promise something only isolation can give are errors. Such settings are announced.
pub(super) fn check_without_isolation(options: &StartOptions, config: &Config) -> Result<Option<Notice>> {
    let asked_for = [
        ("--base", options.base.is_some()),
        ("--confine", options.confine),
        ("--into", options.into.is_some()),
        ("--pr", options.pull_request.is_some()),
        ("--sparse", !options.sparse.is_empty()),
        ("--verify", !options.verify.is_empty()),
    ];
    if let Some((option, _)) = asked_for.into_iter().find(|(_, is_given)| *is_given) {
        return Err(Error::NeedsIsolation { option, isolation: config.isolation.clone() });
    }
    let settings = [
        ("the merge strategy", options.merge_strategy.is_some()),
        ("confine", config.confine == Some(true)),
        ("delegate", config.role(options.agent.role.as_deref())?.is_some_and(|role| role.delegate)),
        ("setup", !config.session.setup.is_empty()),
        ("verify", !config.session.verify.is_empty()),
        ("teardown", !config.session.teardown.is_empty()),
        ("sparse_paths", !config.worktree.sparse_paths.is_empty()),
    ];
    let unused: Vec<_> = settings.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect();
    Ok((!unused.is_empty()).then_some(Notice::UnusedWithoutIsolation(unused)))
}
