//! After the machine has restarted: mending what a power cut may have damaged, before anything takes
//! it for someone's work. A clean shutdown leaves nothing to find.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use strawpot_fs::{
    FileLock, changed_at, copy_file, ends_at_a_page, lstat_within, read_if_exists, remove_within,
    sync_in_bulk, walk, write_synced,
};
use strawpot_git::{Change, LastKnown, Observer, SnapshotRequest, branch_ref};

use crate::context::Context;
use crate::session::store::{names_in, to_json};
use crate::session::{Held, InDoubt, KnownFiles, Record, Stage, any_alive};
use crate::{Error, GitDirectory, Notice, Oid, Result};

fn this_boot() -> String {
    strawpot_fs::boot_id().trim_ascii().escape_ascii().to_string()
}

impl Record {
    pub(super) fn is_from_another_boot(&self) -> bool {
        self.known_files.as_ref().is_some_and(|known| known.boot != this_boot())
    }
}

impl Context {
    /// Holds the boot in which the project was last used.
    fn boot_note(&self) -> PathBuf {
        self.home.project().join("boot")
    }

    pub(super) fn note_first_boot(&self) -> Result<()> {
        if self.boot_note().exists() { Ok(()) } else { self.mend_repository().map(drop) }
    }

    /// Returns whether this is the project's first command since the machine started.
    pub(super) fn mend_repository(&self) -> Result<bool> {
        let (note, boot) = (self.boot_note(), this_boot());
        let is_noted = || read_if_exists(&note).is_ok_and(|noted| noted.as_deref() == Some(boot.as_bytes()));
        let Some(repository) =
            self.project.repository().filter(|_| self.home.project().is_dir() && !is_noted())
        else {
            return Ok(false);
        };
        let _alone = FileLock::acquire(&note.with_extension("writer")).map_err(Error::Home)?;
        if is_noted() {
            return Ok(false);
        }
        // Without sessions, nothing of ours has written to the repository.
        if !names_in(&self.home.worktrees())?.is_empty() || note.exists() {
            if let removed @ 1.. = repository.remove_damaged_objects()? {
                self.notice(Notice::DamagedObjects(removed));
            }
            if note.exists() && !names_in(&self.home.locks())?.is_empty() {
                repository.clear_shared_locks()?;
            }
        }
        write_synced(&note, boot.as_bytes())?;
        Ok(true)
    }

    /// For after a command has run in a session that is not captured then.
    pub(super) fn sync_commits(&self) {
        let synced = self.project.repository().map_or(Ok(()), |repository| repository.sync_commits());
        self.tolerate(|| "sync the repository".to_owned(), synced.map_err(Error::from));
    }

    pub(super) fn mend_environments(&self) {
        names_in(&self.home.worktrees())
            .unwrap_or_default()
            .iter()
            .for_each(|key| self.mend_environment(key));
    }

    /// One that is in use now, or fails, is mended when it is next needed.
    pub(super) fn mend_environment(&self, key: &str) {
        let mend = || {
            let lock = self.load(key)?.map(|_| self.try_lock(key)).transpose()?.flatten();
            match lock.map(|lock| Held::resume(self, key, lock)).transpose()?.flatten() {
                Some(mut held) if !any_alive(self, &held.record) => held.mend_after_reboot(),
                _ => Ok(()),
            }
        };
        if let Err(error) = mend() {
            tracing::info!("not mended yet: {error}");
        }
    }
}

impl Held<'_> {
    /// The environment's files were those of `tree`, and any change since `at` is someone's doing.
    pub(super) fn note_files(&mut self, files: &Path, tree: Oid, at: SystemTime) {
        self.context.tolerate(|| "sync the session's files".to_owned(), self.sync_changes(files, tree));
        let at = Timestamp::try_from(at).unwrap_or_default();
        self.record.known_files = Some(KnownFiles { tree, at, boot: this_boot() });
    }

    /// A checked-out file that is lost shows as that. An edit or a deletion that is lost would not.
    fn sync_changes(&self, files: &Path, tree: Oid) -> Result<()> {
        let (repository, record) = (self.repository()?, &self.record);
        let synced =
            record.known_files.as_ref().map(|known| known.tree).filter(|it| repository.has_object(*it));
        let checked_out = || repository.tree_of(record.environment.commit.unwrap_or(tree));
        let changed = repository.changed_paths(synced.map_or_else(checked_out, Ok)?, tree)?;
        let paths = BTreeSet::from_iter(changed.iter().flat_map(|path| path.ancestors()));
        let is_plain = |path: &&Path| matches!(lstat_within(files, path), Ok(Some(found)) if found.is_file() || found.is_dir());
        Ok(sync_in_bulk(
            files,
            &Vec::from_iter(paths.into_iter().filter(is_plain).map(|path| files.join(path))),
        )?)
    }

    /// Restores the files that are surely damaged, and notes those that are in doubt.
    pub(crate) fn mend_after_reboot(&mut self) -> Result<()> {
        // A record that names no boot may be from any.
        let (record, has_restarted) = (&self.record, self.record.is_from_another_boot());
        if record.stage != Stage::Ready
            || !record.is_isolated()
            || !(has_restarted || record.known_files.is_none())
        {
            return Ok(());
        }
        let (context, scratch) = (self.context, self.scratch()?);
        let export = context.block_on(self.strategy()?.export(&context.project, &record.environment))?;
        let Some(export) = export.filter(|export| export.files.is_dir()) else {
            self.record.known_files = None;
            return Ok(());
        };
        let (observer, known) = (context.observer(record, record.work()?)?, self.last_known()?);
        let (head, index_is_stale) = self.mend_git_dir(&export.git, &observer)?;
        let request = export.request(&self.record, head, &scratch);
        let mut restored = self.restore_files(&observer, &request, known)?;
        restored.extend(self.restore_copies(&export.files, known.at)?);
        observer.mend_index(&request, index_is_stale)?;

        let began = SystemTime::now();
        let (found, were_damaged) = (observer.snapshot(&request)?.tree, !restored.is_empty());
        if has_restarted || were_damaged {
            let doubtful = observer.doubtful_changes(&request, known, found, were_damaged)?;
            self.note_doubts(doubtful, head)?;
        }
        if were_damaged {
            self.hand_over(&self.record.environment)?;
            // What `setup` installed is no better off.
            self.record.setup_done &= self.record.config.session.setup.is_empty();
            context.notice(Notice::Restored { id: self.record.id.clone(), paths: restored });
        }
        self.note_files(&export.files, found, began);
        self.save_without_renewing()?;
        Ok(remove_within(&self.folder(), &self.restoring())?)
    }

    fn last_known(&self) -> Result<LastKnown> {
        let (repository, record) = (self.repository()?, &self.record);
        let at = record.known_files.as_ref().map_or(record.updated_at, |known| known.at).into();
        // Where the files differ from the work, no ref keeps their tree from `git gc`.
        let tree =
            record.known_files.as_ref().map(|known| known.tree).filter(|tree| repository.has_object(*tree));
        Ok(LastKnown {
            tree: tree.map_or_else(|| Ok::<_, Error>(repository.tree_of(record.work()?)?), Ok)?,
            at,
        })
    }

    /// Returns the commit that HEAD is then at, and whether the index no longer fits it.
    fn mend_git_dir(&self, git: &GitDirectory, observer: &Observer) -> Result<(Oid, bool)> {
        let (repository, record) = (self.repository()?, &self.record);
        let (branch, base) = (record.branch()?, record.base()?);
        let sound = record.captured.branch_at.or(record.environment.commit).unwrap_or(base);
        let Some(git_dir) = git.path().filter(|git_dir| git_dir.is_dir()) else {
            return Ok((record.work()?, false));
        };
        repository.clear_ref_locks(&branch_ref(branch))?;
        repository.clear_locks_of(git_dir)?;
        let (head, was_lost, is_stale) = if let GitDirectory::Linked(_) = git {
            let was_lost = repository.mend_linked(git_dir, branch, sound)?;
            (repository.head_commit(git_dir)?, was_lost, observer.stages_lost_files(git_dir)?)
        } else {
            match repository.import_private(git_dir, &self.scratch()?) {
                Ok(state) if state.head.is_some() || state.branch.as_ref().is_some_and(|on| on != branch) => {
                    (state.head, false, false)
                }
                Ok(_) | Err(strawpot_git::Error::Unreadable { .. }) if record.is_from_another_boot() => {
                    repository.advance_private(git_dir, &[(branch, sound)], base)?;
                    (Some(sound), true, false)
                }
                imported => (imported?.head, false, false),
            }
        };
        if was_lost {
            self.context.notice(Notice::CommitsLost(record.id.clone()));
        }
        Ok((head.unwrap_or(sound), was_lost || is_stale))
    }

    /// Lists the files that are being restored. Cut short, that would itself look like an edit.
    fn restoring(&self) -> PathBuf {
        self.folder().join("restoring.json")
    }

    fn restore_files(
        &self,
        observer: &Observer,
        request: &SnapshotRequest<'_>,
        known: LastKnown,
    ) -> Result<Vec<PathBuf>> {
        let unfinished = read_if_exists(&self.restoring())?
            .and_then(|text| serde_json::from_slice::<Vec<Change>>(&text).ok());
        let mut damaged: BTreeMap<_, _> = unfinished
            .into_iter()
            .flatten()
            .filter_map(|change| Some((change.path, change.after?)))
            .collect();
        damaged.extend(observer.damaged_files(request, known)?);
        if !damaged.is_empty() {
            let listed = damaged.iter().map(|(path, entry)| Change {
                path: path.clone(),
                before: None,
                after: Some(*entry),
            });
            write_synced(&self.restoring(), &to_json(&Vec::from_iter(listed))?)?;
            observer.restore(request, &Vec::from_iter(damaged.clone()))?;
        }
        Ok(damaged.into_keys().collect())
    }

    /// Ignored files come back from their saved copies, and included ones from the user's checkout.
    fn restore_copies(&self, files: &Path, known_at: SystemTime) -> Result<Vec<PathBuf>> {
        let record = &self.record;
        let sources = [
            (self.saved_folder(), &record.captured.ignored_saved),
            (record.origin.clone(), &record.manifest),
        ];
        let mut damaged = BTreeMap::new();
        for (source, paths) in &sources {
            for start in paths.iter().filter(|path| matches!(lstat_within(files, path), Ok(Some(_)))) {
                // What cannot be read, capture reports.
                let _ = walk(&files.join(start), |file, found| {
                    let path = file.strip_prefix(files).unwrap_or(file);
                    let original = source.join(path);
                    let is_shorter = || {
                        original.metadata().is_ok_and(|whole| whole.is_file() && whole.len() > found.len())
                    };
                    if ends_at_a_page(found) && changed_at(found) <= known_at && is_shorter() {
                        // A saved copy is the session's own version, even where that is empty.
                        let is_saved =
                            *source == record.origin && lstat_within(&sources[0].0, path)?.is_some();
                        damaged.extend((!is_saved).then(|| (path.to_owned(), original)));
                    }
                    Ok(true)
                });
            }
        }
        for (path, original) in &damaged {
            remove_within(files, &files.join(path))?;
            copy_file(
                &strawpot_fs::Context::doing(original.canonicalize(), "read", original)?,
                &files.join(path),
            )?;
        }
        let restored = Vec::from_iter(damaged.into_keys());
        sync_in_bulk(files, &Vec::from_iter(restored.iter().map(|path| files.join(path))))?;
        self.add_to_inventory(files, &restored)?;
        Ok(restored)
    }

    fn note_doubts(&mut self, doubtful: Vec<Change>, head: Oid) -> Result<()> {
        let (repository, since) = (self.repository()?, Timestamp::now());
        // What the agent committed since the last look is later than what we knew.
        let (earlier, head) =
            (self.record.captured.seen.or(self.record.captured.branch_at), repository.tree_of(head)?);
        let earlier =
            earlier.or(self.record.environment.commit).filter(|commit| repository.has_object(*commit));
        let committed = earlier.map_or(Ok(Default::default()), |commit| {
            repository.changed_paths(repository.tree_of(commit)?, head)
        })?;
        for Change { path, before, .. } in doubtful {
            let sound = if committed.contains(&path) { repository.entry_at(head, &path)? } else { before };
            self.record.in_doubt.push(InDoubt { path, sound, since });
        }
        Ok(())
    }
}
