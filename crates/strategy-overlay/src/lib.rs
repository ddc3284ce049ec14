//! Each session gets a copy-on-write view of a frozen checkout, and a git directory of its own.
//!
//! The strategy's store holds `layers/<id>/`, which sessions share and nothing changes, and
//! `views/<environment>/`, with all that one session has written.

#![warn(missing_docs)]

mod base;
mod driver;
mod included;
mod layer;
mod layers;
mod store;
#[cfg_attr(not(target_os = "linux"), path = "system/other.rs")]
#[cfg_attr(target_os = "linux", path = "system/linux.rs")]
mod system;
mod upper;
mod view;

use std::collections::BTreeMap;
use std::ffi::OsString;

use async_trait::async_trait;
use strawpot_git::{Files, PrivateRepository, Repository, Sharing};
use strawpot_orchestrator::{
    Collected, Created, Environment, Export, GitDirectory, IsolationStrategy, Process, ProcessSpec, Project,
    Protection, Sensitivity, Setting, SettingKind, StrategyError, StrategyResult, Sweep, blocking, host,
};

use crate::driver::Driver;
use crate::layers::Layers;
use crate::store::Store;
use crate::view::{Stack, View};

/// The `overlay` isolation strategy, which mounts a copy-on-write view for each session.
///
/// Mounting needs Linux, with either OverlayFS or fuse-overlayfs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Overlay;

#[async_trait]
impl IsolationStrategy for Overlay {
    fn name(&self) -> &'static str {
        "overlay"
    }

    fn protection(&self) -> Protection {
        Protection::Repository
    }

    fn closes_networks(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<Setting> {
        let drivers = SettingKind::Choice(vec!["auto", Driver::Kernel.name(), Driver::Fuse.name()]);
        let driver = Setting::new("driver", drivers, Sensitivity::Never).with_default("auto");
        vec![
            driver
                .about("What mounts the overlay: the kernel, fuse-overlayfs, or the first of them that can."),
        ]
    }

    fn confines_by_default(&self) -> bool {
        true
    }

    async fn check(
        &self,
        _: &Project,
        environment: &Environment,
        program: Option<&OsString>,
    ) -> StrategyResult<()> {
        let environment = environment.clone();
        // A session that is being resumed stays with the driver that wrote its files.
        blocking(move || match View::of(&environment).mount()? {
            Some(_) => Ok(()),
            None => Driver::choose(&environment).map(drop),
        })
        .await?;
        host::require_program(program).await
    }

    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created> {
        let (repository, environment) = (project.require_repository()?, environment.clone());
        let (created, warning) = blocking(move || {
            let driver = Driver::choose(&environment)?;
            Ok((create(&repository, &environment, driver)?, driver.warning_if_new(&environment.store)))
        })
        .await?;
        if let Some(warning) = warning {
            project.notice(warning.to_owned()).await;
        }
        Ok(created)
    }

    async fn spawn(
        &self,
        project: &Project,
        environment: &Environment,
        process: ProcessSpec,
    ) -> StrategyResult<Box<dyn Process>> {
        let view = View::of(environment);
        let git = GitDirectory::Private(view.git_dir());
        blocking(move || view.mount()?.ok_or_else(|| view.lost())).await?;
        host::spawn_with_git(project, environment, process, git).await
    }

    async fn stop(&self, environment: &Environment) -> StrategyResult<()> {
        host::stop(environment).await?;
        let view = View::of(environment);
        blocking(move || view.settle()).await
    }

    async fn export(&self, _: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
        let (view, files) = (View::of(environment), environment.path.clone());
        blocking(move || {
            let Some(stack) = view.mount()? else { return Ok(None) };
            let mut export = Export::new(files, GitDirectory::Private(view.git_dir()));
            export.touched = view.touched(&stack);
            Ok(Some(export))
        })
        .await
    }

    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let (repository, environment) = (project.require_repository()?, environment.clone());
        blocking(move || {
            let view = View::of(&environment);
            view.remove(&environment)?;
            Ok(PrivateRepository::new(&repository, &environment.name, &view.git_dir()).release()?)
        })
        .await
    }

    async fn relocate(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let (repository, environment) = (project.require_repository()?, environment.clone());
        blocking(move || {
            let view = View::of(&environment);
            PrivateRepository::new(&repository, &environment.name, &view.git_dir()).relocate()?;
            view.relocate()
        })
        .await
    }

    /// It also mounts again, because whoever asks for a session's path is about to look there.
    async fn describe(&self, environment: &Environment) -> BTreeMap<String, String> {
        let view = View::of(environment);
        let fact = match blocking(move || view.mount()).await {
            Ok(stack) => stack.map(|stack| ("driver".to_owned(), stack.driver.name().to_owned())),
            Err(error) => Some(("not mounted".to_owned(), error.to_string())),
        };
        fact.into_iter().collect()
    }

    async fn collect(&self, _: &Project, sweep: &Sweep) -> StrategyResult<Collected> {
        let (store, dry_run) = (Store::at(&sweep.store), sweep.dry_run);
        blocking(move || {
            if store.exists() { Layers::lock(&store)?.collect(dry_run) } else { Ok(Collected::default()) }
        })
        .await
    }
}

fn create(repository: &Repository, environment: &Environment, driver: Driver) -> StrategyResult<Created> {
    let commit = environment.require_commit()?;
    let view = View::of(environment);
    let (tree, is_sparse) = (repository.tree_of(commit)?, !environment.sparse.is_empty());
    // A layer's files are old, and to give one a new time would copy it anyway.
    let has_own_files = environment.provisions.fresh_times;
    view.begin()?;
    let private = PrivateRepository::new(repository, &environment.name, &view.git_dir());
    let provided = std::thread::scope(|scope| {
        let git =
            scope.spawn(|| private.create(environment.branch.as_deref(), commit, is_sparse, Sharing::Host));
        let included = included::survey(repository, tree, environment)?;

        // Held until the view names its layers, from when nothing evicts them.
        let mut layers = Layers::lock(&Store::at(&environment.store))?;
        let mut stacked = included.freeze(&mut layers)?;
        if !has_own_files {
            let checkout = base::provide(&mut layers, repository, tree, &environment.sparse)?;
            driver.require_plain_names(&checkout)?;
            view.take_index(&layers.store.layer(&checkout[0].id))?;
            stacked.extend(checkout.into_iter().map(|layer| layer.id));
        }
        view.record(&Stack { driver, layers: stacked.clone() })?;
        layers.note_use(&stacked, environment);
        drop(layers);

        git.join().map_err(|_| StrategyError::other("the git directory could not be made"))??;
        Ok::<_, StrategyError>(included.folders())
    })?;
    if has_own_files {
        let files = Files { work_tree: &view.upper(), index_dir: &view.git_dir(), cone: &environment.sparse };
        repository.check_out(files, None, tree)?;
        if let Some(times) = &environment.provisions.times {
            repository.date_files(files, times)?;
        }
    }
    view.mount()?.ok_or_else(|| view.lost())?;
    let mut created = Created::with_git_dir(view.git_dir());
    created.provided = provided;
    Ok(created)
}
