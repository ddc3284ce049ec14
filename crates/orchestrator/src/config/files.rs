//! Which files are read, in what order, and which of them are the repository's.

use std::path::Path;
use strawpot_git::status;

use super::claude::ClaudeSettings;
use super::layers::Layers;
use super::roles::{self, Owner};
use super::sources::ConfigSources;
use super::text;
use crate::model::Result;
use crate::project::Project;

/// The defaults, the user's files and the repository's, for where the caller stands.
pub(crate) fn read(sources: ConfigSources<'_>) -> Result<Layers<'_>> {
    read_at(sources, sources.checkout(), sources.project.subfolder())
}

/// The same, for someone who stands in `subfolder` of the checkout at `top`.
pub(crate) fn read_at<'a>(sources: ConfigSources<'a>, top: &Path, subfolder: &Path) -> Result<Layers<'a>> {
    let mut layers = Layers::defaults(sources.inputs)?;
    let mut claude = ClaudeSettings::default();
    let claude_home = sources.inputs.claude_home.as_ref();
    if let Some(folder) = claude_home {
        roles::read_folder(&mut layers, &folder.join("agents"), Owner::Claude);
        claude.read(&mut layers, &folder.join("settings.json"))?;
    }
    read_strawpot_folder(&mut layers, sources.home.root())?;

    // In a project at `~` these folders are the user's own, and have been read above.
    let first_of_repository = layers.assignments.len();
    let at_top = Path::new("");
    for folder in subfolder.ancestors().collect::<Vec<_>>().into_iter().rev() {
        let claude_folder = top.join(folder).join(".claude");
        if claude_home != Some(&claude_folder) {
            roles::read_folder(&mut layers, &claude_folder.join("agents"), Owner::Claude);
            // Claude Code takes agents from the folders in between, but no settings.
            if folder == at_top || folder == subfolder {
                claude.read(&mut layers, &claude_folder.join("settings.json"))?;
            }
        }
    }
    if sources.home.root() != top.join(".strawpot") {
        read_strawpot_folder(&mut layers, &top.join(".strawpot"))?;
    }
    layers.attribute_to_repository(first_of_repository);

    // Claude Code keeps this file at the top of the main checkout, and once did where it was started.
    let mut places = vec![(top, subfolder), (top, at_top), (sources.project.root(), at_top)];
    places.dedup();
    for (checkout, folder) in places {
        let file = folder.join(".claude/settings.local.json");
        read_local(&mut layers, sources.project, checkout, &file, |layers, path| claude.read(layers, path))?;
    }
    read_local(&mut layers, sources.project, top, Path::new(".strawpot/config.local.toml"), read_toml)?;
    Ok(layers)
}

/// Reads a `file` of the checkout at `top` that is the user's own, unless it came with the repository.
fn read_local<'a>(
    layers: &mut Layers<'a>,
    project: &Project,
    top: &Path,
    file: &Path,
    read: impl FnOnce(&mut Layers<'a>, &Path) -> Result<()>,
) -> Result<()> {
    let first = layers.assignments.len();
    read(layers, &top.join(file))?;
    if layers.assignments.len() > first && !is_untracked(project, top, file)? {
        layers.attribute_to_repository(first);
    }
    Ok(())
}

/// Whether git vouches that `path`, in the checkout at `top`, did not come with the repository.
fn is_untracked(project: &Project, top: &Path, path: &Path) -> Result<bool> {
    let Some(repository) = project.repository() else { return Ok(false) };
    match repository.checkouts()?.iter().find(|checkout| checkout.work_tree == top) {
        Some(checkout) => Ok(!status::tracks(checkout, path)?),
        None => Ok(false),
    }
}

fn read_strawpot_folder(layers: &mut Layers<'_>, folder: &Path) -> Result<()> {
    roles::read_folder(layers, &folder.join("agents"), Owner::Strawpot);
    read_toml(layers, &folder.join("config.toml"))
}

fn read_toml(layers: &mut Layers<'_>, path: &Path) -> Result<()> {
    if let Some(text) = text::read(path)? {
        layers.add_toml(path, &text)?;
    }
    Ok(())
}
