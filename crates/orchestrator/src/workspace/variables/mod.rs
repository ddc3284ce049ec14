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
use super::dependency_links;
use super::isolation::Isolation;
use crate::environment::Environment;
use crate::model::{Notice, Protection};
use crate::project::{Home, Project};
use crate::store::Record;

/// These say where the user is and keeps things, and lead to no code.
const UNCHANGED: &[&str] = &["HOME", "OLDPWD", "PWD", "SHELL", "TMPDIR", "_"];
const UNCHANGED_STARTS: &[&str] = &["DIRENV_", "GIT_", "STRAWPOT_", "XDG_"];
const PYTHON_ENVIRONMENTS: &[&str] = &["CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV"];
/// cargo gives every checkout's build the same file names, so in a shared folder a build that runs
/// beside `verify` would replace what `verify` is about to test.
const CARGO_FOLDERS: &[&str] = &["CARGO_BUILD_BUILD_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_TARGET_DIR"];

/// How the variables of the user's shell differ in an environment.
#[derive(Default)]
pub(crate) struct Inherited {
    /// New values, for those that must not be inherited as they are.
    pub(crate) changed: Vec<(OsString, OsString)>,
    /// The names of those that now lead to the session's files.
    redirected: Vec<String>,
    /// The names of those that still lead into a checkout.
    leading_out: Vec<String>,
    /// The Python environments that were taken out.
    deactivated: Vec<PathBuf>,
}

impl Inherited {
    pub(crate) fn of(
        project: &Project,
        home: &Home,
        isolation: &Isolation<'_>,
        record: &Record,
        environment: &Environment,
    ) -> Self {
        let protection = isolation.protection(record).ok();
        // A container inherits nothing.
        if !record.is_isolated() || protection >= Some(Protection::Host) {
            return Self::default();
        }
        let mut checkouts = Vec::from(
            [&record.origin.checkout, project.root(), project.top(), &home.worktrees()].map(Path::to_owned),
        );
        let linked = project.repository().and_then(|repository| repository.checkouts().ok());
        let linked = linked.into_iter().flatten().map(|checkout| checkout.work_tree);
        checkouts.extend(linked.filter(|folder| !folder.starts_with(home.root())));
        let redirect = Redirect {
            checkouts,
            sessions: home.worktrees(),
            home: home.root().to_owned(),
            users_home: std::env::var_os("HOME").map(PathBuf::from),
            own: environment.path.clone(),
        };
        let mut inherited = Self::new(std::env::vars_os().collect(), &redirect);
        let is_for_verify = environment.branch.is_none();
        if is_for_verify {
            let shared = CARGO_FOLDERS.iter().filter(|name| std::env::var_os(name).is_some());
            inherited
                .changed
                .extend(shared.map(|name| (name.into(), environment.path.join("target").into())));
        }
        if let (Some(repository), Some(Protection::Files)) = (project.repository(), protection) {
            inherited.changed.push(Observer::new(repository, &environment.name).variable_for_agent());
        }
        inherited
    }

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
            dependency_links::editable_installs(prefix, checkout)
                .iter()
                .any(|(_, code)| redirect.is_in_a_checkout(code))
        };
        let is_unfit = is_python && redirect.checkouts.iter().any(imports);
        if is_unfit && !self.deactivated.iter().any(|known| known == prefix) {
            self.deactivated.push(prefix.to_owned());
        }
        is_unfit
    }

    /// An agent may itself be installed in the checkout, where the new PATH no longer leads.
    pub(crate) fn locate_agent(&self, program: &OsStr) -> OsString {
        let is_bare_name = !program.as_encoded_bytes().contains(&b'/');
        if let Some((_, new_path)) = self.changed.iter().find(|(name, _)| name == "PATH")
            && is_bare_name
            && !which::which_in_global(program, Some(new_path)).is_ok_and(|mut found| found.next().is_some())
            && let Ok(on_our_path) = which::which(program)
        {
            return on_our_path.into_os_string();
        }
        program.to_owned()
    }

    pub(crate) fn notices(self) -> impl Iterator<Item = Notice> {
        let Self { redirected, leading_out, deactivated, .. } = self;
        let notices = [
            (!redirected.is_empty()).then_some(Notice::VariablesRedirected(redirected)),
            (!leading_out.is_empty()).then_some(Notice::VariablesLeadOut(leading_out)),
            (!deactivated.is_empty()).then_some(Notice::PythonDeactivated(deactivated)),
        ];
        notices.into_iter().flatten()
    }
}
