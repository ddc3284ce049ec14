//! Which merge strategy lands a session's work, where its setting does not say so outright.

use strawpot_git::{Repository, remote};

use crate::model::MergeStrategy;
use crate::store::Record;

/// The session's own way. Work that has been offered for review never goes round that by default.
pub(crate) fn own(record: &Record) -> MergeStrategy {
    if record.landings.go_by_pull_request() {
        MergeStrategy::Pr
    } else {
        record.config.session.merge_strategy
    }
}

/// What "merge it" means when no strategy says.
pub(crate) fn usual(record: &Record) -> MergeStrategy {
    if record.landings.go_by_pull_request() {
        MergeStrategy::Pr
    } else if record.has_dirty_base() || record.landings.uncommitted_part().is_some() {
        MergeStrategy::Local
    } else {
        MergeStrategy::Merge
    }
}

/// What the command `merge` does unless it is told otherwise.
pub(crate) fn for_merge(record: &Record) -> MergeStrategy {
    match own(record) {
        MergeStrategy::Ask | MergeStrategy::Branch | MergeStrategy::Discard => usual(record),
        _ if record.landings.uncommitted_part().is_some() => usual(record),
        own => own,
    }
}

/// The same, with `auto` resolved.
pub(crate) fn expected(repository: &Repository, record: &Record) -> MergeStrategy {
    resolve_auto(repository, record, for_merge(record))
}

/// `auto` opens a pull request where it can, and otherwise lands uncommitted. Any other stays as it is.
pub(crate) fn resolve_auto(
    repository: &Repository,
    record: &Record,
    strategy: MergeStrategy,
) -> MergeStrategy {
    let may_be_pushed = record.parent.is_none() && !record.has_dirty_base();
    match strategy {
        MergeStrategy::Auto if may_be_pushed && remote::default(repository).is_some() => MergeStrategy::Pr,
        MergeStrategy::Auto => MergeStrategy::Local,
        other => other,
    }
}

/// Whether `strategy` has somewhere to land. `local` needs only the checkout, and so no branch.
pub(crate) fn has_destination(record: &Record, strategy: MergeStrategy) -> bool {
    let strategy = if strategy == MergeStrategy::Ask { usual(record) } else { strategy };
    record.target.is_some() || strategy == MergeStrategy::Local
}
