//! Where sessions are in their landing queues, for those who only look.

use std::collections::{BTreeMap, BTreeSet};

use super::speculation;
use crate::model::QueueStage;
use crate::store::{Holder, Queues, Record};

/// As in [`Forecast`](crate::Forecast).
pub(crate) struct PlaceInLine {
    /// `None` for one that has been passed over.
    pub(crate) position: Option<usize>,
    pub(crate) stage: QueueStage,
    pub(crate) on_top_of: Vec<String>,
}

/// The place of everyone in the queues of the `records`' targets, by their keys.
pub(crate) fn find(queues: &Queues<'_>, records: &[Record]) -> BTreeMap<String, PlaceInLine> {
    let stage = |holder: &Holder| if holder.is_suspended { QueueStage::Suspended } else { holder.note.stage };
    let mut places = BTreeMap::new();
    for target in BTreeSet::from_iter(records.iter().filter_map(|record| record.target.as_deref())) {
        let (line, passed_over) = queues.landing_order(target).unwrap_or_default();
        for holder in passed_over {
            let place = PlaceInLine { position: None, stage: stage(&holder), on_top_of: Vec::new() };
            places.insert(holder.key().to_owned(), place);
        }
        for (position, holder) in line.iter().enumerate() {
            let on_top_of =
                speculation::built_on(&line[..=position]).into_iter().map(str::to_owned).collect();
            let place = PlaceInLine { position: Some(position), stage: stage(holder), on_top_of };
            places.insert(holder.key().to_owned(), place);
        }
    }
    places
}
