//! The part of a plan that has a session work on a pull request which is already open.

use strawpot_git::{Prompting, Repository, is_valid_branch_name, remote};

use crate::history::base::Base;
use crate::model::{Error, PullRequest, PullRequestState, Result, Step};
use crate::project::Project;
use crate::store::Record;
use crate::store::format::{Publication, Route};
use crate::strategy::{Forge, Forges};

/// Keeps a pull request's commits from `git gc` until the session that starts from them has refs of its own.
const FETCHED_REF: &str = "refs/strawpot/fetched";

/// Fetches the pull request that `name` stands for, makes it the record's, and returns its tip as the base.
pub(super) fn adopt(project: &Project, forges: &Forges, record: &mut Record, name: &str) -> Result<Base> {
    let repository = project.git()?;
    let _working = project.reporter.working(Step::Fetching);
    let pull_request = look_up(project, forges, record, name)?;
    let refuse = |why: String| Error::BadPullRequest(format!("{} {why}", pull_request.url));
    if pull_request.state != PullRequestState::Open {
        return Err(refuse(format!("is {}", pull_request.state)));
    }
    let route = route_of(repository, &pull_request).map_err(refuse)?;
    let base_tip = route.fetch_base(repository, Prompting::Allowed)?;
    let tip = route.head(repository, Prompting::Allowed).fetch(FETCHED_REF)?;
    let tip = tip.ok_or_else(|| refuse(format!("has lost its branch, {}", route.head_name())))?;

    let base = Base {
        commit: tip,
        name: route.head_name(),
        branch: None,
        target: Some(route.base.clone()),
        is_dirty: false,
    };
    record.start.upstream = base_tip.map_or(Ok(None), |base_tip| repository.merge_base(base_tip, tip))?;
    record.landings.publication = Some(Publication {
        route: Some(route),
        others: repository.commits_since(tip, &Vec::from_iter(base_tip))?,
        ..Publication::default()
    });
    record.landings.published = Some(tip);
    record.landings.pull_request = Some(pull_request.url);
    Ok(base)
}

fn look_up(project: &Project, forges: &Forges, record: &Record, name: &str) -> Result<PullRequest> {
    if let Some(forge) = forges.of_url(name) {
        return Ok(forge.look_up(project.top(), name)?);
    }
    let number = name.trim_start_matches(['#', '!']);
    if number.is_empty() || !number.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Error::BadPullRequest(format!(
            "{name:?} is neither the number nor the URL of a pull request"
        )));
    }
    let forge = forge_of(project.git()?, forges, record)?;
    Ok(forge.look_up(project.top(), &forge.find(project.top(), number)?)?)
}

/// The forge that the remote's host is named after, or else the one that `pr_command` speaks to.
fn forge_of<'a>(repository: &Repository, forges: &'a Forges, record: &Record) -> Result<&'a dyn Forge> {
    let address = remote::address(repository, &remote::followed(repository, None).ok_or(Error::NoRemote)?);
    let forge = forges.of_host(remote::split_address(&address).0);
    forge.or_else(|| forges.of_command(&record.config.session.pr_command)).ok_or_else(|| {
        Error::BadPullRequest("The project's forge is not known, so give the pull request's URL".to_owned())
    })
}

/// Otherwise the rest of a sentence that says why there is none.
fn route_of(repository: &Repository, pull_request: &PullRequest) -> std::result::Result<Route, String> {
    let PullRequest { base_project, head_project, base_branch, head_branch, .. } = pull_request;
    let remote_with = |project: &str, address: fn(&Repository, &str) -> String| {
        let has_it = |name: &String| {
            let path = format!("/{}", remote::split_address(&address(repository, name)).1.to_lowercase());
            path.ends_with(&format!("/{}", project.to_lowercase()))
        };
        remote::all(repository).into_iter().find(has_it)
    };
    let base_remote = remote_with(base_project, remote::address)
        .ok_or_else(|| format!("is on {base_project}, which is none of this project's remotes"))?;
    let is_plain = |name: &str| is_valid_branch_name(name) && !name.starts_with('-');
    if ![head_project, base_branch, head_branch].into_iter().all(|name| is_plain(name)) {
        return Err("has no branch that git could fetch".to_owned());
    }
    let known = remote_with(head_project, remote::push_address);
    Ok(Route {
        fork: known.is_none().then(|| head_project.clone()),
        remote: known.unwrap_or_else(|| base_remote.clone()),
        branch: head_branch.clone(),
        base_remote,
        base: base_branch.clone(),
    })
}
