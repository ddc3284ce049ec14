//! What a confined process sees of the filesystem, in terms that name no sandboxing tool.

use std::path::{Path, PathBuf};

/// Rules by the path that they apply to. The deepest one above a file decides about it, and a file
/// under no rule is as it is on the host.
#[derive(Default)]
pub(super) struct Policy {
    rules: Vec<(PathBuf, Rule)>,
    hidden: Vec<PathBuf>,
}

#[derive(PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Rule {
    ReadOnly,
    Writable,
    /// Shows `source` here, read-only.
    Alias {
        source: PathBuf,
    },
    Link {
        target: PathBuf,
    },
    /// An empty folder.
    Folder,
    /// An empty, writable filesystem that only this sandbox has.
    Scratch,
    /// A read-only folder that holds only what the rules below it put there.
    StandIn,
}

impl Policy {
    /// A path that does not exist, or has been hidden, is passed over.
    pub(super) fn read_only(&mut self, path: &Path) {
        if path.canonicalize().is_ok_and(|real| !self.hides(&real)) {
            self.show(path);
        }
    }

    /// Makes `path` read-only, even inside a hidden folder.
    pub(super) fn show(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.add(&real, Rule::ReadOnly);
        }
    }

    /// A folder becomes empty, and a file cannot be opened. A path that does not exist is passed over.
    pub(super) fn hide(&mut self, path: &Path) {
        let Some(real) = path.canonicalize().ok().filter(|real| !self.hides(real)) else { return };
        if real.is_dir() {
            self.stand_in(&real);
        } else {
            self.alias("/dev/null".as_ref(), &real);
        }
        self.hidden.push(real);
    }

    /// Whether `real`, a path without links, lies in a hidden folder and has not been brought back.
    pub(super) fn hides(&self, real: &Path) -> bool {
        let Some(hidden) = self.hidden.iter().filter(|hidden| real.starts_with(hidden)).max() else {
            return false;
        };
        let brings_back = |(path, _): &(PathBuf, Rule)| path > hidden && real.starts_with(path);
        !self.rules.iter().any(brings_back)
    }

    pub(super) fn writable(&mut self, path: &Path) {
        self.add(path, Rule::Writable);
    }

    pub(super) fn alias(&mut self, source: &Path, path: &Path) {
        self.add(path, Rule::Alias { source: source.to_owned() });
    }

    pub(super) fn link(&mut self, target: &Path, path: &Path) {
        self.add(path, Rule::Link { target: target.to_owned() });
    }

    pub(super) fn folder(&mut self, path: &Path) {
        self.add(path, Rule::Folder);
    }

    pub(super) fn scratch(&mut self, path: &Path) {
        self.add(path, Rule::Scratch);
    }

    /// Replaces any earlier rule for `path`.
    pub(super) fn stand_in(&mut self, path: &Path) {
        self.rules.retain(|(other, _)| other != path);
        self.add(path, Rule::StandIn);
    }

    fn add(&mut self, path: &Path, rule: Rule) {
        self.rules.push((path.to_owned(), rule));
    }

    /// The rules, each folder's before those of what it holds.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn into_rules(mut self) -> Vec<(PathBuf, Rule)> {
        self.rules.sort_by(|one, other| one.0.cmp(&other.0));
        self.rules.dedup();
        self.rules
    }
}
