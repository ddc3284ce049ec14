//! Finding and reading records. Writing them takes a [`Held`](super::Held) session.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use strawpot_fs::{children, read_if_exists};

use super::{FORMAT, Record, Stage};
use crate::context::Context;
use crate::suggest::nearest;
use crate::{Error, Result};

pub(crate) const RECORD_FILE: &str = "session.json";
const FIRST_SAVE_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec_pretty(value).map_err(|error| Error::Internal(error.to_string()))
}

/// Parses a file that has a `format` field, and refuses one that is newer than `known`.
pub(crate) fn parse_versioned<T: DeserializeOwned>(path: &Path, text: &[u8], known: u64) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    let damaged =
        |error: serde_json::Error| Error::DamagedRecord { path: path.to_owned(), cause: error.to_string() };
    match serde_json::from_slice::<Versioned>(text).map_err(damaged)?.format {
        format if format > known => Err(Error::NewerFormat { path: path.to_owned(), format }),
        _ => serde_json::from_slice(text).map_err(damaged),
    }
}

/// The names of what `folder` holds.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let paths = children(folder)?;
    Ok(paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
}

/// If `directory` is in a session with a private repository: the checkout that it was started from.
/// git cannot tell, and must not be run there, under config that an agent can write.
pub(crate) fn origin_of_private(home: &Path, directory: &Path) -> Option<PathBuf> {
    let mut names = directory.strip_prefix(home.join("worktrees")).ok()?.iter();
    let (project, key) = (names.next()?, names.next()?.to_str()?.trim_end_matches(".verify"));
    let path = home.join("sessions").join(project).join(key).join(RECORD_FILE);
    let record: Record = parse_versioned(&path, &std::fs::read(&path).ok()?, FORMAT).ok()?;
    record.private.then_some(record.origin)
}

impl Context {
    pub(crate) fn folder_of(&self, record: &Record) -> PathBuf {
        self.home.sessions().join(&record.key)
    }

    pub(crate) fn load(&self, key: &str) -> Result<Option<Record>> {
        let path = self.home.sessions().join(key).join(RECORD_FILE);
        let Some(text) = read_if_exists(&path).map_err(Error::Home)? else { return Ok(None) };
        let mut record: Record = parse_versioned(&path, &text, FORMAT)?;
        // Both become parts of paths that are deleted.
        let is_plain =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let environments =
            || [Some(&record.environment), record.verify_environment.as_ref()].into_iter().flatten();
        if !is_plain(&record.uid) || !environments().all(|environment| is_plain(&environment.name)) {
            return Err(Error::DamagedRecord { path, cause: "its uid is not valid".to_owned() });
        }
        record.key = key.to_owned();
        for environment in
            [Some(&mut record.environment), record.verify_environment.as_mut()].into_iter().flatten()
        {
            self.home.place(environment, &record.config.isolation);
        }
        Ok(Some(record))
    }

    /// Every record that can be read, oldest first. The others are reported and passed over.
    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        let keys = names_in(&self.home.sessions())?;
        let readable =
            |key: &String| self.tolerate(|| format!("read session {key}"), self.load(key)).flatten();
        let mut records: Vec<_> = keys.iter().filter_map(readable).collect();
        records.sort_by_key(|record| record.created_at);
        Ok(records)
    }

    pub(crate) fn listed(&self, all: bool) -> Result<Vec<Record>> {
        Ok(self.records()?.into_iter().filter(|record| all || !record.state.is_finished()).collect())
    }

    /// A new session has its name's lock for a moment before it has a record.
    fn load_once_saved(&self, id: &str) -> Result<Option<Record>> {
        let deadline = Instant::now() + FIRST_SAVE_PATIENCE;
        loop {
            let record = self.load(id)?;
            if record.is_some() || Instant::now() > deadline {
                return Ok(record);
            }
            if !self.home.locks().join(id).exists() {
                return self.load(id);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// The session that an id, a unique prefix, a uid or `latest` names.
    pub(crate) fn find(&self, name: &str) -> Result<Record> {
        if super::name::check_id(name).is_ok()
            && let Some(record) = self.load_once_saved(name)?
        {
            return Ok(record);
        }
        let mut keys = names_in(&self.home.sessions())?;
        keys.retain(|key| !key.contains('@'));
        let unknown = || Error::UnknownSession {
            name: name.to_owned(),
            nearest: nearest(name, keys.iter().map(String::as_str)),
        };
        if name == "latest" {
            return self
                .records()?
                .into_iter()
                .rfind(|record| record.review_of.is_none())
                .ok_or_else(unknown);
        }
        let mut matches: Vec<_> =
            keys.iter().filter(|key| !name.is_empty() && key.starts_with(name)).cloned().collect();
        if matches.is_empty() {
            matches.extend(keys.iter().filter(|key| super::name::is_short_for(name, key)).cloned());
        }
        match matches.as_slice() {
            [] => self.records()?.into_iter().find(|record| record.uid == name).ok_or_else(unknown),
            [only] => self.load(only)?.ok_or_else(unknown),
            _ => Err(Error::AmbiguousSession { name: name.to_owned(), matches }),
        }
    }

    /// The session whose environment holds `path`.
    pub(crate) fn session_at(&self, path: &Path) -> Result<Option<Record>> {
        let key =
            path.strip_prefix(self.home.worktrees()).ok().and_then(|inside| inside.iter().next()?.to_str());
        Ok(key.map(|key| self.load(key)).transpose()?.flatten().filter(|record| record.stage != Stage::Gone))
    }

    /// The children of `record` that have yet to land or be discarded.
    pub(crate) fn outstanding_children(&self, record: &Record) -> Result<Vec<String>> {
        let mut ids = names_in(&self.folder_of(record).join("children"))?;
        ids.retain(|id| match self.load(id) {
            Ok(child) => child.is_some_and(|child| {
                child.parent.is_some_and(|parent| parent.uid == record.uid)
                    && !child.state.is_finished()
                    && !child.read_only
            }),
            Err(_) => true,
        });
        Ok(ids)
    }
}
