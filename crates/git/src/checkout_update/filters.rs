//! Writing an update's new files as a checkout would: through filters, and with their line endings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::lstat_within;

use super::journal::Updater;
use super::plan::{FileChange, Plan};
use super::{Obstacle, disk};
use crate::index::ScratchIndex;
use crate::{Entry, EntryKind, Oid, Result, attributes};

const ATTRIBUTES: &str = ".gitattributes";

impl Updater {
    /// Writes the new files into the swap folder. The checkout is only read.
    pub(super) fn write_new_files(&self, plan: &Plan) -> Result<Option<Obstacle>> {
        let new = plan.files.iter().filter_map(|file| Some((file.change.path.as_path(), file.change.after?)));
        self.check_out_into(&self.new_file(Path::new("")), new, self.new_attributes(plan)?)?;
        let lost = self.keep_what_filters_strip(plan)?;
        Ok((!lost.is_empty()).then_some(Obstacle::Edits(lost)))
    }

    /// If the update changes a `.gitattributes`: a tree with every one that will apply to the new files.
    fn new_attributes(&self, plan: &Plan) -> Result<Option<Oid>> {
        let paths = || plan.files.iter().map(|file| file.change.path.as_path());
        if !paths().any(|path| path.ends_with(ATTRIBUTES)) {
            return Ok(None);
        }
        let above = paths().flat_map(|path| path.ancestors().skip(1)).map(|folder| folder.join(ATTRIBUTES));
        let mut tree = plan.trees[1];
        for file in BTreeSet::from_iter(above).iter().filter(|file| paths().all(|path| path != *file)) {
            if lstat_within(&self.checkout.work_tree, file)?.is_some_and(|found| found.is_file()) {
                let id = self.checkout.git("hash-object -w --no-filters --").arg(file).run_oid()?;
                let entry = Entry { kind: EntryKind::File, id };
                tree = self.repository.tree_with(tree, [(file.as_path(), Some(entry))])?;
            }
        }
        Ok(Some(tree))
    }

    fn check_out_into<'a>(
        &self,
        folder: &Path,
        files: impl Iterator<Item = (&'a Path, Entry)>,
        attributes: Option<Oid>,
    ) -> Result<()> {
        let files: Vec<_> = files.map(|(path, entry)| (path, Some(entry))).collect();
        if files.is_empty() {
            return Ok(());
        }
        let index = ScratchIndex::empty(&self.repository, &self.checkout, &self.folder)?
            .with_settings(&["core.sparseCheckout=false"]);
        index.set(files)?;
        let mut git = index.git("checkout-index --all --prefix")?.arg(folder.join(""));
        if let Some(tree) = attributes {
            // Before 2.41, git ignores this variable and uses the attributes that are on disk.
            git = git.env("GIT_ATTR_SOURCE", tree.to_string());
        }
        git.run().map(drop)
    }

    /// A clean filter hides part of a file from git, such as a notebook's output or a local password.
    /// This merges those parts into the new files, and returns the paths where that cannot be done.
    fn keep_what_filters_strip(&self, plan: &Plan) -> Result<Vec<PathBuf>> {
        let root = &self.checkout.work_tree;
        let smudged = self.swap_dir.join("smudged");
        let filtered = self.filtered_files(plan)?;
        let old = filtered.iter().filter_map(|file| Some((file.change.path.as_path(), file.change.before?)));
        self.check_out_into(&smudged, old, None)?;
        let mut lost = Vec::new();
        for FileChange { change, seen } in filtered {
            let recreated = disk::version_of(&self.repository, &smudged, &change.path)?;
            if recreated.map(|version| version.0.id) == seen.map(|version| version.0.id) {
                continue;
            }
            let sides = [self.new_file(&change.path), smudged.join(&change.path), root.join(&change.path)];
            let mut merge = self.checkout.git("merge-file -q --").args(sides);
            if !is_regular(change.after) || !merge.output()?.status.success() {
                lost.push(change.path.clone());
            }
        }
        Ok(lost)
    }

    /// The files to be replaced or deleted that a filter has changed on their way into git.
    fn filtered_files<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a FileChange>> {
        // Git LFS stores all that it cleans away.
        let filters: Vec<_> =
            attributes::clean_filters(&self.repository).filter(|name| *name != "lfs").collect();
        let differs = |file: &&FileChange| {
            let seen = file.seen.map(|version| version.0);
            is_regular(seen) && is_regular(file.change.before) && seen != file.change.before
        };
        let candidates: Vec<_> = plan.files.iter().filter(differs).collect();
        let paths: Vec<_> = candidates.iter().map(|file| file.change.path.as_path()).collect();
        let answers = attributes::are_filtered(&self.checkout, &paths, &filters)?;
        Ok(candidates
            .into_iter()
            .zip(answers)
            .filter_map(|(file, is_filtered)| is_filtered.then_some(file))
            .collect())
    }
}

fn is_regular(entry: Option<Entry>) -> bool {
    entry.is_some_and(|entry| entry.kind.is_regular())
}
