//! Finding and reading records. Writing one takes a [`LockedSession`](super::LockedSession).

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use derive_new::new;
use strawpot_fs::{children, read_if_exists, write_synced};

use super::bell::Bell;
use super::format::{RECORD_FILE, Record};
use super::index::{Head, Index, Summary};
use super::short_names;
use super::waiter::Waiter;
use crate::model::{Error, Reporter, Result, name, nearest, to_json};
use crate::project::Home;

const FIRST_SAVE_PATIENCE: Duration = Duration::from_secs(2);

/// The names of what `folder` holds.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let paths = children(folder)?;
    Ok(paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
}

/// Reads one project's records.
#[derive(Clone, new)]
pub(crate) struct Store {
    home: Home,
    waiter: Waiter,
    reporter: Reporter,
}

impl Store {
    /// If `directory` is in a walled-off session: the checkout that the session was started from.
    /// git cannot tell, and must not be run there, under config that an agent can write.
    pub(crate) fn origin_of_walled_off(home_root: &Path, directory: &Path) -> Option<PathBuf> {
        let mut names = directory.strip_prefix(home_root.join("worktrees")).ok()?.iter();
        let home = Home::new(home_root.to_owned(), names.next()?.to_str()?);
        let path = home.sessions().join(home.owner_of(names.next()?.to_str()?)).join(RECORD_FILE);
        let record = Record::parse(&path, &std::fs::read(&path).ok()?).ok()?;
        record.is_walled_off.then_some(record.origin.checkout)
    }

    /// The store of another project in the same home.
    pub(crate) fn of_project(&self, home: Home) -> Self {
        Self { home, ..self.clone() }
    }

    /// The names of the records' folders, sorted.
    pub(crate) fn keys(&self) -> Result<Vec<String>> {
        names_in(&self.home.sessions())
    }

    pub(crate) fn load(&self, key: &str) -> Result<Option<Record>> {
        let folder = self.home.sessions().join(key);
        let path = folder.join(RECORD_FILE);
        let Some(text) = read_if_exists(&path).map_err(Error::Home)? else { return Ok(None) };
        let mut record = Record::parse(&path, &text)?;
        record.key = key.to_owned();
        record.folder = folder;

        // These names become parts of paths that are deleted.
        let is_plain =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let mut has_plain_names = is_plain(&record.uid);
        for environment in std::iter::once(&mut record.environment).chain(&mut record.verify_environment) {
            has_plain_names &= is_plain(&environment.name);
            environment.place_in(&self.home, &record.config.isolation);
        }
        if !has_plain_names {
            return Err(Error::DamagedRecord { path, cause: "its uid is not valid".to_owned() });
        }
        Ok(Some(record))
    }

    /// The session with this `uid`, which is filed under `id` unless it has been archived.
    pub(crate) fn reload(&self, id: &str, uid: &str) -> Result<Record> {
        if let Some(record) = self.load(id)?.filter(|record| record.uid == uid) {
            return Ok(record);
        }
        self.load(&format!("{id}@{uid}"))?
            .ok_or_else(|| Error::UnknownSession { name: id.to_owned(), nearest: None })
    }

    /// Every record that can be read, oldest first. The others are reported and passed over.
    pub(crate) fn all(&self) -> Result<Vec<Record>> {
        Ok(self.load_each(&self.keys()?))
    }

    /// As [`Self::all`], but it may leave out those that have ended, been seen and have no pull request.
    pub(crate) fn current(&self) -> Result<Vec<Record>> {
        Ok(self.load_each(&self.current_keys()?))
    }

    pub(crate) fn current_keys(&self) -> Result<Vec<String>> {
        Ok(self.with_index(|index| index.head())?.current)
    }

    /// A few facts of every session, oldest first. It reads only the records that have changed.
    pub(crate) fn summaries(&self) -> Result<Vec<Summary>> {
        self.with_index(|index| index.summaries())
    }

    /// The records whose summaries are `wanted`, oldest first.
    pub(crate) fn select(&self, wanted: impl Fn(&Summary) -> bool) -> Result<Vec<Record>> {
        let keys = self.summaries()?.into_iter().filter(wanted).map(|summary| summary.key);
        Ok(self.load_each(&Vec::from_iter(keys)))
    }

    /// The records of the unfinished sessions, and of the finished ones if they are asked for.
    pub(crate) fn list(&self, with_finished: bool) -> Result<Vec<Record>> {
        if with_finished {
            return self.all();
        }
        Ok(self.current()?.into_iter().filter(|record| !record.status.is_finished()).collect())
    }

    fn load_each(&self, keys: &[String]) -> Vec<Record> {
        let readable = |key: &String| {
            self.reporter.tolerate(format_args!("read session {key}"), self.load(key)).flatten()
        };
        let mut records: Vec<_> = keys.iter().filter_map(readable).collect();
        records.sort_by_key(|record| record.created_at);
        records
    }

    fn with_index<T>(&self, ask: impl FnOnce(Index<'_>) -> T) -> T {
        ask(Index { home: &self.home, load: &|key| self.load(key).ok()? })
    }

    /// The newest session, not counting the copies that reviewers work in.
    fn latest(&self) -> Result<Option<Record>> {
        let Head { current, latest, .. } = self.with_index(|index| index.head())?;
        // One whose first record came after the index is among the current.
        let records = latest.iter().chain(&current).filter_map(|key| self.load(key).ok()?);
        Ok(records.filter(|record| record.review_of.is_none()).max_by_key(|record| record.created_at))
    }

    /// The session that an id, a short name, a unique prefix of an id, a uid or `latest` names.
    pub(crate) fn find(&self, name: &str) -> Result<Record> {
        if name::check_id(name).is_ok() {
            for id in std::iter::once(name.to_owned()).chain(short_names::id_of(&self.home, name)) {
                if let Some(record) = self.load_once_saved(&id)? {
                    return Ok(record);
                }
            }
        }
        if name == "latest" {
            return self
                .latest()?
                .ok_or_else(|| Error::UnknownSession { name: name.to_owned(), nearest: None });
        }
        let mut ids = self.keys()?;
        ids.retain(|key| !key.contains('@'));
        let unknown = || {
            let names = names_in(&self.home.names()).unwrap_or_default();
            let known = || ids.iter().chain(&names).map(String::as_str);
            // People remember one word of a name that was made from a task.
            let by_word = known().find(|known| known.split('-').any(|word| word == name)).map(str::to_owned);
            let nearest = by_word.or_else(|| nearest(name, known()));
            Error::UnknownSession { name: name.to_owned(), nearest }
        };
        let mut matches: Vec<_> =
            ids.iter().filter(|id| !name.is_empty() && id.starts_with(name)).cloned().collect();
        if matches.is_empty() {
            matches.extend(ids.iter().filter(|id| name::is_short_for(name, id)).cloned());
        }
        match matches.as_slice() {
            [] => self.select(|summary| summary.uid == name)?.pop().ok_or_else(unknown),
            [only] => self.load(only)?.ok_or_else(unknown),
            _ => Err(Error::AmbiguousSession { name: name.to_owned(), matches }),
        }
    }

    /// A new session has its name's lock for a moment before it has a record.
    fn load_once_saved(&self, id: &str) -> Result<Option<Record>> {
        let waited = self.waiter.until(&Bell::changes(&self.home, id), Some(FIRST_SAVE_PATIENCE), || {
            let is_locked = self.home.locks().join(id).exists();
            let record = self.load(id)?;
            Ok((record.is_some() || !is_locked).then_some(record))
        })?;
        Ok(waited.done().flatten())
    }

    /// The session whose environment holds `path`.
    pub(crate) fn session_at(&self, path: &Path) -> Result<Option<Record>> {
        let inside = path.strip_prefix(self.home.worktrees()).ok();
        let Some(key) = inside.and_then(|inside| inside.iter().next()?.to_str()) else { return Ok(None) };
        Ok(self.load(key)?.filter(|record| !record.status.environment_is_gone()))
    }

    /// The ids of the children of `parent` that have yet to land or be discarded.
    pub(crate) fn outstanding_children(&self, parent: &Record) -> Result<Vec<String>> {
        let is_outstanding = |child: Record| {
            let is_ours = child.parent.is_some_and(|theirs| theirs.uid == parent.uid);
            is_ours && !child.status.is_finished() && !child.read_only
        };
        let mut ids = names_in(&parent.children_folder())?;
        // A record that cannot be read may be of a child with work.
        ids.retain(|id| self.load(id).map_or(true, |child| child.is_some_and(is_outstanding)));
        Ok(ids)
    }

    /// The names of the environments that exist or are being made. It fails if a record cannot be read.
    pub(crate) fn environment_names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for key in self.keys()? {
            if let Some(record) = self.load(&key)? {
                names.extend((!record.status.environment_is_gone()).then_some(record.environment.name));
                names.extend(record.verify_environment.map(|environment| environment.name));
            }
        }
        Ok(names)
    }
}

/// Writes a record. Only for a caller who holds its lock, or has otherwise made sure to be alone.
pub(crate) fn write_record(record: &Record) -> Result<()> {
    Ok(write_synced(&record.folder.join(RECORD_FILE), &to_json(record)?)?)
}
