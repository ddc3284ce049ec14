//! Asking the forge about a session's pull request.

use derive_new::new;

use crate::model::{Check, ForgeError, PullRequest};
use crate::project::Project;
use crate::store::{ForgeCache, Record};
use crate::strategy::{Forge, Forges};

/// Asks the forge that a pull request's URL belongs to, and keeps the answer for listings.
#[derive(new)]
pub(crate) struct Asker<'a> {
    project: &'a Project,
    forges: &'a Forges,
}

impl Asker<'_> {
    /// Whether the session has a pull request on a forge that we know.
    pub(crate) fn can_ask(&self, record: &Record) -> bool {
        self.forge_of(record).is_some()
    }

    /// `None` unless [`Self::can_ask`].
    pub(crate) fn ask(&self, record: &Record) -> Option<Result<PullRequest, ForgeError>> {
        let (forge, url) = self.forge_of(record)?;
        let answer = forge.look_up(record.source_folder(self.project), url);
        // Another process may be noting the same answer, and a listing can do without.
        let _ = ForgeCache::note_answer(record, &answer);
        Some(answer)
    }

    /// `None` if the forge has none, or does not give it.
    pub(super) fn log(&self, record: &Record, check: &Check) -> Option<String> {
        let (forge, url) = self.forge_of(record)?;
        forge.log(record.source_folder(self.project), url, check).ok()
    }

    fn forge_of<'b>(&self, record: &'b Record) -> Option<(&dyn Forge, &'b str)> {
        let url = record.landings.pull_request_url()?;
        Some((self.forges.of_url(url)?, url))
    }
}
