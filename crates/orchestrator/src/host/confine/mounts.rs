//! What a sandbox's filesystem is made of, as arguments for bubblewrap.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Steps by the path that they apply to. The deepest one above a file decides about it.
#[derive(Default)]
pub(super) struct Mounts {
    steps: Vec<(PathBuf, Vec<OsString>)>,
    sealed: Vec<PathBuf>,
}

impl Mounts {
    /// A path that does not exist is passed over.
    pub(super) fn read_only(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.add("--ro-bind-try", Some(&real), &real);
        }
    }

    pub(super) fn writable(&mut self, path: &Path) {
        self.add("--bind", Some(path), path);
    }

    /// Shows `source`, read-only, at another path.
    pub(super) fn alias(&mut self, source: &Path, path: &Path) {
        self.add("--ro-bind", Some(source), path);
    }

    pub(super) fn link(&mut self, target: &Path, path: &Path) {
        self.add("--symlink", Some(target), path);
    }

    pub(super) fn folder(&mut self, path: &Path) {
        self.add("--dir", None, path);
    }

    /// An empty, writable filesystem that only this sandbox has.
    pub(super) fn scratch(&mut self, path: &Path) {
        self.add("--tmpfs", None, path);
    }

    /// The same, but read-only once the steps below it have filled it. It replaces earlier steps there.
    pub(super) fn stand_in(&mut self, path: &Path) {
        self.steps.retain(|(other, _)| other != path);
        self.scratch(path);
        self.sealed.push(path.to_owned());
    }

    fn add(&mut self, option: &str, source: Option<&Path>, path: &Path) {
        let paths = source.into_iter().chain([path]).map(OsString::from);
        self.steps.push((path.to_owned(), [option.into()].into_iter().chain(paths).collect()));
    }

    pub(super) fn into_arguments(mut self) -> Vec<OsString> {
        self.steps.sort_by(|one, other| one.0.cmp(&other.0));
        self.steps.dedup();
        let seals = self.sealed.into_iter().flat_map(|path| ["--remount-ro".into(), path.into()]);
        self.steps.into_iter().flat_map(|(_, arguments)| arguments).chain(seals).collect()
    }
}
