//! An agent's report file. It is in the container's HOME, and what is added to it is copied to this host.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use strawpot_fs::Context as _;
use strawpot_orchestrator::{StrategyResult, blocking};

use crate::container::Container;
use crate::container::archive::download;
use crate::engine::QUICK_ANSWER_LIMIT;
use crate::paths::HOME;
use crate::settings::Transfer;

/// What an agent reports past this is not read.
const LIMIT: u64 = 16 << 20;
/// With the `copy` transfer each look downloads the whole file, so looks are spaced out.
const BETWEEN_DOWNLOADS: Duration = Duration::from_millis(700);

pub(super) struct Report {
    on_host: PathBuf,
    /// Its name in the container's HOME.
    name: String,
    copied: u64,
    next_download: Instant,
}

impl Report {
    pub(super) fn new(on_host: PathBuf) -> Self {
        let name = format!(".strawpot-{}", on_host.file_name().unwrap_or_default().display());
        Self { on_host, name, copied: 0, next_download: Instant::now() }
    }

    /// The file as the agent sees it.
    pub(super) fn path(&self) -> String {
        format!("{HOME}/{}", self.name)
    }

    /// A failure only delays the news, until the next look.
    pub(super) async fn fetch(&mut self, container: &Container, is_last_look: bool) {
        let (on_host, copied) = (self.on_host.clone(), self.copied);
        let added = match container.transfer() {
            Transfer::Bind => {
                let file = container.home().join(&self.name);
                blocking(move || append(open_from(&file, copied).doing("read", &file)?, copied, &on_host))
                    .await
            }
            Transfer::Copy if is_last_look || Instant::now() >= self.next_download => {
                let path = self.path();
                let downloading = download(container, &path, move |archive| {
                    let mut archive = tar::Archive::new(archive);
                    let Some(Ok(mut file)) = archive.entries().ok().and_then(|mut all| all.next()) else {
                        return Ok(0);
                    };
                    io::copy(&mut (&mut file).take(copied), &mut io::sink()).doing("read", &on_host)?;
                    append(file, copied, &on_host)
                });
                let downloaded = tokio::time::timeout(QUICK_ANSWER_LIMIT, downloading).await;
                self.next_download = Instant::now() + BETWEEN_DOWNLOADS;
                downloaded.unwrap_or(Ok(None)).map(Option::unwrap_or_default)
            }
            Transfer::Copy => return,
        };
        self.copied += added.unwrap_or(0);
    }
}

/// The agent can put anything there, so no link is followed and no pipe waited for.
fn open_from(path: &Path, offset: u64) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags, open};
    let mut file = File::from(open(
        path,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}

/// Returns how many bytes were added.
fn append(new: impl Read, copied: u64, on_host: &Path) -> StrategyResult<u64> {
    let file = File::options().append(true).open(on_host);
    Ok(file
        .and_then(|mut file| io::copy(&mut new.take(LIMIT - copied), &mut file))
        .doing("write", on_host)?)
}
