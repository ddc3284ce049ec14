//! The layers that hold a commit's files: a full checkout, and up to two differences on top of it.
//!
//! The upper difference takes small steps and is soon replaced; the lower one takes what has added
//! up. So following a branch mostly costs the last few commits, and a lookup crosses few layers.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use strawpot_fs::{Context, lstat};
use strawpot_git::{Change, EntryKind, Files, Oid, Repository};
use strawpot_orchestrator::StrategyResult;

use crate::layer::{Content, Layer};
use crate::layers::{Layers, digest};
use crate::store::Store;
use crate::system;

/// How many files a difference on top of `chain` may change.
fn allowance(chain: &[Layer]) -> usize {
    let drift = chain.last().map_or(0, |full| full.files / 50).max(200);
    match chain.len() {
        1 => drift,
        2 => drift / 10,
        _ => 0,
    }
}

fn tree_of(layer: &Layer) -> Option<Oid> {
    if let Content::Checkout { tree, .. } = layer.content { Some(tree) } else { None }
}

/// Finds or builds the layers that show `tree`, topmost first.
pub(crate) fn provide(
    layers: &mut Layers,
    repository: &Repository,
    tree: Oid,
    cone: &[PathBuf],
) -> StrategyResult<Vec<Layer>> {
    let family = digest(&(cone, repository.checkout_settings()?, system::creator()));
    let chains: Vec<_> = layers.of_family(family).filter_map(|layer| layers.chain(layer)).collect();
    if let Some(exact) = chains.iter().find(|chain| tree_of(&chain[0]) == Some(tree)) {
        return Ok(exact.clone());
    }
    let steps = chains.into_iter().filter_map(|chain| Step::towards(repository, chain, tree, cone));
    let steps = steps.filter(|step| !step.remakes_a_folder(&layers.store));
    if let Some(step) = steps.min_by_key(|step| (step.changes.len(), step.below.len())) {
        let content = Content::Checkout { tree, parent: Some(step.below[0].id.clone()) };
        // Where it fails, as on a filesystem that has no whiteouts, a full checkout still serves.
        if let Ok(top) = layers.build(family, content, |store, id| step.write(repository, store, id, cone)) {
            return Ok([vec![top], step.below].concat());
        }
    }
    let full = layers.build(family, Content::Checkout { tree, parent: None }, |store, id| {
        let files = Files { work_tree: &store.files_of(id), index_dir: &store.layer(id), cone };
        Ok(repository.check_out(files, None, tree)?)
    })?;
    Ok(vec![full])
}

/// The way from the tree that some layers show to another.
struct Step {
    below: Vec<Layer>,
    from: Oid,
    to: Oid,
    changes: Vec<Change>,
}

impl Step {
    fn towards(repository: &Repository, below: Vec<Layer>, to: Oid, cone: &[PathBuf]) -> Option<Self> {
        // No ref holds a layer's tree, so `git gc` may have taken it.
        let from = tree_of(&below[0]).filter(|from| allowance(&below) > 0 && repository.has_object(*from))?;
        let mut changes = repository.diff_trees(from, to).ok()?;
        changes.retain(|change| strawpot_git::in_cone(cone, &change.path));
        // New attributes can change how any file is written.
        let keeps_rules = !changes.iter().any(|change| change.path.ends_with(".gitattributes"));
        (keeps_rules && changes.len() <= allowance(&below)).then_some(Self { below, from, to, changes })
    }

    /// Whether it needs a folder that the difference below it has done away with. fuse-overlayfs
    /// would find the files of the old one in it.
    fn remakes_a_folder(&self, store: &Store) -> bool {
        let [difference, _] = &self.below[..] else { return false };
        let files = store.files_of(&difference.id);
        let mut folders = self.changes.iter().flat_map(|change| change.path.ancestors().skip(1));
        folders.any(|folder| files.join(folder).symlink_metadata().is_ok_and(|found| !found.is_dir()))
    }

    fn write(
        &self,
        repository: &Repository,
        store: &Store,
        id: &str,
        cone: &[PathBuf],
    ) -> StrategyResult<()> {
        let (folder, files) = (store.layer(id), store.files_of(id));
        let index = store.layer(&self.below[0].id).join("index");
        fs::copy(&index, folder.join("index")).doing("copy", &index)?;
        // git writes only what differs, and does not mind that the other files are not there.
        repository.check_out(
            Files { work_tree: &files, index_dir: &folder, cone },
            Some(self.from),
            self.to,
        )?;
        for path in self.deletions(repository)? {
            let whiteout = files.join(&path);
            // A new file or folder of that name hides the old one by itself.
            if lstat(&whiteout)?.is_none() {
                fs::create_dir_all(whiteout.parent().unwrap_or(&files)).doing("create", &whiteout)?;
                system::make_whiteout(&whiteout).doing("create", &whiteout)?;
            }
        }
        Ok(())
    }

    /// For each file that is gone, the topmost path on the way to it that is no folder any more.
    fn deletions(&self, repository: &Repository) -> StrategyResult<BTreeSet<PathBuf>> {
        let mut gone = BTreeSet::new();
        for change in self.changes.iter().filter(|change| change.after.is_none()) {
            let mut path = PathBuf::new();
            for name in &change.path {
                path.push(name);
                let kind = repository.entry_at(self.to, &path)?.map(|entry| entry.kind);
                if !matches!(kind, Some(EntryKind::Folder | EntryKind::Submodule)) {
                    break;
                }
            }
            gone.insert(path);
        }
        Ok(gone)
    }
}
