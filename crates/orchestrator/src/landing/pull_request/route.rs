//! Where a session's pull request comes from and where it goes, and whether a push would get there.

use strawpot_git::{Oid, Prompting, RemoteBranch, Repository, is_valid_branch_name, remote};

use crate::model::{Error, MergeStrategy, Notice, PullRequest, Reporter, Result, Step};
use crate::store::format::Route;
use crate::store::{LockedSession, Record};

/// Where the work has been pushed or, before that, where git's config says it would go.
pub(crate) fn of(repository: &Repository, record: &Record) -> Result<Route> {
    if let Some(route) = record.landings.route() {
        return Ok(route.clone());
    }
    let base = record.target.clone().ok_or_else(|| Error::NoTarget(record.id.clone()))?;
    Ok(Route {
        remote: remote::for_pushing(repository, &base).ok_or(Error::NoRemote)?,
        fork: None,
        branch: record.branch()?.to_owned(),
        base_remote: remote::for_pull_requests(repository, &base).ok_or(Error::NoRemote)?,
        base,
    })
}

/// The route, with the tip of its freshly fetched base. The session follows a pull request that has got another
/// base. Where no forge has `told` of it, one whose base is gone is taken to be for the remote's default branch.
pub(super) fn follow_base(
    repository: &Repository,
    session: &mut LockedSession,
    told: Option<&PullRequest>,
    prompting: Prompting,
) -> Result<(Route, Option<Oid>)> {
    let mut route = of(repository, &session.record)?;
    let before = route.base.clone();
    if let Some(told) = told.filter(|told| is_valid_branch_name(&told.base_branch)) {
        route.base.clone_from(&told.base_branch);
    }
    let mut tip = route.fetch_base(repository, prompting)?;
    if tip.is_none()
        && session.record.landings.published.is_some()
        && let Some(default) = route.base_branch(repository, prompting).default_name()?
    {
        route.base = default;
        tip = route.fetch_base(repository, prompting)?;
    }
    if route.base != before {
        session.reporter.notice(Notice::NewBase(route.base_name()));
        session.record.target = Some(route.base.clone());
        session.record.landings.publication_mut().route = Some(route.clone());
    }
    Ok((route, tip))
}

/// What `strategy` would land the work on, with its tip. For `pr` that is the remote's branch, as last fetched.
pub(crate) fn target_for(
    repository: &Repository,
    record: &Record,
    strategy: MergeStrategy,
) -> Result<Option<(String, Oid)>> {
    if strategy == MergeStrategy::Pr
        && let Ok(route) = of(repository, record)
        && let Some(tip) = repository.read_ref(&route.tracking_ref())?
    {
        return Ok(Some((route.base_name(), tip)));
    }
    record.target_and_tip(repository)
}

impl Route {
    /// Such as `origin/main`.
    pub(super) fn base_name(&self) -> String {
        format!("{}/{}", self.base_remote, self.base)
    }

    /// Such as `origin/strawpot/fix`.
    pub(crate) fn head_name(&self) -> String {
        format!("{}/{}", self.fork.as_ref().unwrap_or(&self.remote), self.branch)
    }

    pub(super) fn tracking_ref(&self) -> String {
        format!("refs/remotes/{}", self.base_name())
    }

    pub(crate) fn base_branch<'a>(
        &self,
        repository: &'a Repository,
        prompting: Prompting,
    ) -> RemoteBranch<'a> {
        RemoteBranch::fetched_from(repository, &self.base_remote, &self.base, prompting)
    }

    /// Updates the base's remote-tracking branch, and returns its tip if the remote has it.
    pub(crate) fn fetch_base(&self, repository: &Repository, prompting: Prompting) -> Result<Option<Oid>> {
        Ok(self.base_branch(repository, prompting).fetch(&self.tracking_ref())?)
    }

    /// The tip of the pull request's own branch, if the remote has that. A ref of the session keeps its commits.
    pub(super) fn fetch_head(
        &self,
        repository: &Repository,
        record: &Record,
        prompting: Prompting,
    ) -> Result<Option<Oid>> {
        Ok(self.head(repository, prompting).fetch(&record.ref_name("remote"))?)
    }

    pub(crate) fn head<'a>(&self, repository: &'a Repository, prompting: Prompting) -> RemoteBranch<'a> {
        RemoteBranch::pushed_to(repository, &self.push_remote(repository), &self.branch, prompting)
    }

    /// The branch as a pull request on the base names it: `OWNER:BRANCH` if it is in a fork.
    pub(super) fn qualified_head(&self, repository: &Repository) -> String {
        let ours = remote::push_address(repository, &self.push_remote(repository));
        let theirs = remote::address(repository, &self.base_remote);
        match owner(&ours) {
            Some(ours) if owner(&theirs).is_none_or(|theirs| !theirs.eq_ignore_ascii_case(ours)) => {
                format!("{ours}:{}", self.branch)
            }
            _ => self.branch.clone(),
        }
    }

    /// A remote's name, or a fork's address. That is not stored, since it may hold the user's credentials.
    fn push_remote(&self, repository: &Repository) -> String {
        let Some(fork) = &self.fork else { return self.remote.clone() };
        let address = remote::address(repository, &self.remote);
        let path = remote::split_address(&address).1;
        address.rsplit_once(path).map_or(fork.clone(), |(start, end)| format!("{start}{fork}{end}"))
    }
}

/// The name before the project's in an address.
fn owner(address: &str) -> Option<&str> {
    remote::split_address(address).1.rsplit('/').nth(1).filter(|name| !name.starts_with('.'))
}

/// The sentence for a pull request whose base the remote lacks.
pub(super) fn no_base(route: &Route) -> String {
    format!(
        "{} has no branch {}, and the session builds on commits that you have not pushed",
        route.base_remote, route.base
    )
}

/// Fails if the remote shows that the session's work could not be pushed. One that cannot be reached shows nothing.
/// A session that `is_new` must find its branch's name free, too.
pub(crate) fn require_pushable(
    repository: &Repository,
    reporter: &Reporter,
    record: &Record,
    is_new: bool,
) -> Result<Option<Notice>> {
    let route = of(repository, record)?;
    let _working = reporter.working(Step::Fetching);
    let has_base = match route.fetch_base(repository, Prompting::Never) {
        Ok(tip) => tip.is_some(),
        Err(error) => {
            return Ok(Some(Notice::Trouble {
                action: format!("reach {}", route.base_remote),
                cause: error.to_string(),
            }));
        }
    };
    let (head, base) = (route.head(repository, Prompting::Never), record.base()?);
    head.try_push(base).map_err(|error| Error::CannotPush(error.to_string()))?;
    if !has_base
        && record.landings.published.is_none()
        && !repository.is_published(base)?
        && route.base_branch(repository, Prompting::Never).has_any()?
    {
        return Err(Error::CannotPush(no_base(&route)));
    }
    if is_new && record.landings.published.is_none() {
        let is_taken = |tip| !repository.still_contains(base, tip).unwrap_or(false);
        // A fork that wants a password has let `try_push` pass, and tells nothing here either.
        let taken = head.tip().ok().flatten().filter(|tip| is_taken(*tip)).map(|_| route.branch.clone());
        if let Some(existing) = taken.or_else(|| head.in_the_way().ok()?) {
            return Err(Error::BranchInUse {
                wanted: route.branch,
                existing: format!("{}/{existing}", route.remote),
            });
        }
    }
    Ok(None)
}
