//! The frozen folders that sessions share: which exist, which are in use, and when they go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::SystemTime;

use strawpot_fs::{
    Context, FileLock, children, disk_usage, kill_point, read_json, sync_in_bulk, walk, write_json,
};
use strawpot_orchestrator::{Collected, Environment, Freed, Spared, StrategyResult};

use crate::layer::{Content, Layer};
use crate::store::Store;
use crate::upper::WHITEOUT_PREFIX;
use crate::view;

/// Written last and removed first, so a layer without it is never mounted anew.
const DESCRIPTION: &str = "layer.json";
/// Files that were synced are slow to delete.
const MOST_DELETED_AT_ONCE: usize = 50;

/// It may differ between builds of strawpot, which only means that a layer is made again.
pub(crate) fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// All of a project's layers, locked, so that sessions that start together build each one once.
pub(crate) struct Layers {
    pub(crate) store: Store,
    complete: BTreeMap<String, Layer>,
    built: Vec<Layer>,
    _lock: FileLock,
}

impl Layers {
    pub(crate) fn lock(store: &Store) -> StrategyResult<Self> {
        let lock = FileLock::acquire(&store.root().join("layers.lock"))?;
        let mut layers =
            Self { store: store.clone(), complete: BTreeMap::new(), built: Vec::new(), _lock: lock };
        for id in layers.ids()? {
            if let Ok(Some(layer)) = read_json::<Layer>(&layers.description(&id))
                && store.files_of(&id).is_dir()
            {
                layers.complete.insert(id.clone(), Layer { id, ..layer });
            }
        }
        Ok(layers)
    }

    fn ids(&self) -> StrategyResult<Vec<String>> {
        let folders = children(&self.store.layers())?;
        Ok(folders.iter().filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect())
    }

    fn description(&self, id: &str) -> PathBuf {
        self.store.layer(id).join(DESCRIPTION)
    }

    pub(crate) fn of_family(&self, family: u64) -> impl Iterator<Item = &Layer> {
        self.complete.values().filter(move |layer| layer.family == family)
    }

    /// `top` and the layers below it, in that order; `None` if one of them is gone.
    pub(crate) fn chain(&self, top: &Layer) -> Option<Vec<Layer>> {
        let below = std::iter::successors(Some(top), |layer| self.complete.get(layer.parent()?));
        let chain: Vec<_> = below.take(self.complete.len()).cloned().collect();
        chain.last()?.parent().is_none().then_some(chain)
    }

    /// Makes a layer, whose folder and empty `files` folder are for `fill` to write in.
    pub(crate) fn build(
        &mut self,
        family: u64,
        content: Content,
        fill: impl FnOnce(&Store, &str) -> StrategyResult<()>,
    ) -> StrategyResult<Layer> {
        // Never the name of an earlier try, in which a git that outlived its strawpot may still write.
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        let files = self.store.files_of(&id);
        let built = (|| {
            fs::create_dir_all(&files).doing("create", &files)?;
            kill_point("layer");
            fill(&self.store, &id)?;
            kill_point("layer");
            self.seal(Layer { id: id.clone(), family, content, files: 0, has_reserved_name: false })
        })();
        let layer = built.inspect_err(|_| drop(self.store.remove(&self.store.layer(&id))))?;
        self.complete.insert(id, layer.clone());
        self.built.push(layer.clone());
        Ok(layer)
    }

    /// Flushes the layer before it calls it complete: one that a power cut left with empty files
    /// would pass them on to every later session.
    fn seal(&self, mut layer: Layer) -> StrategyResult<Layer> {
        let (folder, mut unsynced) = (self.store.layer(&layer.id), vec![self.store.layers()]);
        walk(&folder, |path, metadata| {
            layer.files += usize::from(!metadata.is_dir());
            layer.has_reserved_name |=
                path.file_name().is_some_and(|name| name.as_bytes().starts_with(WHITEOUT_PREFIX));
            if metadata.is_dir() || metadata.is_file() {
                unsynced.push(path.to_owned());
            }
            Ok(true)
        })?;
        sync_in_bulk(&folder, &unsynced)?;
        write_json(&self.description(&layer.id), &layer)?;
        Ok(layer)
    }

    /// The layers that some session stands on. It fails if that cannot be known.
    pub(crate) fn in_use(&self) -> StrategyResult<BTreeSet<String>> {
        view::layers_in_use(&self.store)
    }

    /// Takes a layer off the list. Its files stay until the next eviction.
    pub(crate) fn retire(&mut self, id: &str) -> StrategyResult<()> {
        self.store.remove(&self.description(id))?;
        if self.complete.remove(id).is_some() {
            strawpot_fs::sync(&self.store.layer(id))?;
        }
        Ok(())
    }

    fn remove(&mut self, id: &str) -> StrategyResult<()> {
        self.retire(id)?;
        self.store.remove(&self.store.layer(id))
    }

    /// Marks these layers as the most recently used, the topmost last, and makes room for those that were just built.
    /// A failure costs only space, which `gc` frees.
    pub(crate) fn note_use(&mut self, ids: &[String], environment: &Environment) {
        for id in ids.iter().rev() {
            let _ = File::open(self.description(id)).and_then(|file| file.set_modified(SystemTime::now()));
        }
        for new in std::mem::take(&mut self.built) {
            let _ = self.evict_for(&new, environment);
        }
    }

    /// Of the idle layers that `new` supersedes, the most recently used checkout stays, so that
    /// going back and forth between two branches builds nothing. Unfinished layers go too.
    fn evict_for(&mut self, new: &Layer, environment: &Environment) -> StrategyResult<()> {
        let in_use = self.in_use()?;
        let is_superseded =
            |old: &&Layer| !in_use.contains(&old.id) && (old.parent().is_some() || new.parent().is_none());
        let last_used = |layer: &&Layer| fs::metadata(self.description(&layer.id)).ok()?.modified().ok();
        let spare = self.of_family(new.family).filter(is_superseded).max_by_key(last_used);
        let spare = spare.filter(|_| matches!(new.content, Content::Checkout { .. }));
        let spared = spare.and_then(|spare| self.chain(spare)).unwrap_or_default();
        let mut evicted = self.ids()?;
        evicted.retain(|id| match self.complete.get(id) {
            Some(old) => {
                old.family == new.family && is_superseded(&old) && !spared.iter().any(|kept| kept.id == *id)
            }
            None => !in_use.contains(id),
        });
        for id in evicted {
            if self.complete.get(&id).is_some_and(|old| old.files > MOST_DELETED_AT_ONCE) {
                self.retire(&id)?;
                environment.remove_stored_later(&self.store.layer(&id))?;
            } else {
                self.remove(&id)?;
            }
        }
        Ok(())
    }

    /// Frees every layer that no session stands on.
    pub(crate) fn collect(&mut self, dry_run: bool) -> StrategyResult<Collected> {
        let (in_use, mut report) = (self.in_use()?, Collected::default());
        for id in self.ids()? {
            let name = match self.complete.get(&id).map(|layer| &layer.content) {
                Some(Content::Checkout { .. }) => format!("checkout-{id}"),
                Some(Content::Included { .. }) => format!("included-{id}"),
                None => format!("unfinished-{id}"),
            };
            if in_use.contains(&id) {
                report.kept.push(Spared::new(name, "it is a layer that a session uses"));
                continue;
            }
            report.freed.push(Freed::new(
                name,
                "layer",
                disk_usage(&self.store.layer(&id)),
                "no session uses it",
            ));
            if !dry_run {
                self.remove(&id)?;
            }
        }
        Ok(report)
    }
}
