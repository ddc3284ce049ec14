//! Noticing linked or copied dependencies that would run the project's code instead of the session's.

use std::path::{Path, PathBuf};

use super::packages::{is_scope, site_packages};
use crate::model::Notice;

/// Looks into `folder`, which was linked or copied from `project` to `session`.
pub(super) fn find(project: &Path, session: &Path, folder: &Path) -> Option<Notice> {
    let here = session.join(folder);
    let original = project.join(folder).canonicalize().ok()?;
    let in_dependencies = |target: &Path| {
        target.starts_with(&original)
            || target
                .strip_prefix(project)
                .is_ok_and(|inside| inside.iter().any(|name| name == "node_modules"))
    };
    let is_project_code = |target: &Path| {
        target.starts_with(project) && !target.starts_with(session) && !in_dependencies(target)
    };
    let pointers = if here.join("pyvenv.cfg").exists() {
        editable_installs(&here, project)
    } else if folder.ends_with("node_modules") {
        workspace_links(&here)
    } else {
        Vec::new()
    };
    let (cause, target) = pointers.into_iter().find(|(_, target)| is_project_code(target))?;
    Some(Notice::RunsProjectCode {
        folder: folder.to_owned(),
        cause: cause.strip_prefix(session).ok()?.to_owned(),
        target,
    })
}

fn children(folder: &Path) -> Vec<PathBuf> {
    strawpot_fs::children(folder).unwrap_or_default()
}

/// Each file by which pip, uv or setuptools point into `project`, with the path that it names.
pub(super) fn editable_installs(venv: &Path, project: &Path) -> Vec<(PathBuf, PathBuf)> {
    let project = project.to_string_lossy();
    let packages = site_packages(venv).unwrap_or_default().into_iter().flat_map(|folder| children(&folder));
    let pointers = packages.filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__")
    });
    let target = |file: &Path| {
        let text = strawpot_fs::open_regular(file).and_then(std::io::read_to_string).ok()?;
        text[text.find(&*project)?..].split(['\n', '\r', '\'', '"']).next().map(PathBuf::from)
    };
    pointers.filter_map(|file| target(&file).map(|target| (file, target))).collect()
}

/// Each package that is a link, with where it leads.
fn workspace_links(modules: &Path) -> Vec<(PathBuf, PathBuf)> {
    let packages = children(modules)
        .into_iter()
        .flat_map(|entry| if is_scope(&entry) { children(&entry) } else { vec![entry] });
    packages
        .filter(|package| package.is_symlink())
        .filter_map(|link| link.canonicalize().ok().map(|target| (link, target)))
        .collect()
}
