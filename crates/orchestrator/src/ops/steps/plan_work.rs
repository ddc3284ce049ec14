//! The part of a plan that says where an isolated session's work goes.

use strawpot_git::{Repository, remote};

use crate::history::base::{self, Base};
use crate::landing::choice;
use crate::model::{Error, MergeStrategy, Notice, Result, StartOptions, name};
use crate::project::Project;
use crate::store::Record;

/// Fills in the record's base, target, branch, cone and merge strategy. Returns what the user should know of those.
pub(super) fn settle(
    project: &Project,
    record: &mut Record,
    base: &Base,
    options: &StartOptions,
) -> Result<Vec<Notice>> {
    let repository = project.git()?;
    record.target = match (&options.into, &record.parent) {
        (Some(_), Some(parent)) if parent.has_user_work => {
            return Err(Error::WouldCommitUserWork(MergeStrategy::Merge));
        }
        (Some(into), _) => Some(base::existing_branch(repository, into)?),
        (None, Some(parent)) => Some(parent.branch.clone()),
        (None, None) => base.target.clone(),
    };
    record.origin.branch = project.current_branch()?;
    record.start.base = Some(base.commit);
    record.start.base_name = Some(base.name.clone());

    let template = &record.config.session.branch_template;
    record.environment.branch =
        Some(name::branch(template, &record.id, &base.name, options.agent.role.as_deref())?);
    record.environment.commit = Some(base.commit);
    record.environment.sparse = record.config.worktree.sparse_paths.clone();
    base::check_cone(project, &record.environment.sparse, base.commit)?;

    if options.pull_request.is_some() {
        record.config.session.merge_strategy = options.merge_strategy.unwrap_or(MergeStrategy::Pr);
    }
    let notices = adjust_merge_strategy(repository, record, base, options)?;
    if let Some(into) = &options.into
        && record.config.session.merge_strategy == MergeStrategy::Local
        && record.target != record.origin.branch
    {
        return Err(Error::LocalElsewhere(into.clone()));
    }
    Ok(notices)
}

/// Whether the session's work becomes a pull request as soon as its agent has succeeded.
pub(super) fn is_to_be_pushed(project: &Project, record: &Record) -> bool {
    let is_pr =
        |repository| choice::resolve_auto(repository, record, choice::own(record)) == MergeStrategy::Pr;
    record.is_isolated()
        && !record.read_only
        && record.target.is_some()
        && project.repository().is_some_and(is_pr)
}

/// A configured strategy that cannot work here gives way to one that can. One that was asked for outright may be refused.
fn adjust_merge_strategy(
    repository: &Repository,
    record: &mut Record,
    base: &Base,
    options: &StartOptions,
) -> Result<Vec<Notice>> {
    use MergeStrategy::{Ask, Auto, Local, Merge, Pr};

    let has_remote = remote::default(repository).is_some();
    let strategy = &mut record.config.session.merge_strategy;
    let configured = *strategy;
    let mut notices = Vec::new();
    if record.parent.is_some() && options.into.is_none() && matches!(configured, Pr | Auto) {
        *strategy = Merge;
        notices.extend(options.merge_strategy.map(Notice::ChildMerges));
    }
    if record.read_only {
        notices.push(Notice::NeverLands);
    } else if base.is_dirty && (configured.commits() || configured == Auto) {
        if options.merge_strategy.is_some_and(MergeStrategy::commits) {
            return Err(Error::WouldCommitUserWork(configured));
        }
        *strategy = Local;
        notices.push(Notice::BecomesLocal(configured));
    } else if record.target.is_none() {
        let needs_no_branch = configured == Local
            || (configured == Ask && base.is_dirty)
            || (configured == Auto && !has_remote);
        notices.extend((!needs_no_branch).then_some(Notice::NoTarget));
    } else if *strategy == Pr && !has_remote {
        return Err(Error::NoRemote);
    }
    Ok(notices)
}
