//! Keeping parts of the far side's HOME for the session's next environment.
//!
//! The archive is a pack, followed by the id of its tree. It is never unpacked on this machine.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use strawpot_fs::Context as _;
use strawpot_orchestrator::{StrategyError, blocking};

use crate::request::{Request, find};
use crate::{Fault, Remote};

const ID_LENGTH: usize = 40;

fn request() -> Request {
    Request::new(&[include_str!("scripts/depot.sh"), include_str!("scripts/home.sh")]).set("format", "sha1")
}

impl Remote {
    /// Writes the files at or below `paths` to `archive`. If there are none, an earlier archive stays.
    pub async fn save_home(&self, paths: &[PathBuf], archive: &Path) -> Result<(), Fault> {
        let (draft, archive) = (archive.with_added_extension("new"), archive.to_owned());
        let frames = request().set("tree", "").arguments(paths).download(&*self.link, &draft).await?;
        let Some(tree) = find(&frames, "tree").map(str::to_owned) else { return Ok(()) };
        if tree.len() != ID_LENGTH {
            return Err(StrategyError::other("The agent's conversation did not arrive whole").into());
        }
        let finish = move || {
            let file = File::options().append(true).open(&draft);
            file.and_then(|mut file| file.write_all(tree.as_bytes()).and(file.sync_data()))
                .doing("write", &draft)?;
            Ok(strawpot_fs::rename(&draft, &archive)?)
        };
        Ok(blocking(finish).await?)
    }

    /// Writes what [`Self::save_home`] has saved.
    pub async fn restore_home(&self, archive: &Path) -> Result<(), Fault> {
        let path = archive.to_owned();
        let read_end = move || {
            let read = |mut file: File| {
                let (length, mut tree) = (file.seek(SeekFrom::End(-(ID_LENGTH as i64)))?, String::new());
                file.read_to_string(&mut tree).map(|_| (length, tree))
            };
            Ok(File::open(&path).and_then(read).doing("read", &path)?)
        };
        let (length, tree) = blocking(read_end).await?;
        request().set("tree", tree).upload(archive, length).ask(&*self.link).await.map(drop)
    }
}
