//! Ignored folders such as `node_modules`, frozen once and then shared by every session.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, copy_file, lstat_within, read_if_exists, walk};
use strawpot_git::{EntryKind, Oid, Repository};
use strawpot_orchestrator::{Environment, StrategyResult};

use crate::layer::Content;
use crate::layers::{Layers, digest};
use crate::store::Store;

/// The largest folders each have a layer, which the others' changes leave alone. The rest share one.
const OWN_LAYERS: usize = 2;
/// In a layer: the [`identity`] of each file that was copied into it.
const IDENTITIES: &str = "identities";

/// What the user's checkout has to give, as it is now.
pub(crate) struct Included {
    source: PathBuf,
    folders: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    entries: usize,
    fingerprint: u64,
}

/// Tells a file from any other version of it.
fn identity(path: &Path, file: &Metadata) -> u64 {
    digest(&(path, file.ino(), file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()))
}

pub(crate) fn survey(
    repository: &Repository,
    tree: Oid,
    environment: &Environment,
) -> StrategyResult<Included> {
    let source = &environment.provisions.source;
    let mut included = Included { source: source.clone(), folders: Vec::new() };
    for path in &environment.provisions.included {
        if lstat_within(source, path)?.is_some_and(|found| found.is_dir())
            && strawpot_git::in_cone(&environment.sparse, path)
            && has_room(repository, tree, path)?
        {
            let mut folder = Folder { path: path.clone(), entries: 0, fingerprint: 0 };
            walk(&source.join(path), |file, metadata| {
                folder.entries += 1;
                folder.fingerprint = digest(&(folder.fingerprint, identity(file, metadata)));
                Ok(true)
            })?;
            included.folders.push(folder);
        }
    }
    included.folders.sort_by_key(|folder| Reverse(folder.entries));
    if let Some(rest) = included.folders.get_mut(OWN_LAYERS..) {
        rest.sort_by(|one, other| one.path.cmp(&other.path));
    }
    Ok(included)
}

/// Whether a layer with `folder` would hide nothing of `tree`.
fn has_room(repository: &Repository, tree: Oid, folder: &Path) -> StrategyResult<bool> {
    for path in folder.ancestors() {
        if let Some(entry) = repository.entry_at(tree, path)? {
            return Ok(entry.kind == EntryKind::Folder && path != folder);
        }
    }
    Ok(true)
}

impl Included {
    pub(crate) fn folders(self) -> Vec<PathBuf> {
        self.folders.into_iter().map(|folder| folder.path).collect()
    }

    /// Finds or builds the layers that hold the folders.
    pub(crate) fn freeze(&self, layers: &mut Layers) -> StrategyResult<Vec<String>> {
        let (large, rest) = self.folders.split_at(OWN_LAYERS.min(self.folders.len()));
        let groups = large.chunks(1).chain(Some(rest).filter(|rest| !rest.is_empty()));
        groups.map(|group| self.layer_of(group, layers)).collect()
    }

    fn layer_of(&self, group: &[Folder], layers: &mut Layers) -> StrategyResult<String> {
        let paths: Vec<_> = group.iter().map(|folder| &*folder.path).collect();
        let family = digest(&(&self.source, &paths, crate::system::creator()));
        let fingerprint = digest(&group.iter().map(|folder| folder.fingerprint).collect::<Vec<_>>());
        let content = Content::Included { fingerprint };
        if let Some(current) = layers.of_family(family).find(|layer| layer.content == content) {
            return Ok(current.id.clone());
        }
        let in_use = layers.in_use()?;
        let idle = layers.of_family(family).map(|layer| layer.id.clone()).find(|id| !in_use.contains(id));
        if let Some(idle) = &idle {
            layers.retire(idle)?;
        }
        Ok(layers.build(family, content, |store, id| self.copy(&paths, store, id, idle.as_deref()))?.id)
    }

    /// Copies `folders` into the layer `id`. Files that a retired `donor` has unchanged move from there.
    fn copy(&self, folders: &[&Path], store: &Store, id: &str, donor: Option<&str>) -> StrategyResult<()> {
        let listed = donor.map(|donor| read_if_exists(&store.layer(donor).join(IDENTITIES))).transpose()?;
        let listed = listed.flatten().unwrap_or_default();
        let unchanged: HashSet<_> = listed.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let (files, donated) = (store.files_of(id), donor.map(|donor| store.files_of(donor)));
        let (mut identities, mut made) = (Vec::new(), Vec::new());
        for folder in folders {
            walk(&self.source.join(folder), |file, metadata| {
                let path = file.strip_prefix(&self.source).unwrap_or(file);
                let (copy, identity) = (files.join(path), identity(file, metadata));
                if metadata.is_dir() {
                    fs::create_dir_all(&copy).doing("create", &copy)?;
                    made.push((copy, metadata.permissions(), metadata.modified().doing("inspect", file)?));
                } else if metadata.is_file() || metadata.is_symlink() {
                    let old = donated.as_ref().filter(|_| unchanged.contains(&identity));
                    if old.is_none_or(|old| fs::rename(old.join(path), &copy).is_err()) {
                        match copy_file(file, &copy) {
                            // A build is under way there. The next session finds the folder changed.
                            Err(error) if error.is_absence() => {
                                return Ok(true);
                            }
                            copied => copied?,
                        }
                    }
                    identities.extend(identity.to_le_bytes());
                }
                Ok(true)
            })?;
        }
        for (folder, permissions, modified) in made.into_iter().rev() {
            fs::File::open(&folder)
                .and_then(|opened| opened.set_modified(modified).and(opened.set_permissions(permissions)))
                .doing("set the mode of", &folder)?;
        }
        let list = store.layer(id).join(IDENTITIES);
        Ok(fs::write(&list, identities).doing("write", &list)?)
    }
}
