//! Roles from a folder of Markdown files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::assignment::{Assignment, key_path};
use super::layers::Layers;
use super::limits::{self, LONGEST_VALUE};
use super::role_file::RoleFile;
use super::text;
use crate::model::{ConfigProblem, Protection, Source};

/// Whose `agents` folder a file is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// A prompt is enough for a role.
    Strawpot,
    /// A file that says nothing about an agent in its frontmatter is documentation.
    Claude,
}

/// Adds a role for each Markdown file at or below `folder`.
pub(super) fn read_folder(layers: &mut Layers<'_>, folder: &Path, owner: Owner) {
    let isolation = layers.last_for(&key_path("isolation"));
    let configured = isolation.and_then(|assignment| protection(layers, &assignment.value));
    for path in markdown_files(folder) {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        match read_role(layers, &path, &stem, owner, configured) {
            Ok(assignments) => layers.assignments.extend(assignments),
            Err(problem) => {
                layers.broken_roles.insert(stem, problem);
            }
        }
    }
}

fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    // With the trailing `.`, a folder that is a link is entered too.
    let _ = strawpot_fs::walk(&folder.join("."), |path, _| {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            && path.metadata().is_ok_and(|found| !found.is_dir())
        {
            files.push(path.components().collect());
        }
        Ok(true)
    });
    files
}

fn protection(layers: &Layers<'_>, isolation: &Value) -> Option<Protection> {
    layers.inputs.catalog.protection(isolation.as_str()?)
}

/// The assignments to `roles.NAME`. `configured` is what the isolation of the layers so far protects.
fn read_role(
    layers: &Layers<'_>,
    path: &Path,
    stem: &str,
    owner: Owner,
    configured: Option<Protection>,
) -> Result<Vec<Assignment>, ConfigProblem> {
    let problem = |message| ConfigProblem::new(Source::file(path, None), message);
    let text = text::read(path)?.unwrap_or_default();
    if text.len() > LONGEST_VALUE {
        return Err(problem(format!("it is larger than {} KiB", LONGEST_VALUE >> 10)));
    }
    let file = RoleFile::parse(path, &text)?;
    if !file.describes_an_agent() && (owner == Owner::Claude || stem.eq_ignore_ascii_case("readme")) {
        return Ok(Vec::new());
    }
    let name = file.text("name").map_or(stem, str::trim);
    limits::check_key(name).map_err(problem)?;

    let assign = |key: &str, value: Value, line| {
        let key = ["roles", name, key].map(str::to_owned);
        layers.schema.assign(&key, value, Source::file(path, line))
    };
    let mut assignments = vec![
        assign("prompt", file.prompt.as_str().into(), None)?,
        assign("read_only", (!file.may_edit()).into(), None)?,
        // A file is a whole role, even if it has the name of one that delegates.
        assign("delegate", false.into(), None)?,
    ];
    for key in ["read_only", "delegate", "agent"] {
        if let Some(field) = file.field(key) {
            assignments.push(assign(key, field.value.clone(), field.line)?);
        }
    }
    if let Some(field) = file.field("isolation") {
        // In these files a strategy means "at least this", so only `none` weakens the user's choice.
        let assignment = assign("isolation", field.value.clone(), field.line)?;
        let asked = protection(layers, &assignment.value);
        if asked >= configured || asked == Some(Protection::Nothing) {
            assignments.push(assignment);
        }
    }
    Ok(assignments)
}
