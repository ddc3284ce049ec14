//! What a linked worktree shares with the project, and can therefore change for everyone: hooks, config and the stash.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{Context as _, children, read_if_exists};
use strawpot_git::Repository;

use crate::project::short_hash;
use crate::session::store::to_json;
use crate::session::{Held, Warning};
use crate::{Oid, Protection, Result};

/// Everyday commands write these, strawpot's among them.
const ROUTINE_KEYS: &[&str] = &["branch.", "core.repositoryformatversion", "extensions.worktreeconfig"];
/// No more than this of a hook is read.
const LARGEST_HOOK: u64 = 1 << 20;

/// How they were at the last look. It holds digests, because a value may be a secret.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    config_file: String,
    config: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
    stash: Vec<Oid>,
}

/// Each thing by the name that people know it under, with its content.
type Contents = BTreeMap<String, Vec<u8>>;

fn digests(contents: &Contents) -> BTreeMap<String, String> {
    contents.iter().map(|(name, content)| (name.clone(), short_hash(content))).collect()
}

fn shared_files(repository: &Repository) -> Result<Contents> {
    let common_dir = repository.common_dir();
    let mut files = vec![common_dir.join("info/attributes"), common_dir.join("info/exclude")];
    for folder in [common_dir.join("hooks")]
        .into_iter()
        .chain(repository.hooks_path().filter(|path| path.is_absolute()))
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

impl Held<'_> {
    fn seen_file(&self) -> PathBuf {
        self.folder().join("shared-git.json")
    }

    fn last_seen(&self) -> Result<Option<Seen>> {
        Ok(read_if_exists(&self.seen_file())?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    /// The first call for a session only notes how things are.
    pub(crate) fn warn_of_shared_git(&mut self) {
        if self.context.protection(&self.record.config.isolation) == Some(Protection::Files) {
            let compared = self.compare_shared_git();
            self.context
                .tolerate(|| "look for changes to the project's hooks and config".to_owned(), compared);
        }
    }

    fn compare_shared_git(&mut self) -> Result<()> {
        let repository = self.repository()?;
        let before = self.last_seen()?;
        let config_file =
            short_hash(&read_if_exists(&repository.common_dir().join("config"))?.unwrap_or_default());
        let unchanged = before.as_ref().filter(|before| before.config_file == config_file);
        let mut contents = if unchanged.is_some() { Contents::new() } else { shared_config(repository)? };
        let config = unchanged.map_or_else(|| digests(&contents), |before| before.config.clone());
        let files = shared_files(repository)?;
        let stash =
            before.as_ref().map_or_else(|| repository.stash_list(), |before| Ok(before.stash.clone()))?;
        let now = Seen { config_file, config, files: digests(&files), stash };
        contents.extend(files);
        if let Some(before) = before {
            let names =
                changed(&before.files, &now.files).into_iter().chain(changed(&before.config, &now.config));
            self.warn_of_changes(names.collect(), &contents);
        }
        // Not synced: if it is lost, the next look only begins anew.
        Ok(std::fs::write(self.seen_file(), to_json(&now)?).doing("write", &self.seen_file())?)
    }

    fn warn_of_changes(&mut self, mut names: BTreeSet<String>, contents: &Contents) {
        if names.is_empty() {
            return;
        }
        // The gate's folder has the same name, with an ending.
        let folder = self.path().as_os_str().as_encoded_bytes();
        let leads_here = |name: &&String| {
            contents.get(*name).is_some_and(|text| text.windows(folder.len()).any(|part| part == folder))
        };
        let mut leading_here: BTreeSet<_> = names.iter().filter(leads_here).cloned().collect();
        let mut earlier_names = Vec::new();
        for earlier in &self.record.warnings {
            match earlier {
                Warning::SharedGitLeadsHere(earlier) => {
                    leading_here.extend(earlier.iter().filter(|name| !names.contains(*name)).cloned())
                }
                Warning::SharedGitChanged(earlier) => earlier_names.extend(earlier.iter().cloned()),
                _ => {}
            }
        }
        names.extend(earlier_names);
        self.record.warn(Warning::SharedGitChanged(names.difference(&leading_here).cloned().collect()));
        self.record.warn(Warning::SharedGitLeadsHere(Vec::from_iter(leading_here)));
    }

    /// git cannot give a worktree a stash of its own, so `git stash pop` takes whoever's entry is newest.
    /// An entry counts as the session's if it was made on its branch, or on one that it has `visited`.
    pub(super) fn warn_of_stash(&mut self, visited: &BTreeSet<String>) -> Result<()> {
        let Some(Seen { stash: listed_at_start, .. }) = self.last_seen()? else { return Ok(()) };
        let (repository, record) = (self.repository()?, &self.record);
        let own = repository
            .diff_trees(repository.tree_of(record.start_point()?)?, repository.tree_of(record.work()?)?)?;
        let own: BTreeMap<_, _> = own.into_iter().map(|change| (change.path, change.after)).collect();
        let (mut left, mut taken) = (BTreeSet::new(), BTreeSet::new());
        for entry in repository.stashed_since(record.created_at.into(), &listed_at_start)? {
            let is_own = (entry.branch == record.branch()? || visited.contains(&entry.branch))
                && !listed_at_start.contains(&entry.commit);
            for change in repository.stashed_changes(entry.commit)? {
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
        self.record.warn(Warning::LeftInStash(Vec::from_iter(left)));
        self.record.warn(Warning::TakenFromStash(Vec::from_iter(taken)));
        Ok(())
    }
}
