//! One session's part of the store, and its mount.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{
    Context, FileLock, children, kill_point, lstat, read_if_exists, read_json, remove_within, same_mount,
    sync_all, write_json,
};
use strawpot_orchestrator::{Environment, StrategyError, StrategyResult};

use crate::driver::{self, Driver, Folders};
use crate::store::Store;
use crate::{system, upper};

/// Written before the first mount and removed before the last unmount.
const STACK_FILE: &str = "stack.json";
/// Tells that an agent may still be writing through an earlier mount.
const REMOUNTED: &str = "remounted";

/// All that is needed to mount a view again.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stack {
    /// Each driver records deletions in ways that the other may not read.
    pub(crate) driver: Driver,
    /// Topmost first.
    pub(crate) layers: Vec<String>,
}

pub(crate) fn layers_in_use(store: &Store) -> StrategyResult<BTreeSet<String>> {
    let mut in_use = BTreeSet::new();
    for view in children(&store.views())? {
        in_use.extend(read_json::<Stack>(&view.join(STACK_FILE))?.into_iter().flat_map(|stack| stack.layers));
    }
    Ok(in_use)
}

#[derive(PartialEq, Eq)]
enum State {
    Mounted,
    /// Still mounted, but its FUSE process has ended.
    Dead,
    Unmounted,
}

pub(crate) struct View {
    store: Store,
    folder: PathBuf,
    mount_point: PathBuf,
}

impl View {
    pub(crate) fn of(environment: &Environment) -> Self {
        let store = Store::at(&environment.store);
        Self { folder: store.views().join(&environment.name), mount_point: environment.path.clone(), store }
    }

    /// It lies outside the mount, where git is as fast as anywhere.
    pub(crate) fn git_dir(&self) -> PathBuf {
        self.folder.join("git")
    }

    pub(crate) fn upper(&self) -> PathBuf {
        self.folder.join("upper")
    }

    /// Each mount has its own, since a new one empties it.
    fn work(&self, mount: usize) -> PathBuf {
        self.folder.join(format!("work-{mount}"))
    }

    /// An overlay needs at least one lower folder.
    fn nothing(&self) -> PathBuf {
        self.folder.join("nothing")
    }

    fn lowers(&self, stack: &Stack) -> Vec<PathBuf> {
        if stack.layers.is_empty() {
            return vec![self.nothing()];
        }
        stack.layers.iter().map(|id| self.store.files_of(id)).collect()
    }

    pub(crate) fn begin(&self) -> StrategyResult<()> {
        self.store.create()?;
        for folder in
            [self.folder.clone(), self.upper(), self.nothing(), self.git_dir(), self.mount_point.clone()]
        {
            fs::create_dir(&folder).doing("create", &folder)?;
        }
        self.write_git_link(&self.upper())
    }

    /// Replaces the `.git` file in `top`, and follows no link that an agent has put in its place.
    fn write_git_link(&self, top: &Path) -> StrategyResult<()> {
        let link = top.join(".git");
        if lstat(&link)?.is_some_and(|found| !found.is_dir()) {
            remove_within(top, &link)?;
        }
        let line = [b"gitdir: ", self.git_dir().as_os_str().as_bytes(), b"\n"].concat();
        Ok(File::create_new(&link).and_then(|mut file| file.write_all(&line)).doing("write", &link)?)
    }

    /// A mount moves along with the folder above it, so only the way to the git directory is stale.
    pub(crate) fn relocate(&self) -> StrategyResult<()> {
        self.mount()?.map_or(Ok(()), |_| self.write_git_link(&self.mount_point))
    }

    /// Copies the index of the topmost checkout layer. The copy is dated now, which is true of
    /// files that nothing could change, and spares git from doubting the last that were written.
    pub(crate) fn take_index(&self, layer: &Path) -> StrategyResult<()> {
        let (index, git_dir) = (layer.join("index"), self.git_dir());
        fs::copy(&index, git_dir.join("index")).doing("copy", &index)?;
        if let Some(cone) = read_if_exists(&layer.join("info/sparse-checkout"))? {
            fs::create_dir_all(git_dir.join("info"))
                .and_then(|()| fs::write(git_dir.join("info/sparse-checkout"), cone))
                .doing("write in", &git_dir)?;
            strawpot_fs::sync(&git_dir.join("info/sparse-checkout"))?;
        }
        Ok(())
    }

    pub(crate) fn record(&self, stack: &Stack) -> StrategyResult<()> {
        sync_all(&[self.upper().join(".git"), self.upper(), self.store.views()])?;
        Ok(write_json(&self.folder.join(STACK_FILE), stack)?)
    }

    fn stack(&self) -> StrategyResult<Option<Stack>> {
        Ok(read_json(&self.folder.join(STACK_FILE))?)
    }

    fn lock(&self) -> StrategyResult<Option<FileLock>> {
        match FileLock::acquire(&self.folder.join("mount.lock")) {
            Err(error) if error.cause.kind() == ErrorKind::NotFound => Ok(None),
            locked => Ok(Some(locked?)),
        }
    }

    fn state(&self) -> StrategyResult<State> {
        let path = &self.mount_point;
        if path.is_symlink() {
            return Ok(State::Unmounted);
        }
        match same_mount(path, path.parent().unwrap_or(path)) {
            Ok(false) => Ok(State::Mounted),
            Ok(true) => Ok(State::Unmounted),
            Err(error) => match error.cause.kind() {
                ErrorKind::NotFound => Ok(State::Unmounted),
                ErrorKind::NotConnected | ErrorKind::ConnectionAborted => Ok(State::Dead),
                // The agent has taken its own right to read the top folder.
                ErrorKind::PermissionDenied if File::open(self.upper()).is_err() => Ok(State::Mounted),
                _ => Err(error.into()),
            },
        }
    }

    /// Makes sure that the view is mounted. `None` if there is no view.
    pub(crate) fn mount(&self) -> StrategyResult<Option<Stack>> {
        // This much writes nothing, so it also works from inside a confined session.
        match self.stack()? {
            Some(_) if self.state()? != State::Mounted => {}
            found => return Ok(found),
        }
        let Some(_alone) = self.lock()? else { return Ok(None) };
        let Some(stack) = self.stack()? else { return Ok(None) };
        match self.state()? {
            State::Mounted => return Ok(Some(stack)),
            State::Dead => driver::unmount(&self.mount_point)?,
            State::Unmounted => {}
        }
        let earlier = (0..).take_while(|mount| self.work(*mount).exists()).count();
        let folders = Folders { lowers: self.lowers(&stack), upper: self.upper(), work: self.work(earlier) };
        self.require_whole(&folders)?;
        for folder in [&self.mount_point, &folders.work] {
            fs::create_dir_all(folder).doing("create", folder)?;
        }
        if stack.driver == Driver::Fuse {
            for path in upper::hidden_without_whiteout(&folders.upper, &folders.lowers) {
                // Only a second safeguard: see `settle`.
                let _ = system::make_whiteout(&folders.upper.join(path));
            }
        }
        if earlier > 0 {
            File::create(self.folder.join(REMOUNTED)).doing("write in", &self.folder)?;
        }
        kill_point("mount");
        stack.driver.mount(self.store.root(), &folders, &self.mount_point)?;
        kill_point("mount");
        Ok(Some(stack))
    }

    /// Makes the mount true to its layers, once nothing runs in it.
    ///
    /// In a folder that was deleted and made again, fuse-overlayfs can find an old file by its name,
    /// and capture would take that for a file that is still there. A new mount gets whiteouts for them.
    /// And under either driver, one mount does not notice what was written through another.
    pub(crate) fn settle(&self) -> StrategyResult<()> {
        let Ok(Some(stack)) = self.stack() else { return Ok(()) };
        let hidden = match stack.driver {
            Driver::Fuse => upper::hidden_without_whiteout(&self.upper(), &self.lowers(&stack)),
            Driver::Kernel => BTreeSet::new(),
        };
        let remounted = self.folder.join(REMOUNTED);
        // Each that is not found stays so, because the kernel remembers the answer.
        if (remounted.exists()
            || hidden.iter().any(|path| self.mount_point.join(path).symlink_metadata().is_ok()))
            && let Some(alone) = self.lock()?
            && self.state()? == State::Mounted
        {
            driver::unmount(&self.mount_point)?;
            drop(alone);
            self.mount()?;
            self.store.remove(&remounted)?;
        }
        Ok(())
    }

    fn require_whole(&self, folders: &Folders) -> StrategyResult<()> {
        let (point, upper) = (self.mount_point.display(), folders.upper.display());
        if let Some(missing) = folders.lowers.iter().chain([&folders.upper]).find(|folder| !folder.is_dir()) {
            return Err(StrategyError::other(format!(
                "The overlay at {point} cannot be mounted, because {} was deleted. What the session wrote is in {upper}",
                missing.display()
            )));
        }
        if self.mount_point.is_symlink() || !children(&self.mount_point)?.is_empty() {
            return Err(StrategyError::other(format!(
                "Files were put in {point} while its overlay was not mounted, and a mount would hide them. Move them away, and try again"
            )));
        }
        Ok(())
    }

    pub(crate) fn lost(&self) -> StrategyError {
        StrategyError::other(format!("The session's files are gone: {} was deleted", self.folder.display()))
    }

    pub(crate) fn touched(&self, stack: &Stack) -> Option<Vec<PathBuf>> {
        upper::touched(&self.upper(), &self.lowers(stack))
    }

    /// Unmounts and deletes the view, however far it was made.
    pub(crate) fn remove(&self, environment: &Environment) -> StrategyResult<()> {
        let alone = self.lock()?;
        self.store.remove(&self.folder.join(STACK_FILE))?;
        let _teardown = (self.state()? == State::Mounted).then(|| driver::Teardown::defer(&self.mount_point));
        while self.state()? != State::Unmounted {
            kill_point("mount");
            driver::unmount(&self.mount_point)?;
            kill_point("mount");
        }
        // This also ends the copies of the mount that confined sessions have.
        environment.remove_files()?;
        drop(alone);
        environment.remove_stored(&self.folder)
    }
}
