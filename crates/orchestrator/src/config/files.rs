//! Which files are read, in what order, and which of them are the repository's.

use std::path::Path;

use super::claude::ClaudeSettings;
use super::document::parse_toml;
use super::roles::{self, Owner};
use super::{Layers, text};
use crate::context::Context;
use crate::{Result, Source};

impl<'a> Layers<'a> {
    /// The defaults, the user's files and those of the checkout at `top`, from where the caller stands.
    pub(crate) fn from_files(context: &'a Context, top: &Path) -> Result<Self> {
        Self::from_files_at(context, top, context.project.subfolder())
    }

    /// The same, for someone who stands in `subfolder`.
    pub(super) fn from_files_at(context: &'a Context, top: &Path, subfolder: &Path) -> Result<Self> {
        let (mut layers, mut claude) = (Self::defaults(context)?, ClaudeSettings::default());
        if let Some(folder) = &context.claude_home {
            roles::read_folder(&mut layers, &folder.join("agents"), Owner::Claude);
            claude.read(&mut layers, &folder.join("settings.json"))?;
        }
        layers.read_own(context.home.root())?;

        // In a project at `~`, the user's files are not the repository's.
        let (first, at_top) = (layers.assignments.len(), Path::new(""));
        for folder in subfolder.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let theirs = top.join(folder).join(".claude");
            if context.claude_home.as_ref() != Some(&theirs) {
                roles::read_folder(&mut layers, &theirs.join("agents"), Owner::Claude);
                // Claude Code takes agents from the folders in between, but no settings.
                if folder == at_top || folder == subfolder {
                    claude.read(&mut layers, &theirs.join("settings.json"))?;
                }
            }
        }
        if context.home.root() != top.join(".strawpot") {
            layers.read_own(&top.join(".strawpot"))?;
        }
        layers.attribute_to_repository(first);

        // Claude Code keeps this file at the top of the main checkout, and once did where it was started.
        let mut places = vec![(top, subfolder), (top, at_top), (context.project.root(), at_top)];
        places.dedup();
        for (checkout, folder) in places {
            let file = folder.join(".claude/settings.local.json");
            layers.read_local(checkout, &file, |layers, path| claude.read(layers, path))?;
        }
        layers.read_local(top, Path::new(".strawpot/config.local.toml"), Self::read_toml)?;
        Ok(layers)
    }

    /// Reads a `file` of the checkout at `top` that is the user's own, unless it came with the repository.
    fn read_local(
        &mut self,
        top: &Path,
        file: &Path,
        read: impl FnOnce(&mut Self, &Path) -> Result<()>,
    ) -> Result<()> {
        let first = self.assignments.len();
        read(self, &top.join(file))?;
        if self.assignments.len() > first && !self.context.is_untracked(top, file)? {
            self.attribute_to_repository(first);
        }
        Ok(())
    }

    fn attribute_to_repository(&mut self, first: usize) {
        self.assignments[first..].iter_mut().for_each(|assignment| assignment.from_repository = true);
    }

    fn read_own(&mut self, folder: &Path) -> Result<()> {
        roles::read_folder(self, &folder.join("agents"), Owner::Strawpot);
        self.read_toml(&folder.join("config.toml"))
    }

    fn read_toml(&mut self, path: &Path) -> Result<()> {
        if let Some(text) = text::read(path)? {
            let source = |line| Source::file(path, Some(line));
            self.assignments.extend(self.schema.assignments(&[], parse_toml(path, &text)?, &source)?);
        }
        Ok(())
    }
}
