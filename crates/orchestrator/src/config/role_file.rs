//! Parsing a role's Markdown file, which may begin with YAML frontmatter.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::values::{as_list, bare};
use crate::model::{ConfigProblem, Source};

/// The keys of the frontmatter that count, as [`bare`] spells them.
const KEYS: &[&str] =
    &["name", "tools", "disallowedtools", "permissionmode", "readonly", "delegate", "agent", "isolation"];

/// The tools that any agent has for changing files, and those that only some have.
const MAIN_EDITING_TOOLS: &[&str] = &["edit", "write"];
const OTHER_EDITING_TOOLS: &[&str] = &["multiedit", "notebookedit"];

pub(super) struct RoleFile {
    /// All that follows the frontmatter.
    pub(super) prompt: String,
    fields: BTreeMap<&'static str, Field>,
}

/// One of the [`KEYS`], with a value.
pub(super) struct Field {
    pub(super) value: Value,
    pub(super) line: Option<usize>,
}

impl RoleFile {
    /// Parses `text`, which was read from `path`.
    pub(super) fn parse(path: &Path, text: &str) -> Result<Self, ConfigProblem> {
        let problem = |line, message| ConfigProblem::new(Source::file(path, line), message);
        let lines: Vec<_> = text.lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let first = lines.iter().position(|line| !line.trim().is_empty());
        let (frontmatter, body) = match first.filter(|first| is_fence(&lines[*first])) {
            Some(opening) => {
                let rest = &lines[opening + 1..];
                let never_closed =
                    || problem(Some(opening + 1), "the frontmatter is never closed with ---".into());
                let closing = rest.iter().position(is_fence).ok_or_else(never_closed)?;
                (&rest[..closing], &rest[closing + 1..])
            }
            None => (&[][..], &lines[..]),
        };
        let written = parse_frontmatter(frontmatter)
            .map_err(|cause| problem(None, format!("its frontmatter is not valid YAML: {cause}")))?;

        let field = |key: &&'static str| {
            let (name, value) =
                written.iter().find(|(name, value)| bare(name) == *key && !value.is_null())?;
            let line = lines.iter().position(|line| line.starts_with(name.as_str())).map(|index| index + 1);
            Some((*key, Field { value: value.clone(), line }))
        };
        Ok(Self {
            prompt: body.join("\n").trim().to_owned(),
            fields: KEYS.iter().filter_map(field).collect(),
        })
    }

    pub(super) fn field(&self, key: &str) -> Option<&Field> {
        self.fields.get(bare(key).as_str())
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.field(key)?.value.as_str()
    }

    /// Whether the frontmatter has any key that counts.
    pub(super) fn describes_an_agent(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Whether the permission mode and the lists of tools let the agent change files.
    pub(super) fn may_edit(&self) -> bool {
        let only_plans = self.text("permission_mode").is_some_and(|mode| bare(mode) == "plan");
        let has_no_tools = self.field("tools").is_some_and(|tools| as_list(&tools.value).is_empty());
        if only_plans || has_no_tools {
            return false;
        }
        let allowed = self.tool_names("tools");
        let denied = self.tool_names("disallowed_tools");
        let is_in = |list: &[String], tool: &str| list.iter().any(|name| name == tool);
        if allowed.is_empty() || is_in(&allowed, "*") {
            return MAIN_EDITING_TOOLS.iter().any(|tool| !is_in(&denied, tool));
        }
        let mut editing_tools = MAIN_EDITING_TOOLS.iter().chain(OTHER_EDITING_TOOLS);
        editing_tools.any(|tool| is_in(&allowed, tool) && !is_in(&denied, tool))
    }

    /// From a list, or from text with commas. `Edit(src/**)` counts as `edit`.
    fn tool_names(&self, key: &str) -> Vec<String> {
        let items = self.field(key).map(|field| as_list(&field.value)).unwrap_or_default();
        let names = items.iter().filter_map(Value::as_str).flat_map(|text| text.split([',', ' ']));
        names
            .map(|name| name.split('(').next().unwrap_or_default().to_lowercase())
            .filter(|name| !name.is_empty())
            .collect()
    }
}

/// Real files often have an unquoted description with colons in it, or running over several lines.
/// If the whole is not YAML, each top-level key is read by itself, and only those we use must parse.
fn parse_frontmatter(lines: &[&str]) -> Result<BTreeMap<String, Value>, String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<RoleFile, String> {
        RoleFile::parse(Path::new("r.md"), text).map_err(|problem| problem.to_string())
    }

    #[test]
    fn the_prompt_is_what_follows_the_frontmatter() {
        let role = parse("\n---\ndescription: Use it: often\nRead-Only: yes\n---\n\nReview.\n---\nAgain.\n")
            .unwrap();
        assert_eq!(role.prompt, "Review.\n---\nAgain.");
        assert_eq!(role.field("read_only").unwrap().line, Some(4));

        let plain = parse("Just a prompt.").unwrap();
        assert_eq!((plain.prompt.as_str(), plain.describes_an_agent()), ("Just a prompt.", false));
    }

    #[test]
    fn broken_frontmatter_is_refused() {
        assert_eq!(
            parse("\n---\nname: x").err().unwrap(),
            "r.md:2: the frontmatter is never closed with ---"
        );
        assert!(parse("---\ntools: [Read\n---").err().unwrap().ends_with("`tools: [Read` cannot be read"));
    }

    #[test]
    fn a_role_may_edit_unless_it_has_no_tool_for_that() {
        for (frontmatter, may_edit) in [
            ("name: x", true),
            ("tools:", true),
            ("tools: []", false),
            ("tools: Read, Grep", false),
            ("tools: Read, Edit(src/**)", true),
            ("tools: [NotebookEdit]", true),
            ("tools: '*'", true),
            ("disallowedTools: Write", true),
            ("disallowedTools: Write, Edit", false),
            ("tools: Read, Write\ndisallowedTools: Write", false),
            ("permissionMode: plan", false),
        ] {
            let role = parse(&format!("---\n{frontmatter}\n---")).unwrap();
            assert_eq!(role.may_edit(), may_edit, "{frontmatter}");
        }
    }
}
