//! An index of the records, so that finished sessions cost a listing next to nothing.
//!
//! It is only a cache, and no writer of a record has to know of it. A record is saved by a rename in its folder,
//! under a lock whose file comes and goes. So a folder's ctime shows whether its record has changed, and that
//! of the folder of locks shows whether any has.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use strawpot_fs::{FileLock, changed_at, in_parallel, lstat};

use super::format::Record;
use super::records::names_in;
use crate::model::{Result, State};
use crate::project::Home;

/// A second change within this time may leave a ctime as it is.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// So many folders are looked at by one thread in one go.
const BATCH: usize = 200;

/// When a folder last changed. `None` if that was too recently to rely on.
type Stamp = Option<u64>;

/// The first line of the index, which answers the usual questions.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Head {
    /// Of the folders of records and of locks.
    stamps: [Stamp; 2],
    /// The keys of the sessions that may be unfinished, unseen or under review, and of unreadable records.
    pub(super) current: Vec<String>,
    /// How many lines follow, by which an index that a power cut has shortened shows.
    count: usize,
    /// The key of the newest session.
    pub(super) latest: Option<String>,
}

/// Each further line: enough of a record to tell whether it is the one that is looked for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    stamp: Stamp,
    is_current: bool,
    pub(crate) key: String,
    pub(crate) uid: String,
    pub(crate) name: Option<String>,
    pub(crate) state: State,
    /// The name of its group.
    pub(crate) group: Option<String>,
    /// In nanoseconds since 1970, like the next.
    created_at: i128,
    pub(crate) landed_at: Option<i128>,
    is_review: bool,
}

impl Summary {
    fn of(record: Record, stamp: Stamp) -> Self {
        Self {
            stamp,
            is_current: !record.status.is_closed()
                || record.unseen_file().exists()
                || record.has_pull_request(),
            state: record.state(),
            group: record.group.map(|group| group.name),
            created_at: record.created_at.as_nanosecond(),
            landed_at: record.landings.last().map(|landing| landing.at.as_nanosecond()),
            is_review: record.review_of.is_some(),
            key: record.key,
            uid: record.uid,
            name: record.name,
        }
    }
}

/// Reads the index of one project, and brings it up to date where it has to.
pub(super) struct Index<'a> {
    pub(super) home: &'a Home,
    pub(super) load: &'a (dyn Fn(&str) -> Option<Record> + Sync),
}

impl Index<'_> {
    pub(super) fn head(&self) -> Result<Head> {
        match self.open() {
            (Some(head), _) => Ok(head),
            (None, lines) => Ok(self.refresh(&summaries_in(lines))?.0),
        }
    }

    /// Oldest first. A record that cannot be read has none.
    pub(super) fn summaries(&self) -> Result<Vec<Summary>> {
        let (head, lines) = self.open();
        let mut summaries = summaries_in(lines);
        let Some(head) = head.filter(|head| head.count == summaries.len()) else {
            return Ok(self.refresh(&summaries)?.1);
        };
        summaries.retain(|summary| head.current.binary_search(&summary.key).is_err());
        summaries.extend(head.current.iter().filter_map(|key| Some(Summary::of((self.load)(key)?, None))));
        summaries.sort_by_key(|summary| summary.created_at);
        Ok(summaries)
    }

    fn file(&self) -> PathBuf {
        self.home.project().join("index.jsonl")
    }

    fn stamps(&self) -> [Stamp; 2] {
        [self.home.sessions(), self.home.locks()].map(|folder| stamp_of(&folder))
    }

    /// The head, if nothing has changed since it was written, and the lines after it.
    fn open(&self) -> (Option<Head>, Option<Lines<BufReader<File>>>) {
        let mut lines = File::open(self.file()).ok().map(|file| BufReader::new(file).lines());
        let head = lines.as_mut().and_then(|lines| serde_json::from_str::<Head>(&lines.next()?.ok()?).ok());
        (head.filter(|head| !head.stamps.contains(&None) && head.stamps == self.stamps()), lines)
    }

    /// Reads only the records that have changed since they were `known`.
    fn refresh(&self, known: &[Summary]) -> Result<(Head, Vec<Summary>)> {
        let known: HashMap<_, _> = known.iter().map(|summary| (&summary.key, summary)).collect();
        // First, so that whatever changes from here on outdates the result.
        let stamps = self.stamps();
        let locked = BTreeSet::from_iter(names_in(&self.home.locks())?);
        let (folder, keys) = (self.home.sessions(), names_in(&self.home.sessions())?);
        let summarise = |key: &String| {
            let stamp = stamp_of(&folder.join(key));
            let unchanged =
                known.get(key).copied().filter(|summary| stamp.is_some() && summary.stamp == stamp);
            unchanged.cloned().or_else(|| Some(Summary::of((self.load)(key)?, stamp)))
        };
        let batches = Vec::from_iter(keys.chunks(BATCH));
        let found = in_parallel(&batches, |batch| Vec::from_iter(batch.iter().map(summarise)));
        let found: Vec<_> = found.into_iter().flatten().collect();

        // The holder of a lock can go on to change its record, or write its first, and touch neither folder.
        let unsettled = keys.iter().zip(&found).filter(|(_, it)| it.as_ref().is_none_or(|it| it.is_current));
        let current = BTreeSet::from_iter(unsettled.map(|(key, _)| key.clone()).chain(locked));
        let mut summaries: Vec<_> = found.into_iter().flatten().collect();
        summaries.sort_by_key(|summary| summary.created_at);
        let latest = summaries.iter().rfind(|summary| !summary.is_review).map(|summary| summary.key.clone());
        let head = Head { stamps, current: Vec::from_iter(current), count: summaries.len(), latest };
        if !keys.is_empty() {
            // A confined caller cannot write, and only loses time by that.
            let _ = self.write(&head, &summaries);
        }
        Ok((head, summaries))
    }

    fn write(&self, head: &Head, summaries: &[Summary]) -> std::io::Result<()> {
        let Ok(Some(_alone)) = FileLock::try_acquire(&self.file().with_extension("writer")) else {
            return Ok(());
        };
        let mut text = serde_json::to_vec(head)?;
        for summary in summaries {
            text.push(b'\n');
            serde_json::to_writer(&mut text, summary)?;
        }
        let draft = self.file().with_extension("new");
        std::fs::write(&draft, text).and_then(|()| std::fs::rename(&draft, self.file()))
    }
}

fn summaries_in(lines: Option<Lines<BufReader<File>>>) -> Vec<Summary> {
    let lines = lines.into_iter().flatten().map_while(std::io::Result::ok);
    lines.filter_map(|line| serde_json::from_str(&line).ok()).collect()
}

fn stamp_of(folder: &Path) -> Stamp {
    let changed = changed_at(&lstat(folder).ok()??);
    let since_1970 = changed.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    changed.elapsed().is_ok_and(|age| age > CLOCK_TICK).then_some(since_1970.as_nanos() as u64)
}
