//! The variables that a session's processes inherit from the user's shell.
//!
//! An active virtual environment, direnv or a plain `PYTHONPATH` leads into the user's checkout. Left
//! as it is, an agent would run the user's code in place of its own, and `verify` would check that.

mod redirect;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use strawpot_git::Observer;

use self::redirect::Redirect;
use super::leaks;
use crate::context::Context;
use crate::session::{Held, Record};
use crate::{Environment, Notice, Protection};

/// These say where the user is and keeps things, and lead to no code.
const UNCHANGED: &[&str] = &["HOME", "OLDPWD", "PWD", "SHELL", "TMPDIR", "_"];
const UNCHANGED_STARTS: &[&str] = &["DIRENV_", "GIT_", "STRAWPOT_", "XDG_"];
const PYTHON_ENVIRONMENTS: &[&str] = &["CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV"];
/// cargo gives every checkout's build the same file names, so in a shared folder a build that runs
/// beside the gate would replace what the gate is about to test.
const CARGO_FOLDERS: &[&str] = &["CARGO_BUILD_BUILD_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_TARGET_DIR"];

#[derive(Default)]
pub(super) struct Inherited {
    /// New values, for those that must not be inherited as they are.
    pub(super) changed: Vec<(OsString, OsString)>,
    redirected: Vec<String>,
    leading_out: Vec<String>,
    deactivated: Vec<PathBuf>,
}

impl Inherited {
    fn new(variables: BTreeMap<OsString, OsString>, redirect: &Redirect) -> Self {
        let mut inherited = Self::default();
        for (name, value) in variables {
            let label = name.to_string_lossy().into_owned();
            if UNCHANGED.contains(&label.as_str())
                || UNCHANGED_STARTS.iter().any(|start| label.starts_with(start))
            {
                continue;
            }
            let (mut new, leads_out) = redirect.value(&value, label.ends_with("PATH"));
            inherited.redirected.extend((new != value).then(|| label.clone()));
            inherited.leading_out.extend(leads_out.then(|| label.clone()));
            if label == "PATH" {
                let folders = std::env::split_paths(&new).filter(|folder| {
                    !folder.parent().is_some_and(|prefix| inherited.deactivates(prefix, redirect))
                });
                new = std::env::join_paths(folders).unwrap_or(new);
            } else if PYTHON_ENVIRONMENTS.contains(&label.as_str())
                && inherited.deactivates(new.as_ref(), redirect)
            {
                new.clear();
            }
            inherited.changed.extend((new != value).then_some((name, new)));
        }
        inherited
    }

    /// Whether `prefix` is a Python environment in which the user's checkout is installed.
    fn deactivates(&mut self, prefix: &Path, redirect: &Redirect) -> bool {
        let is_python = prefix.is_absolute()
            && ["pyvenv.cfg", "conda-meta"].iter().any(|mark| prefix.join(mark).exists());
        let imports = |checkout: &PathBuf| {
            leaks::editable_installs(prefix, checkout).iter().any(|(_, code)| redirect.is_in_a_checkout(code))
        };
        let is_unfit = is_python && redirect.checkouts.iter().any(imports);
        if is_unfit && !self.deactivated.iter().any(|known| known == prefix) {
            self.deactivated.push(prefix.to_owned());
        }
        is_unfit
    }

    /// An agent may itself be installed in the checkout, where the new PATH no longer leads.
    pub(super) fn locate(&self, program: &OsStr, agent: &str) -> OsString {
        let path = self.changed.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path);
        let is_lost = |path: &&OsString| {
            !agent.is_empty()
                && which::which_in_global(program, Some(path))
                    .map_or(true, |mut found| found.next().is_none())
        };
        let is_bare = !program.as_encoded_bytes().contains(&b'/');
        let found = path.filter(is_lost).filter(|_| is_bare).and_then(|_| which::which(program).ok());
        found.map_or_else(|| program.to_owned(), PathBuf::into_os_string)
    }

    pub(super) fn notices(self) -> impl Iterator<Item = Notice> {
        let Self { redirected, leading_out, deactivated, .. } = self;
        let notices = [
            (!redirected.is_empty()).then_some(Notice::VariablesRedirected(redirected)),
            (!leading_out.is_empty()).then_some(Notice::VariablesLeadOut(leading_out)),
            (!deactivated.is_empty()).then_some(Notice::PythonDeactivated(deactivated)),
        ];
        notices.into_iter().flatten()
    }
}

impl Context {
    pub(super) fn inherited_variables(&self, record: &Record, environment: &Environment) -> Inherited {
        let protection = self.protection(&record.config.isolation);
        // A container inherits nothing.
        if !record.is_isolated() || protection >= Some(Protection::Host) {
            return Inherited::default();
        }
        let mut checkouts = Vec::from(
            [&record.origin, self.project.root(), self.project.top(), &self.home.worktrees()]
                .map(Path::to_owned),
        );
        let linked = self.project.repository().and_then(|repository| repository.checkouts().ok());
        let linked = linked.into_iter().flatten().map(|checkout| checkout.work_tree);
        checkouts.extend(linked.filter(|folder| !folder.starts_with(self.home.root())));
        let redirect = Redirect {
            checkouts,
            sessions: self.home.worktrees(),
            home: self.home.root().to_owned(),
            users_home: std::env::var_os("HOME").map(PathBuf::from),
            own: environment.path.clone(),
        };
        let mut inherited = Inherited::new(std::env::vars_os().collect(), &redirect);
        if environment.branch.is_none() {
            let shared = CARGO_FOLDERS.iter().filter(|name| std::env::var_os(name).is_some());
            inherited
                .changed
                .extend(shared.map(|name| (name.into(), environment.path.join("target").into())));
        }
        if let Some(repository) = self.project.repository().filter(|_| protection == Some(Protection::Files))
        {
            inherited.changed.push(Observer::new(repository, &environment.name).variable_for_agent());
        }
        inherited
    }
}

impl Held<'_> {
    pub(crate) fn announce_variables(&mut self, environment: &Environment) {
        if !std::mem::replace(&mut self.variables_announced, true) {
            let notices = self.context.inherited_variables(&self.record, environment).notices();
            notices.for_each(|notice| self.context.notice(notice));
        }
    }
}
