//! Roles from Markdown files with YAML frontmatter.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::assignment::{Assignment, key_path};
use super::layers::Layers;
use super::limits::{self, LONGEST_VALUE};
use super::text;
use super::values::bare;
use crate::model::{ConfigProblem, Protection, Source};

const EDITING_TOOLS: &[&str] = &["edit", "write", "multiedit", "notebookedit", "*"];

/// The keys of the frontmatter that count, as [`bare`] spells them.
const KEYS: &[&str] =
    &["name", "tools", "disallowedtools", "permissionmode", "readonly", "agent", "isolation"];

/// Whose `agents` folder a file is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// A prompt is enough for a role.
    Strawpot,
    /// A file that says nothing about an agent in its frontmatter is documentation.
    Claude,
}

pub(super) fn read_folder(layers: &mut Layers<'_>, folder: &Path, owner: Owner) {
    let mut files = Vec::new();
    // With the trailing `.`, a folder that is a link is entered too.
    let _ = strawpot_fs::walk(&folder.join("."), |path, _| {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            && path.metadata().is_ok_and(|found| !found.is_dir())
        {
            files.push(path.components().collect::<std::path::PathBuf>());
        }
        Ok(true)
    });
    let configured =
        layers.last_for(&key_path("isolation")).and_then(|assignment| protection(layers, &assignment.value));
    for file in files {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        match read_role(layers, &file, &stem, owner, configured) {
            Ok(assignments) => layers.assignments.extend(assignments),
            Err(problem) => drop(layers.broken_roles.insert(stem, problem)),
        }
    }
}

fn protection(layers: &Layers<'_>, isolation: &Value) -> Option<Protection> {
    layers.sources.inputs.catalog.protection(isolation.as_str()?)
}

/// `configured` is what the isolation of the layers so far protects.
fn read_role(
    layers: &Layers<'_>,
    file: &Path,
    stem: &str,
    owner: Owner,
    configured: Option<Protection>,
) -> std::result::Result<Vec<Assignment>, ConfigProblem> {
    let text = text::read(file)?.unwrap_or_default();
    let source = |line| Source::file(file, line);
    if text.len() > LONGEST_VALUE {
        return Err(ConfigProblem::new(
            source(None),
            format!("it is larger than {} KiB", LONGEST_VALUE >> 10),
        ));
    }
    let lines: Vec<_> = text.lines().collect();
    let is_fence = |line: &&str| line.trim_end() == "---";
    let (front, body) = match lines
        .iter()
        .position(|line| !line.trim().is_empty())
        .filter(|first| is_fence(&lines[*first]))
    {
        Some(first) => {
            let length = lines[first + 1..].iter().position(is_fence);
            let length = length.ok_or_else(|| {
                ConfigProblem::new(source(Some(first + 1)), "the frontmatter is never closed with ---")
            })?;
            (&lines[first + 1..][..length], &lines[first + length + 2..])
        }
        None => (&[][..], &lines[..]),
    };
    let fields = parse_frontmatter(front).map_err(|cause| {
        ConfigProblem::new(source(None), format!("its frontmatter is not valid YAML: {cause}"))
    })?;
    let field = |key: &str| fields.iter().find(|(name, value)| bare(name) == key && !value.is_null());
    let describes_an_agent = KEYS.iter().any(|key| field(key).is_some());
    if !describes_an_agent && (owner == Owner::Claude || stem.eq_ignore_ascii_case("readme")) {
        return Ok(Vec::new());
    }
    let tools = |key| field(key).map(|(_, value)| tool_names(value)).unwrap_or_default();
    let (allowed, denied) = (tools("tools"), tools("disallowedtools"));
    let may_use = |tool: &&str| {
        let has_none = field("tools").is_some_and(|(_, value)| value.as_array().is_some_and(Vec::is_empty));
        ((allowed.is_empty() && !has_none) || allowed.iter().any(|name| name == tool || name == "*"))
            && !denied.iter().any(|name| name == tool)
    };
    let edits = if allowed.is_empty() || allowed.iter().any(|name| name == "*") {
        &EDITING_TOOLS[..2]
    } else {
        EDITING_TOOLS
    };

    let mode = field("permissionmode").and_then(|(_, mode)| mode.as_str());
    let only_plans = mode.is_some_and(|mode| bare(mode) == "plan");

    let name = field("name").and_then(|(_, name)| name.as_str()).map_or(stem, str::trim);
    limits::check_key(name).map_err(|message| ConfigProblem::new(source(None), message))?;
    let assign = |key: &str, value: Value, written: Option<&String>| {
        let line = written
            .and_then(|written| lines.iter().position(|line| line.starts_with(written.as_str())))
            .map(|index| index + 1);
        layers.schema.assign(&["roles".to_owned(), name.to_owned(), key.to_owned()], value, source(line))
    };
    let mut assignments = vec![
        assign("prompt", body.join("\n").trim().into(), None)?,
        assign("read_only", (only_plans || !edits.iter().any(may_use)).into(), None)?,
    ];
    for (key, bare) in [("read_only", "readonly"), ("agent", "agent"), ("isolation", "isolation")] {
        if let Some((written, value)) = field(bare) {
            assignments.push(assign(key, value.clone(), Some(written))?);
        }
    }
    // In these files `isolation` asks for at least that much, so it never weakens the user's choice.
    assignments.retain(|assignment| {
        let asked = protection(layers, &assignment.value);
        assignment.path[2] != "isolation" || asked >= configured || asked == Some(Protection::Nothing)
    });
    Ok(assignments)
}

/// Real files often have an unquoted description with colons in it, or running over several lines.
/// If the whole is not YAML, each top-level key is read by itself, and only those we use must parse.
fn parse_frontmatter(lines: &[&str]) -> std::result::Result<BTreeMap<String, Value>, String> {
    let parse = |lines: &[&str]| {
        serde_saphyr::from_str::<Option<BTreeMap<String, Value>>>(&lines.join("\n"))
            .map(Option::unwrap_or_default)
    };
    if let Ok(fields) = parse(lines) {
        return Ok(fields);
    }
    let mut fields = BTreeMap::new();
    for entry in lines.chunk_by(|_, next| next.is_empty() || next.starts_with([' ', '\t', '-', ']'])) {
        if KEYS.contains(&bare(entry[0].split(':').next().unwrap_or_default()).as_str()) {
            fields.extend(parse(entry).map_err(|_| format!("`{:.80}` cannot be read", entry[0].trim()))?);
        }
    }
    Ok(fields)
}

/// From a comma string or a list. `Edit(src/**)` counts as `edit`.
fn tool_names(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let names = items.iter().filter_map(Value::as_str).flat_map(|text| text.split([',', ' ']));
    names
        .map(|name| name.split('(').next().unwrap_or_default().to_lowercase())
        .filter(|name| !name.is_empty())
        .collect()
}
