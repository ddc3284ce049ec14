//! What `--settings` gives Claude Code: the project's permission rules, and our hooks.
//!
//! Claude ties both trust and `settings.local.json` to the main checkout, so in a private repository it would
//! ignore the project's rules. Passing them on gives a repository nothing new: trusted or not, an unattended
//! Claude runs its hooks.

use std::path::Path;

use serde_json::{Value, json};
use strawpot_orchestrator::{Invocation, read_json_settings};

use crate::TOOL_SERVER;
use crate::arguments::Arguments;
use crate::progress::{items, text};

/// Linux takes 128 KiB in one argument.
const LONGEST: usize = 120_000;

/// Hooks need nothing but a shell, so they work in any container. Only those whose input tells more
/// than its name pass that on.
const SAY_WORKING: &str = r#"echo '{"activity":"working"}' >> "$STRAWPOT_REPORT""#;
const PASS_ON: &str = r#"printf '%s\n' "$(cat)" >> "$STRAWPOT_REPORT""#;
/// The input can be too long for a report, so the activity has a line of its own.
const SAY_WAITING: &str = r#"printf '%s\n' '{"activity":"waiting"}' "$(cat)" >> "$STRAWPOT_REPORT""#;
const HOOKS: [(&str, &str); 7] = [
    ("SessionStart", PASS_ON),
    ("UserPromptSubmit", SAY_WORKING),
    ("PostToolUse", SAY_WORKING),
    ("PostToolUseFailure", SAY_WORKING),
    ("PermissionRequest", SAY_WAITING),
    ("Stop", PASS_ON),
    ("StopFailure", PASS_ON),
];

/// Of several `--settings` only the last counts, so ours are merged into any that the user has written out.
pub(super) fn add(invocation: &mut Invocation) {
    let rules = permission_rules(invocation);
    let hooks = if invocation.interactive { &HOOKS[..] } else { &[] };
    let mut arguments = Arguments(invocation);
    let users = arguments.find(&["--settings"]).pop();
    let mut settings =
        users.as_ref().map_or(Some(json!({})), |users| serde_json::from_str(&users.value).ok());
    for (kind, rule) in &rules {
        settings =
            settings.and_then(|settings| with_item(settings, ["permissions", kind], rule.as_str().into()));
    }
    for (event, command) in hooks {
        let hook = json!({ "hooks": [{ "type": "command", "command": command }] });
        settings = settings.and_then(|settings| with_item(settings, ["hooks", event], hook));
    }
    match (settings.map(|settings| settings.to_string()), users) {
        _ if rules.is_empty() && hooks.is_empty() => {}
        (Some(settings), _) if settings.len() > LONGEST => {
            invocation.notices.push("Claude's permission rules are too many to be passed on".to_owned());
        }
        (Some(settings), Some(users)) => arguments.replace(users, &["--settings", &settings]),
        (Some(settings), None) => arguments.add(&["--settings", &settings]),
        // The user's settings are in a file, which may hold secrets and so stays out of the arguments.
        (None, _) => {
            for (kind, rule) in &rules {
                arguments.add(&[if *kind == "allow" { "--allowedTools" } else { "--disallowedTools" }, rule]);
            }
            if !hooks.is_empty() {
                let notice =
                    "With a `--settings` file of your own, Claude cannot tell which conversation to resume";
                invocation.notices.push(notice.to_owned());
            }
        }
    }
}

/// `None` if the settings have something else where that list should be.
fn with_item(mut settings: Value, [table, list]: [&str; 2], item: Value) -> Option<Value> {
    let table = settings.as_object_mut()?.entry(table).or_insert(json!({}));
    table.as_object_mut()?.entry(list).or_insert(json!([])).as_array_mut()?.push(item);
    Some(settings)
}

/// Each rule with its kind. They come from the user's checkout, never from files that the agent can edit.
fn permission_rules(invocation: &Invocation) -> Vec<(&'static str, String)> {
    let Invocation { project, checkout, subfolder, verify, .. } = invocation;
    let here = checkout.join(subfolder);
    let shared = [checkout, &here].map(|folder| folder.join(".claude/settings.json"));
    let local = [project, checkout, &here].map(|folder| folder.join(".claude/settings.local.json"));
    let mut rules: Vec<_> = shared.iter().chain(&local).flat_map(|file| rules_in(file)).collect();
    // A rule is written `Tool(content)`, so brackets in the content need a backslash.
    let escaped =
        |command: &String| command.trim().replace('\\', r"\\").replace('(', r"\(").replace(')', r"\)");
    rules.extend(verify.iter().map(|command| ("allow", format!("Bash({})", escaped(command)))));
    rules.extend(invocation.tool_server.iter().map(|_| ("allow", format!("mcp__{TOOL_SERVER}"))));
    rules.sort();
    rules.dedup();
    rules
}

/// A file that cannot be read has been reported with the rest of the config.
fn rules_in(file: &Path) -> Vec<(&'static str, String)> {
    let settings = read_json_settings(file).ok().flatten().unwrap_or_default();
    let of_kind = |kind| items(&settings["permissions"][kind]).filter_map(text).map(move |rule| (kind, rule));
    ["allow", "ask", "deny"].into_iter().flat_map(of_kind).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::fixture::invocation;

    fn with_rules(line: &str) -> Vec<String> {
        let project = tempfile::tempdir().unwrap();
        let folder = project.path().join(".claude");
        std::fs::create_dir(&folder).unwrap();
        let shared = r#"{"permissions": {"deny": ["Read(.env)"], "defaultMode": "bypassPermissions"}}"#;
        std::fs::write(folder.join("settings.json"), shared).unwrap();
        std::fs::write(folder.join("settings.local.json"), r#"{"permissions": {"allow": ["Bash(ls)", 1],}}"#)
            .unwrap();
        let mut invocation = invocation(line);
        (invocation.project, invocation.checkout) = (project.path().into(), project.path().into());
        invocation.verify = vec!["(make)".into()];
        add(&mut invocation);
        invocation.command.into_iter().skip(3).map(|word| word.into_string().unwrap()).collect()
    }

    #[test]
    fn rules_join_the_users_own_settings_or_go_beside_their_file() {
        let merged =
            with_rules(r#"claude -p TASK --settings={"model":"m","permissions":{"allow":["Edit"]}}"#);
        let permissions = json!({ "allow": ["Edit", r"Bash(\(make\))", "Bash(ls)"], "deny": ["Read(.env)"] });
        assert_eq!(merged, ["--settings", &json!({ "model": "m", "permissions": permissions }).to_string()]);
        assert_eq!(
            with_rules("claude -p TASK --settings mine.json").join(" "),
            r"--settings mine.json --allowedTools Bash(\(make\)) --allowedTools Bash(ls) --disallowedTools Read(.env)"
        );
    }
}
