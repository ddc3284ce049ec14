//! What is recorded about one frozen folder.

use serde::{Deserialize, Serialize};
use strawpot_git::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layer {
    #[serde(skip)]
    pub(crate) id: String,
    /// Layers of one family differ only in which version of the same files they hold.
    pub(crate) family: u64,
    pub(crate) content: Content,
    pub(crate) files: usize,
    /// Whether it has a file that fuse-overlayfs would take for the mark of a deletion.
    pub(crate) has_reserved_name: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    /// The files of `tree`; with a `parent`, only those that differ from that layer's.
    Checkout { tree: Oid, parent: Option<String> },
    /// Copies of ignored folders, as they were when their files gave this fingerprint.
    Included { fingerprint: u64 },
}

impl Layer {
    pub(crate) fn parent(&self) -> Option<&String> {
        match &self.content {
            Content::Checkout { parent, .. } => parent.as_ref(),
            Content::Included { .. } => None,
        }
    }
}
