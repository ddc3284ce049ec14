//! Which sessions a lead has started.
//!
//! Its `delegates/` has an empty file for each, named `ID@UID`, so that one is still found once its id is used again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use strawpot_fs::{create_private_dir, write_synced};

use super::format::{Parent, Record};
use super::records::{Store, names_in};
use crate::model::Result;

impl Record {
    /// The session whose delegate this is.
    pub(crate) fn lead(&self) -> Option<&Parent> {
        self.parent.as_ref().filter(|parent| parent.is_lead)
    }

    pub(crate) fn is_delegate(&self) -> bool {
        self.lead().is_some()
    }

    /// Whether its agent has ever asked for a delegate.
    pub(crate) fn has_delegated(&self) -> bool {
        folder_of(self).exists()
    }
}

fn folder_of(lead: &Record) -> PathBuf {
    lead.folder.join("delegates")
}

/// From now on, the `lead` [has delegated](Record::has_delegated).
pub(crate) fn begin(lead: &Record) -> Result<()> {
    Ok(create_private_dir(&folder_of(lead))?)
}

pub(crate) fn register(lead: &Record, delegate: &Record) -> Result<()> {
    begin(lead)?;
    Ok(write_synced(&folder_of(lead).join(format!("{}@{}", delegate.id, delegate.uid)), b"")?)
}

/// The delegates of `lead` whose records can be read, finished or not, oldest first.
pub(crate) fn of(store: &Store, lead: &Record) -> Vec<Record> {
    let load = |name: &String| name.split_once('@').and_then(|(id, uid)| store.reload(id, uid).ok());
    let mut records: Vec<_> =
        names_in(&folder_of(lead)).unwrap_or_default().iter().filter_map(load).collect();
    records.sort_by_key(|record| record.created_at);
    records
}

/// Those, and theirs in turn. Each comes after its lead.
pub(crate) fn below(store: &Store, lead: &Record) -> Vec<Record> {
    let (mut all, mut next) = (of(store, lead), 0);
    let mut seen = BTreeSet::from([lead.uid.clone()]);
    while let Some(record) = all.get(next) {
        if seen.insert(record.uid.clone()) {
            all.extend(of(store, record));
        }
        next += 1;
    }
    all
}

/// The lead of `record`, unless it has none or that one's record is gone.
pub(crate) fn lead_of(store: &Store, record: &Record) -> Option<Record> {
    record.lead().and_then(|lead| store.reload(&lead.id, &lead.uid).ok())
}

/// Its lead, that one's lead, and so on.
pub(crate) fn above(store: &Store, record: &Record) -> Vec<Record> {
    let mut seen = BTreeSet::new();
    let leads = std::iter::successors(lead_of(store, record), |lead| lead_of(store, lead));
    leads.take_while(|lead| seen.insert(lead.uid.clone())).collect()
}
