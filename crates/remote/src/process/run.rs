//! What this machine keeps of one process. All of it blocks.
//!
//! ```text
//! runs/ID/lock               held by whoever follows the process
//! runs/ID/out, err, report   what has arrived. Each file's length is where the next connection goes on.
//! runs/ID/attached           exists if its terminal ends with its first connection
//! runs/ID/ended              exists once it is known to be over
//! ```

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, FileLock, create_private_dir};
use strawpot_orchestrator::{ProcessId, StrategyError, StrategyResult};

/// As the far side calls them.
pub(super) const STREAMS: [&str; 3] = ["out", "err", "report"];
const REPORT: usize = 2;

#[derive(Clone)]
pub(super) struct Run {
    pub(super) id: String,
    folder: PathBuf,
}

impl Run {
    pub(super) fn new(remote_folder: &Path, has_terminal: bool) -> Self {
        let id = format!("{}{}", if has_terminal { 't' } else { 'p' }, uuid::Uuid::new_v4().simple());
        Self { folder: remote_folder.join("runs").join(&id), id }
    }

    pub(super) fn named(remote_folder: &Path, ProcessId(id): &ProcessId) -> StrategyResult<Self> {
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(StrategyError::other("The record names no process"));
        }
        Ok(Self { folder: remote_folder.join("runs").join(id), id: id.clone() })
    }

    pub(super) fn has_terminal(&self) -> bool {
        self.id.starts_with('t')
    }

    pub(super) fn is_marked(&self, mark: &str) -> bool {
        self.folder.join(mark).exists()
    }

    pub(super) fn mark(&self, mark: &str) -> StrategyResult<()> {
        let file = self.folder.join(mark);
        Ok(std::fs::write(&file, b"").doing("write", &file)?)
    }

    pub(super) fn is_followed(&self) -> bool {
        matches!(FileLock::try_acquire(&self.folder.join("lock")), Ok(None))
    }
}

/// Where a process's three streams go.
pub(super) struct Sinks {
    run: Run,
    /// Stdout, stderr, and an agent's report file.
    targets: [Option<File>; 3],
    copies: [File; 3],
    /// Otherwise only their lengths count. Nobody asks again for a terminal's output, or for any but an agent's.
    keeps_content: [bool; 3],
    _lock: FileLock,
}

impl Sinks {
    /// Passes on what has arrived before.
    pub(super) fn open(
        run: &Run,
        [stdout, stderr]: [OwnedFd; 2],
        report: Option<PathBuf>,
    ) -> StrategyResult<Self> {
        create_private_dir(&run.folder)?;
        let _lock = FileLock::acquire(&run.folder.join("lock"))?;
        let open = |name| {
            let path = run.folder.join(name);
            File::options().read(true).append(true).create(true).open(&path).doing("write", &path)
        };
        let copies = [open(STREAMS[0])?, open(STREAMS[1])?, open(STREAMS[2])?];
        let report =
            report.map(|path| File::options().append(true).open(&path).doing("write", &path)).transpose()?;
        let keeps_output = report.is_some() && !run.has_terminal();
        let keeps_content = [keeps_output, keeps_output, true];
        let mut sinks = Self {
            run: run.clone(),
            targets: [Some(stdout.into()), Some(stderr.into()), report],
            copies,
            keeps_content,
            _lock,
        };
        for index in (0..STREAMS.len()).filter(|index| keeps_content[*index]) {
            if let Some(target) = &mut sinks.targets[index] {
                io::copy(&mut sinks.copies[index], target).doing("read", &run.folder)?;
            }
        }
        Ok(sinks)
    }

    pub(super) fn offsets(&self) -> [u64; 3] {
        self.copies.each_ref().map(|copy| copy.metadata().map_or(0, |found| found.len()))
    }

    /// If nobody reads any more, or the disk is full, the process still runs to its end.
    pub(super) fn pass_on(&mut self, index: usize, bytes: &[u8]) {
        let end = self.offsets()[index] + bytes.len() as u64;
        if !self.keeps_content[index] || self.copies[index].write_all(bytes).is_err() {
            let _ = self.copies[index].set_len(end);
        }
        let _ = self.targets[index].as_mut().map(|target| target.write_all(bytes));
    }

    /// The agent has emptied its report file.
    pub(super) fn rewind_report(&mut self) {
        self.pass_on(REPORT, b"\n");
        let _ = self.copies[REPORT].set_len(0);
    }

    /// The copies may be large or hold secrets, and unless the process `is_lost` the far side still has it all.
    pub(super) fn end(&mut self, is_lost: bool) {
        // Without the mark, the far side is only asked again.
        let _ = self.run.mark("ended");
        for index in (0..STREAMS.len()).filter(|index| self.keeps_content[*index] && !is_lost) {
            let _ = self.copies[index].set_len(0);
        }
    }
}
