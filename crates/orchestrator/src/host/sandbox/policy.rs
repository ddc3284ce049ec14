//! What a confined process sees of the filesystem, in terms that name no sandboxing tool.

use std::path::{Path, PathBuf};

/// Rules by the path that they apply to. The deepest one above a file decides about it, and a file
/// under no rule is as it is on the host.
#[derive(Default)]
pub(super) struct Policy {
    rules: Vec<(PathBuf, Rule)>,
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
    /// A path that does not exist is passed over.
    pub(super) fn read_only(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize() {
            self.add(&real, Rule::ReadOnly);
        }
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
