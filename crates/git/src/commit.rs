//! Reading and making commits. No hook runs for any of them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use bstr::ByteSlice;
use gix::objs::Kind;

use crate::command::Git;
use crate::{Error, Oid, Repository, Result, objects};

const STAND_IN_NAME: &str = "strawpot";
const STAND_IN_EMAIL: &str = "strawpot@localhost";
/// An operation can take hours, in which the user may change their address or their time zone.
const IDENTITY_LASTS: Duration = Duration::from_secs(1);

/// A commit object, parsed as far as is needed to make it again.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The commit's top tree.
    pub tree: Oid,
    /// In git's order: the first is the commit that this one was made on.
    pub parents: Vec<Oid>,
    /// The whole message, in the commit's own encoding.
    pub message: Vec<u8>,
    author: Vec<u8>,
    encoding: Option<Vec<u8>>,
}

impl Commit {
    /// Whether strawpot named itself as the author, because git knew no identity.
    pub fn has_stand_in_author(&self) -> bool {
        self.author.contains_str(format!("<{STAND_IN_EMAIL}>"))
    }

    fn to_bytes(&self, committer: &[u8]) -> Vec<u8> {
        let parents: String = self.parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let mut text = format!("tree {}\n{parents}author ", self.tree).into_bytes();
        text.extend([&self.author, &b"\ncommitter "[..], committer, b"\n"].concat());
        text.extend(self.encoding.iter().flat_map(|name| [b"encoding ", &name[..], b"\n"].concat()));
        text.extend([b"\n", &self.message[..]].concat());
        text
    }

    /// What a rebase or an amend leaves as it is: the author, the date and the subject.
    #[doc(hidden)]
    pub fn lineage(&self) -> Vec<u8> {
        [&self.author, self.message.lines().next().unwrap_or_default()].join(&b'\n')
    }
}

/// On whose behalf a commit is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authorship {
    /// To keep work safe: never signed, and made with or without an identity.
    Safekeeping,
    /// To become history: signed if the user signs, and subject to `user.useConfigOnly`.
    User,
}

/// Fails if `id` is missing, or is not a commit.
pub fn read(repository: &Repository, id: Oid) -> Result<Commit> {
    let data = repository.read_object(id, "commit")?;
    let (headers, message) = data.split_once_str("\n\n").unwrap_or((&data, b""));
    let values =
        |name: &'static str| headers.lines().filter_map(move |line| line.strip_prefix(name.as_bytes()));
    Ok(Commit {
        tree: Oid::parse(values("tree ").next().unwrap_or_default())?,
        parents: values("parent ").map(Oid::parse).collect::<Result<_>>()?,
        message: message.to_vec(),
        author: values("author ").next().unwrap_or_default().to_vec(),
        encoding: values("encoding ").next().map(<[u8]>::to_vec),
    })
}

/// The message of the commit `id`, as text.
pub fn message(repository: &Repository, id: Oid) -> Result<String> {
    Ok(read(repository, id)?.message.to_str_lossy().trim().to_owned())
}

/// Whether the user has set `commit.gpgsign`.
pub fn is_signing_on(repository: &Repository) -> bool {
    repository.config_flag("commit.gpgsign")
}

/// Writes a commit object. No ref moves.
pub fn create(
    repository: &Repository,
    tree: Oid,
    parents: &[Oid],
    message: &str,
    authorship: Authorship,
) -> Result<Oid> {
    let message = format!("{}\n", message.trim_end()).replace('\0', "");
    let known = repository.identity().clone().filter(|identity| identity.learned.elapsed() < IDENTITY_LASTS);
    if let Some(identity) = known.filter(|_| !is_signed(repository, authorship)) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let [author, committer] = identity
            .people
            .each_ref()
            .map(|(person, zone)| [person, format!(" {now} ").as_bytes(), zone].concat());
        let commit =
            Commit { tree, parents: parents.to_vec(), message: message.into(), author, encoding: None };
        return objects::store_loose(repository, Kind::Commit, &commit.to_bytes(&committer));
    }
    let id = commit_tree(repository, tree, parents, authorship, |git| {
        git.config("i18n.commitEncoding=UTF-8").input(message.clone().into_bytes())
    })?;
    let identity = Identity::on(repository, id);
    *repository.identity() = identity;
    Ok(id)
}

/// Whose name git puts on commits. With it, only the first of several commits takes a git.
#[derive(Clone)]
pub(crate) struct Identity {
    /// The author and the committer, each with their time zone.
    people: [(Vec<u8>, Vec<u8>); 2],
    learned: Instant,
}

impl Identity {
    /// `None` if the commit is by a stand-in, or the user's variables dictate its dates.
    fn on(repository: &Repository, id: Oid) -> Option<Self> {
        let has_fixed_dates =
            ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].iter().any(|name| std::env::var_os(name).is_some());
        let text = repository.read_object(id, "commit").ok()?;
        let person = |header: &str| {
            let line = text.lines().find_map(|line| line.strip_prefix(header.as_bytes()))?;
            let (rest, zone) = line.rsplit_once_str(" ")?;
            Some((rest.rsplit_once_str(" ")?.0.to_vec(), zone.to_vec()))
        };
        (!has_fixed_dates && !text.contains_str(STAND_IN_EMAIL))
            .then_some(Self { people: [person("author ")?, person("committer ")?], learned: Instant::now() })
    }
}

fn is_signed(repository: &Repository, authorship: Authorship) -> bool {
    authorship == Authorship::User && is_signing_on(repository)
}

/// A commit with the author and message of `original`.
pub fn recreate(
    repository: &Repository,
    original: &Commit,
    tree: Oid,
    parents: &[Oid],
    authorship: Authorship,
) -> Result<Oid> {
    let (name, rest) = original.author.split_once_str("<").unwrap_or_default();
    let (email, date) = rest.split_once_str(">").unwrap_or_default();
    let encoding = original.encoding.as_deref().unwrap_or(b"UTF-8");
    commit_tree(repository, tree, parents, authorship, |git| {
        git.env("GIT_AUTHOR_NAME", OsStr::from_bytes(name.trim_ascii()))
            .env("GIT_AUTHOR_EMAIL", OsStr::from_bytes(email))
            .env("GIT_AUTHOR_DATE", format!("@{}", date.trim_ascii().to_str_lossy()))
            .config(format!("i18n.commitEncoding={}", encoding.to_str_lossy()))
            .input(original.message.clone())
    })
}

/// Recreates many commits at the cost of few gits. They can be built on at once, but not read before [`Self::finish`].
pub struct Recreator<'a> {
    repository: &'a Repository,
    authorship: Authorship,
    /// The committer that git gave the first of them. It stays `None` if each must be signed.
    committer: Option<Vec<u8>>,
    unwritten: Vec<Vec<u8>>,
}

impl<'a> Recreator<'a> {
    /// For commits on behalf of `authorship`.
    pub fn new(repository: &'a Repository, authorship: Authorship) -> Self {
        Self { repository, authorship, committer: None, unwritten: Vec::new() }
    }

    /// As [`recreate`], with one parent.
    pub fn recreate(&mut self, original: &Commit, tree: Oid, parent: Oid) -> Result<Oid> {
        let repository = self.repository;
        let Some(committer) = &self.committer else {
            let id = recreate(repository, original, tree, &[parent], self.authorship)?;
            if !is_signed(repository, self.authorship) {
                let text = repository.read_object(id, "commit")?;
                self.committer =
                    text.lines().find_map(|line| line.strip_prefix(b"committer ")).map(<[u8]>::to_vec);
            }
            return Ok(id);
        };
        let text = Commit { tree, parents: vec![parent], ..original.clone() }.to_bytes(committer);
        let id = objects::hash(repository, Kind::Commit, &text)?;
        self.unwritten.push(text);
        Ok(id)
    }

    /// Writes the commits.
    pub fn finish(self) -> Result<()> {
        objects::store(self.repository, Kind::Commit, &self.unwritten)
    }
}

/// Runs `git commit-tree`, to which `describe` adds the message. Without an identity, a stand-in is used.
fn commit_tree(
    repository: &Repository,
    tree: Oid,
    parents: &[Oid],
    authorship: Authorship,
    describe: impl Fn(Git) -> Git,
) -> Result<Oid> {
    let command = || {
        let mut git = repository.git("commit-tree").oid(tree);
        for parent in parents {
            git = git.arg("-p").oid(*parent);
        }
        // commit-tree does not read commit.gpgsign.
        if is_signed(repository, authorship) { git.arg("-S").may_prompt() } else { git }
    };
    let error = match describe(command()).run_oid() {
        Ok(commit) => return Ok(commit),
        Err(error) => error,
    };
    let forbids_stand_in = authorship == Authorship::User && repository.config_flag("user.useconfigonly");
    if forbids_stand_in || has_identity(repository)? {
        return Err(error);
    }
    let mut stand_in = command();
    for role in ["AUTHOR", "COMMITTER"] {
        stand_in = stand_in
            .env(&format!("GIT_{role}_NAME"), STAND_IN_NAME)
            .env(&format!("GIT_{role}_EMAIL"), STAND_IN_EMAIL);
    }
    describe(stand_in).run_oid()
}

fn has_identity(repository: &Repository) -> Result<bool> {
    let knows = |variable| Ok::<_, Error>(repository.git("var").arg(variable).output()?.status.success());
    Ok(knows("GIT_AUTHOR_IDENT")? && knows("GIT_COMMITTER_IDENT")?)
}

/// Turns each `[base, ours, theirs]` of trees into two commits whose common parent has `base`.
///
/// `merge-tree --merge-base` needs git 2.40, whereas this works with 2.38. The same trees always
/// give the same commits.
pub(crate) fn wrap_in_commits(repository: &Repository, merges: &[[Oid; 3]]) -> Result<Vec<(Oid, Oid)>> {
    let mut missing = BTreeMap::new();
    let mut wrap = |tree: Oid, parent: Option<Oid>| {
        let parent = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let person = format!("{STAND_IN_NAME} <{STAND_IN_EMAIL}> 1 +0000");
        let text = format!("tree {tree}\n{parent}author {person}\ncommitter {person}\n\nstrawpot\n");
        let id = objects::hash(repository, Kind::Commit, text.as_bytes())?;
        if !missing.contains_key(&id) && !repository.has_object(id) {
            missing.insert(id, text.into_bytes());
        }
        Ok::<_, Error>(id)
    };
    let mut pairs = Vec::new();
    for [base, ours, theirs] in merges {
        let root = Some(wrap(*base, None)?);
        pairs.push((wrap(*ours, root)?, wrap(*theirs, root)?));
    }
    objects::store(repository, Kind::Commit, &Vec::from_iter(missing.into_values()))?;
    Ok(pairs)
}
