//! What a linked worktree shares with the project, and can therefore change for everyone: hooks, config and the stash.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{Context as _, children, read_if_exists};
use strawpot_git::{Oid, Repository, hooks, stash};

use super::isolation::Isolation;
use crate::model::name::short_hash;
use crate::model::{Protection, Result, Warning, to_json};
use crate::project::Project;
use crate::store::{LockedSession, Record};

/// Everyday commands write these, strawpot's among them.
const ROUTINE_KEYS: &[&str] = &["branch.", "core.repositoryformatversion", "extensions.worktreeconfig"];
/// No more than this of a hook is read.
const LARGEST_HOOK: u64 = 1 << 20;

/// The hooks, the config and the stash as they were at the last look. It holds digests, because a value may be a secret.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    config_file: String,
    config: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
    stash: Vec<Oid>,
}

/// Each hook or config key by the name that people know it under, with its content.
type Contents = BTreeMap<String, Vec<u8>>;

fn digests(contents: &Contents) -> BTreeMap<String, String> {
    contents.iter().map(|(name, content)| (name.clone(), short_hash(content))).collect()
}

fn shared_files(repository: &Repository) -> Result<Contents> {
    let common_dir = repository.common_dir();
    let mut files = vec![common_dir.join("info/attributes"), common_dir.join("info/exclude")];
    for folder in [common_dir.join("hooks")]
        .into_iter()
        .chain(hooks::configured_path(repository).filter(|path| path.is_absolute()))
    {
        files.extend(
            children(&folder)?.into_iter().filter(|hook| hook.extension().is_none_or(|end| end != "sample")),
        );
    }
    let read = |file: &Path| {
        let link = file.read_link().unwrap_or_default().into_os_string().into_encoded_bytes();
        let found = file.metadata().ok().filter(|found| found.is_file());
        let text =
            found.as_ref().filter(|found| found.len() <= LARGEST_HOOK).and_then(|_| std::fs::read(file).ok());
        let traits = format!("{:?}", found.map(|found| (found.mode() & 0o111 != 0, found.len())));
        [link, text.unwrap_or_default(), traits.into_bytes()].concat()
    };
    let name =
        |file: &Path| file.strip_prefix(repository.root()).unwrap_or(file).to_string_lossy().into_owned();
    Ok(files
        .iter()
        .filter(|file| file.symlink_metadata().is_ok())
        .map(|file| (name(file), read(file)))
        .collect())
}

fn shared_config(repository: &Repository) -> Result<Contents> {
    let mut config = Contents::new();
    for (key, value) in repository.own_config()? {
        if !ROUTINE_KEYS.iter().any(|routine| key.starts_with(routine)) {
            // The middle of a key can be a URL with a password.
            let name = match key.split_once('.').zip(key.rsplit_once('.')) {
                Some(((section, _), (_, name))) if key.contains(['@', '/']) => format!("{section}.*.{name}"),
                _ => key.clone(),
            };
            config.entry(name).or_default().extend([key.as_bytes(), b"=", &value, b"\n"].concat());
        }
    }
    Ok(config)
}

fn changed(before: &BTreeMap<String, String>, now: &BTreeMap<String, String>) -> BTreeSet<String> {
    before.keys().chain(now.keys()).filter(|name| before.get(*name) != now.get(*name)).cloned().collect()
}

fn seen_file(record: &Record) -> PathBuf {
    record.folder.join("shared-git.json")
}

fn last_seen(record: &Record) -> Result<Option<Seen>> {
    Ok(read_if_exists(&seen_file(record))?.and_then(|text| serde_json::from_slice(&text).ok()))
}

/// Warns if the project's hooks or config have changed since the last call. The first call only takes note.
pub(crate) fn warn_of_changes(project: &Project, isolation: &Isolation<'_>, session: &mut LockedSession) {
    if let (Some(repository), Ok(Protection::Files)) =
        (project.repository(), isolation.protection(&session.record))
    {
        let compared = compare_with_last_seen(repository, &mut session.record);
        session.reporter.tolerate("look for changes to the project's hooks and config", compared);
    }
}

fn compare_with_last_seen(repository: &Repository, record: &mut Record) -> Result<()> {
    let before = last_seen(record)?;
    let config_file =
        short_hash(&read_if_exists(&repository.common_dir().join("config"))?.unwrap_or_default());
    let unchanged = before.as_ref().filter(|before| before.config_file == config_file);
    let mut contents = if unchanged.is_some() { Contents::new() } else { shared_config(repository)? };
    let config = unchanged.map_or_else(|| digests(&contents), |before| before.config.clone());
    let files = shared_files(repository)?;
    let stash = before.as_ref().map_or_else(|| stash::list(repository), |before| Ok(before.stash.clone()))?;
    let now = Seen { config_file, config, files: digests(&files), stash };
    contents.extend(files);
    if let Some(before) = before {
        let names =
            changed(&before.files, &now.files).into_iter().chain(changed(&before.config, &now.config));
        update_warnings(record, names.collect(), &contents);
    }
    // Not synced: if it is lost, the next look only begins anew.
    Ok(std::fs::write(seen_file(record), to_json(&now)?).doing("write", &seen_file(record))?)
}

/// Adds the `names` that have changed to the warnings. `contents` has what each of them holds now.
fn update_warnings(record: &mut Record, mut names: BTreeSet<String>, contents: &Contents) {
    if names.is_empty() {
        return;
    }
    let environments = std::iter::once(&record.environment).chain(&record.verify_environment);
    let folders: Vec<_> = environments.map(|it| it.path.as_os_str().as_encoded_bytes()).collect();
    let leads_here = |name: &&String| {
        let has = |text: &[u8], folder: &[u8]| text.windows(folder.len()).any(|part| part == folder);
        contents.get(*name).is_some_and(|text| folders.iter().any(|folder| has(text, folder)))
    };
    let mut leading_here: BTreeSet<_> = names.iter().filter(leads_here).cloned().collect();
    let mut earlier_names = Vec::new();
    for earlier in &record.warnings {
        match earlier {
            Warning::SharedGitLeadsHere(earlier) => {
                leading_here.extend(earlier.iter().filter(|name| !names.contains(*name)).cloned())
            }
            Warning::SharedGitChanged(earlier) => earlier_names.extend(earlier.iter().cloned()),
            _ => {}
        }
    }
    names.extend(earlier_names);
    record.warn(Warning::SharedGitChanged(names.difference(&leading_here).cloned().collect()));
    record.warn(Warning::SharedGitLeadsHere(Vec::from_iter(leading_here)));
}

/// git cannot give a worktree a stash of its own, so `git stash pop` takes whoever's entry is newest.
/// An entry counts as the session's if it was made on its branch, or on one that it has `visited`.
pub(super) fn warn_of_stash(
    repository: &Repository,
    record: &mut Record,
    visited: &BTreeSet<String>,
) -> Result<()> {
    let Some(Seen { stash: listed_at_start, .. }) = last_seen(record)? else { return Ok(()) };
    let own = repository
        .diff_trees(repository.tree_of(record.start_point()?)?, repository.tree_of(record.work()?)?)?;
    let own: BTreeMap<_, _> = own.into_iter().map(|change| (change.path, change.after)).collect();
    let mut left = BTreeSet::new();
    let mut taken = BTreeSet::new();
    for entry in stash::since(repository, record.created_at.into(), &listed_at_start)? {
        let is_own = (entry.branch == record.branch()? || visited.contains(&entry.branch))
            && !listed_at_start.contains(&entry.commit);
        for change in stash::changes(repository, entry.commit)? {
            let is_in_work = own.get(&change.path) == Some(&change.after);
            match (is_own, is_in_work) {
                (true, false) if entry.is_listed => left.insert(change.path),
                (false, true) if record.captured.files_changed.binary_search(&change.path).is_ok() => {
                    taken.insert(change.path)
                }
                _ => continue,
            };
        }
    }
    record.warn(Warning::LeftInStash(Vec::from_iter(left)));
    record.warn(Warning::TakenFromStash(Vec::from_iter(taken)));
    Ok(())
}
