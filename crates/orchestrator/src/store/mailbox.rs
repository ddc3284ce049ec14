//! Messages on their way to a session's agent. Each is a file, which goes once the agent has it.
//!
//! Only the holder of the session's lock takes one out, so none is delivered twice. While that holder
//! also has the [`Reception`], it has promised to look again before it lets go of the session.

use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use strawpot_fs::{Context as _, FileLock, children, create_private_dir, sync, write_synced};

use super::format::Record;
use crate::model::{Error, Result, name, without_controls};

const LONGEST: usize = 100_000;
const MOST_PENDING: usize = 100;
const EXTENSION: &str = "txt";

#[derive(Clone)]
pub(crate) struct Mailbox {
    session_folder: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct Message {
    file: PathBuf,
    pub(crate) text: String,
}

/// A supervisor's promise to deliver what is posted. It ends when this is dropped, or the process dies.
pub(crate) struct Reception {
    _lock: FileLock,
}

impl Mailbox {
    pub(crate) fn of(record: &Record) -> Self {
        Self { session_folder: record.folder.clone() }
    }

    /// The message is on the disk when this returns. `room` is how many bytes its agent can be given as a task.
    pub(crate) fn post(&self, text: &str, room: usize) -> Result<Message> {
        let limit = room.min(LONGEST);
        let refuse = |why: String| Err(Error::BadMessage(why));
        if without_controls(text).trim().is_empty() {
            return refuse("it is empty".to_owned());
        } else if text.len() > limit {
            return refuse(format!("it has {} bytes, and the limit is {limit}", text.len()));
        } else if text.contains('\0') {
            return refuse("it has a NUL byte".to_owned());
        } else if self.count() >= MOST_PENDING {
            return refuse(format!("{MOST_PENDING} others are still waiting"));
        }
        create_private_dir(&self.folder())?;
        let name = format!("{}-{}.{EXTENSION}", Timestamp::now().as_nanosecond(), name::new_uid());
        let file = self.folder().join(name);
        write_synced(&file, text.as_bytes())?;
        sync(&self.session_folder)?;
        Ok(Message { file, text: text.to_owned() })
    }

    pub(crate) fn count(&self) -> usize {
        self.files().len()
    }

    pub(crate) fn oldest(&self) -> Option<Message> {
        let read = |file| Some(Message { text: std::fs::read_to_string(&file).ok()?, file });
        self.files().into_iter().find_map(read)
    }

    pub(super) fn open_reception(&self) -> Result<Reception> {
        Ok(Reception { _lock: FileLock::acquire(&self.reception_file())? })
    }

    /// Whether a supervisor will deliver all that has been posted so far.
    pub(crate) fn has_reception(&self) -> bool {
        // Shared, so that two who ask do not take each other for the supervisor.
        let is_locked = |file: File| file.try_lock_shared().map(|()| file.unlock()).is_err();
        File::open(self.reception_file()).is_ok_and(is_locked)
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files = children(&self.folder()).unwrap_or_default();
        files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION));
        files
    }

    fn folder(&self) -> PathBuf {
        self.session_folder.join("messages")
    }

    fn reception_file(&self) -> PathBuf {
        self.session_folder.join("reception")
    }
}

impl Message {
    pub(crate) fn is_pending(&self) -> bool {
        self.file.exists()
    }

    /// Puts `text` in its place: as much of it as the agent has not read.
    pub(crate) fn put_back(&self, text: &str) -> Result<()> {
        Ok(write_synced(&self.file, text.as_bytes())?)
    }

    /// Takes it out of the mailbox: it has been delivered, or its sender withdraws it.
    pub(crate) fn remove(&self) -> Result<()> {
        std::fs::remove_file(&self.file).doing("remove", &self.file)?;
        Ok(sync(self.file.parent().unwrap_or(Path::new("/")))?)
    }
}
