//! Every key that the config has.

use serde_json::json;
use strawpot_network::{BaseUrl, Rule};

use super::catalog::{AUTO, Catalog};
use super::resolved::Delegation;
use super::setting::Sensitivity::{
    Always, IfAdding, IfCommands, IfDropping, IfExposingKeys, IfLessIsolated, IfLooser, IfLowered, IfOff,
    IfRaised, Never, OneOf, Unless,
};
use super::setting::Setting;
use super::setting::SettingKind::{
    Arguments, Choice, Command, Count, Duration, Flag, Folders, PositiveCount, Tasks, Template, Text, Texts,
    Variables,
};
use crate::model::{MergeStrategy, NetworkAccess};

/// Our own keys, and those of the strategies.
pub(super) struct Schema {
    /// In the order in which users see them listed.
    pub(super) settings: Vec<Setting>,
}

impl Schema {
    pub(super) fn new(catalog: &Catalog) -> Self {
        let mut settings = [top_keys(catalog), network_keys(), session_keys(), worktree_keys()].concat();
        for strategy in &catalog.strategies {
            settings.extend(strategy.settings.iter().map(|setting| setting.under(&[strategy.name])));
        }
        // A role may override any of the keys so far.
        let in_role = |setting: &Setting| Setting { default: None, ..setting.under(&["roles", "*"]) };
        let overrides: Vec<_> = settings.iter().map(in_role).collect();
        settings.extend(overrides);
        settings.extend(keys_of_named_tables());
        settings.extend(provider_keys());
        Self { settings }
    }

    /// The settings at or below `path`.
    pub(super) fn below<'a>(&'a self, path: &'a [String]) -> impl Iterator<Item = &'a Setting> {
        self.settings.iter().filter(move |setting| {
            setting.path.len() >= path.len()
                && setting.path.iter().zip(path).all(|(expected, key)| expected == key || *expected == "*")
        })
    }

    pub(super) fn find<'a>(&'a self, path: &'a [String]) -> Option<&'a Setting> {
        self.below(path).find(|setting| setting.path.len() == path.len())
    }
}

fn top_keys(catalog: &Catalog) -> Vec<Setting> {
    let mut isolations: Vec<_> = catalog.strategies.iter().map(|strategy| strategy.name).collect();
    if !catalog.automatic.is_empty() {
        isolations.push(AUTO);
    }
    let default_isolation = isolations.first().copied().unwrap_or_default();
    vec![
        Setting::new("isolation", Choice(isolations), IfLessIsolated)
            .about("How a session is kept apart from your checkout.")
            .with_default(default_isolation),
        Setting::new("agent", Text, IfExposingKeys)
            .about("The agent to run. By default, the first preset that is on PATH."),
        Setting::new("confine", Flag, IfOff).about(
            "Make your checkout, other sessions and the records read-only to the agent. Needs bubblewrap.",
        ),
        Setting::new("hide", Texts, IfDropping)
            .checked_by(is_plain_path)
            .about("Files and folders that a confined agent cannot read, such as ~/.ssh.")
            .with_default(json!([])),
    ]
}

fn network_keys() -> Vec<Setting> {
    vec![
        Setting::new("network.access", Choice(NetworkAccess::NAMES.to_vec()), IfLooser)
            .about("What a session's processes can reach: anything, the listed hosts, or nothing.")
            .with_default("open"),
        Setting::new("network.allow", Texts, IfAdding)
            .checked_by(is_host)
            .about("The hosts of an allow-list, such as example.org, *.example.com or 10.0.0.5:8080.")
            .with_default(json!([])),
    ]
}

fn session_keys() -> Vec<Setting> {
    let pr_placeholders =
        &["base_branch", "session_branch", "session_id", "message", "title", "body", "head"];
    let pr_command =
        ["gh", "pr", "create", "--fill", "--base", "{base_branch}", "--head", "{session_branch}"];
    let branch_placeholders = &["session_id", "base", "date", "uuid", "role"];
    vec![
        Setting::new("session.merge_strategy", Choice(MergeStrategy::NAMES.to_vec()), OneOf(&["pr", "auto"]))
            .about("What becomes of a session's work.")
            .with_default("ask"),
        Setting::new("session.pr_command", Command(pr_placeholders), Always)
            .about("Opens the pull request, once the branch is pushed.")
            .with_default(pr_command),
        Setting::new("session.branch_template", Template(branch_placeholders), Never)
            .about("The name of a session's branch.")
            .with_default("strawpot/{session_id}"),
        Setting::new("session.setup", Texts, Always)
            .about("Shell commands that run in a new environment, before the agent.")
            .with_default(json!([])),
        Setting::new("session.verify", Texts, Always)
            .about("Shell commands that must pass on the merged result before it lands.")
            .with_default(json!([])),
        Setting::new("session.verify_timeout", Duration, Never)
            .about("How long setup and verify together may take on the merged result.")
            .with_default("30m"),
        Setting::new("session.verify_jobs", PositiveCount, Never)
            .about("How many sessions in a landing queue are verified at once, each on top of those ahead.")
            .with_default(1),
        Setting::new("session.verify_cache", Flag, Never)
            .about("Carry the cache folders that verify has built, such as target, over to its next run.")
            .with_default(true),
        Setting::new("session.commit_hooks", Flag, IfLowered)
            .about("Run pre-commit and commit-msg on the commits that strawpot makes, where verify runs.")
            .with_default(false),
        Setting::new("session.teardown", Texts, Always)
            .about("Shell commands that run before an environment is removed.")
            .with_default(json!([])),
        Setting::new("session.notify_command", Arguments, Always)
            .about("Runs with the session's JSON on stdin when it starts waiting, ends or is held.")
            .with_default(json!([])),
        Setting::new("session.fix_attempts", Count, Never)
            .about("How often a conflict or a failed verify goes back to the agent.")
            .with_default(0),
        Setting::new("session.max_parallel", Count, Never)
            .about("How many sessions of the project run at once; 0 for no limit.")
            .with_default(0),
        Setting::new("session.max_delegates", Count, IfRaised)
            .about("How many unfinished delegates a lead may have, with those of its delegates.")
            .with_default(Delegation::default().max_delegates),
        Setting::new("session.max_delegation_depth", Count, IfRaised)
            .about("How many levels of delegates there may be below a lead.")
            .with_default(Delegation::default().max_delegation_depth),
        Setting::new("session.cleanup_period_days", Count, IfLowered)
            .about("How long finished sessions can be undone or brought back.")
            .with_default(30),
    ]
}

fn worktree_keys() -> Vec<Setting> {
    vec![
        Setting::new("worktree.base_ref", Text, Never)
            .checked_by(is_not_empty)
            .about("Where sessions start: head, fresh, dirty or any revision.")
            .with_default("head"),
        Setting::new("worktree.sparse_paths", Folders, Never)
            .about("Check out only these folders, and hold back changes outside them.")
            .with_default(json!([])),
        Setting::new("worktree.symlink_directories", Folders, Never)
            .about("Folders of your checkout to link into each session.")
            .with_default(json!([])),
        Setting::new("worktree.include", Texts, Never)
            .about("Ignored files and folders to copy into each session, in gitignore syntax.")
            .with_default(json!([])),
    ]
}

/// The keys of the tables that users name: roles, agents and teams.
fn keys_of_named_tables() -> Vec<Setting> {
    vec![
        Setting::new("roles.*.prompt", Text, Never).about("What the agent is told, beside its task."),
        Setting::new("roles.*.read_only", Flag, IfLowered)
            .about("A reviewer: it sees your uncommitted work, and nothing that it changes lands."),
        Setting::new("roles.*.delegate", Flag, IfRaised).about(
            "A lead: its agent gets tools to start sessions of its own, and to land them on its branch.",
        ),
        Setting::new("agents.*.command", Arguments, Always)
            .about("The arguments for a person at a terminal."),
        Setting::new("agents.*.task_command", Arguments, Always)
            .about("The arguments for an unattended task."),
        Setting::new("agents.*.resume_command", Arguments, Always)
            .about("The arguments that continue a {conversation} at a terminal."),
        Setting::new("agents.*.resume_task_command", Arguments, Always)
            .about("The arguments that continue a {conversation} with an unattended task."),
        Setting::new("agents.*.env", Variables, Always)
            .about("NAME passes a variable into a container; NAME=value sets one."),
        Setting::new("agents.*.pad_leading_dash", Flag, Never)
            .about("Put a space before a task that starts with a dash, so that it is not read as a flag."),
        Setting::new("agents.*.own_files", Folders, Never)
            .about("Files and folders that the agent keeps for itself, which never land."),
        Setting::new("agents.*.local_files", Folders, Never)
            .about("The user's own instructions for the agent, in any folder. Ignored ones are copied in."),
        Setting::new("agents.*.conversation_files", Folders, Always)
            .about("Where, below its HOME, the agent keeps conversations. They outlast a container."),
        Setting::new("teams.*.tasks", Tasks, IfCommands).about("One session each."),
    ]
}

/// How an agent reaches its model.
fn provider_keys() -> Vec<Setting> {
    // Even an empty value would undo a preset's, and so let the real key in.
    let any_value = Unless(&[]);
    vec![
        Setting::new("agents.*.hosts", Texts, IfAdding)
            .checked_by(is_host)
            .about("The hosts that an allow-list gains where the agent runs."),
        Setting::new("agents.*.keys", Texts, any_value)
            .checked_by(is_variable_name)
            .about("The variables that can hold its key. Under an allow-list it gets a stand-in."),
        Setting::new("agents.*.key_prefixes", Texts, any_value)
            .checked_by(is_not_empty)
            .about("How its keys begin. A closed network takes any such key out of settings files."),
        Setting::new("agents.*.key_help", Text, any_value)
            .about("How to get a key, for a user who has none."),
        Setting::new("agents.*.base_url", Text, any_value)
            .checked_by(|url| url.parse::<BaseUrl>().map(drop))
            .about("The only place that the proxy sends the real key to."),
        Setting::new("agents.*.base_url_variable", Text, any_value)
            .checked_by(is_variable_name)
            .about("The variable in which it takes another base URL. It is set to the proxy's."),
        Setting::new("agents.*.login_files", Texts, any_value)
            .about("Where it saves a login, from ~ or a $VARIABLE. A closed network hides them."),
    ]
}

fn is_not_empty(text: &str) -> Result<(), String> {
    if text.is_empty() { Err("must not be empty".to_owned()) } else { Ok(()) }
}

fn is_host(text: &str) -> Result<(), String> {
    text.parse::<Rule>().map(drop)
}

/// The error quotes nothing, since a key may have been written in place of its name.
fn is_variable_name(text: &str) -> Result<(), String> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name { Ok(()) } else { Err("takes only the names of variables".to_owned()) }
}

/// What only a shell would understand names no file, and so would silently hide nothing.
fn is_plain_path(text: &str) -> Result<(), String> {
    let is_others_home = text.starts_with('~') && text != "~" && !text.starts_with("~/");
    if text.is_empty() || text != text.trim() || text.contains(['$', '*', '\\']) || is_others_home {
        return Err(format!("takes paths such as \"~/.ssh\", with no variable or pattern, not {text:?}"));
    }
    Ok(())
}
