//! Keeping the mirror and the workspace in step. What travels is a pack, with its length before it and its
//! checksum at its end.

use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, FileLock, create_private_dir, remove_within};
use strawpot_git::transfer::Depot;
use strawpot_git::{Oid, PrivateRepository, Repository};
use strawpot_orchestrator::ignored_files::{CACHE_FOLDERS, CACHE_MARKS, MAX_BYTES, MAX_FILES};
use strawpot_orchestrator::{Created, Environment, Export, Project, StrategyError, StrategyResult, blocking};
use tokio::runtime::Handle;

use crate::mirror::{Extent, Mirror, Parcel, STAYING};
use crate::request::{Request, find};
use crate::{Fault, Remote};

/// git gives up if a file changes while it reads it, and a pack can be damaged on its way.
const TRIES: usize = 4;

/// What the far side has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// The session's workspace.
    Workspace,
    /// Nothing: it is new.
    Nothing,
}

/// One use of the mirror. It runs on a thread of its own, and has the mirror to itself.
struct Transfer<'a> {
    remote: &'a Remote,
    runtime: &'a Handle,
    mirror: Mirror<'a>,
}

impl Remote {
    /// Makes the mirror. The far side gets its files with the first [`Self::send`].
    pub async fn create(&self, project: &Project, extent: Extent) -> StrategyResult<Created> {
        self.alone(project, move |remote, repository, _| {
            extent.save(&remote.folder)?;
            Mirror::create(repository, &remote.environment, &extent)?;
            let mut created = Created::with_git_dir(remote.environment.path.join(".git"));
            created.is_remote = true;
            Ok(created)
        })
        .await
        .map_err(Into::into)
    }

    /// Whether [`Self::create`] has been called.
    pub async fn exists(&self) -> bool {
        let folder = self.folder.clone();
        blocking(move || Ok(Extent::is_saved(&folder))).await.unwrap_or(false)
    }

    /// Sends what has changed here, if anything has. With `is_in_doubt` it also asks whether the far side still has
    /// its workspace. If it has not, it gets all that is here, and the answer is [`Found::Nothing`].
    pub async fn send(&self, project: &Project, is_in_doubt: bool) -> Result<Found, Fault> {
        self.transfer(project, move |transfer| {
            if transfer.mirror.was_sent() {
                if !is_in_doubt && !transfer.mirror.has_changes()? {
                    return Ok(Found::Workspace);
                }
                // First, so that a file that the agent has changed too is noticed and not overwritten.
                if transfer.exchange(None, false)? == Found::Workspace {
                    return transfer.send_changes().map(|()| Found::Workspace);
                }
                transfer.mirror.start_over()?;
            }
            transfer.send_changes().map(|()| Found::Nothing)
        })
        .await
    }

    /// Brings the far side's changes home.
    pub async fn fetch(&self, project: &Project) -> Result<Found, Fault> {
        if self.is_still().await {
            return Ok(Found::Workspace);
        }
        self.transfer(project, |transfer| transfer.exchange(None, false)).await
    }

    /// See [`IsolationStrategy::end_setup`](strawpot_orchestrator::IsolationStrategy::end_setup).
    pub async fn end_setup(&self, project: &Project) -> Result<(), Fault> {
        self.transfer(project, |transfer| transfer.exchange(None, true).map(drop)).await
    }

    /// See [`IsolationStrategy::fill_in`](strawpot_orchestrator::IsolationStrategy::fill_in).
    pub async fn fill_in(&self, project: &Project, paths: &[PathBuf]) -> StrategyResult<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let paths = paths.to_vec();
        Ok(self
            .transfer(project, move |transfer| {
                if !transfer.mirror.is_complete() {
                    transfer.exchange(None, false)?;
                }
                Ok(transfer.mirror.fill_in(&paths)?)
            })
            .await?)
    }

    async fn alone<T: Send + 'static>(
        &self,
        project: &Project,
        work: impl FnOnce(&Self, &Repository, &Handle) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (remote, repository, runtime) = (self.clone(), project.require_repository()?, Handle::current());
        blocking(move || lock(&remote.folder).map(|_alone| work(&remote, repository.lasting(), &runtime)))
            .await?
    }

    async fn transfer<T: Send + 'static>(
        &self,
        project: &Project,
        work: impl FnOnce(&mut Transfer<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        self.alone(project, |remote, repository, runtime| {
            let (environment, extent) = (&remote.environment, Extent::load(&remote.folder)?);
            let mirror = match Mirror::open(repository, environment, extent.clone())? {
                Some(mirror) => mirror,
                None => Mirror::replace_lost(repository, environment, &extent)?,
            };
            work(&mut Transfer { remote, runtime, mirror })
        })
        .await
    }
}

/// The mirror as it is, whatever has become of the far side. `None` if there is none, or if someone has deleted it
/// and nothing has been fetched since. `folder` is as for [`Remote::new`].
pub async fn export(
    project: &Project,
    environment: &Environment,
    folder: &Path,
) -> StrategyResult<Option<Export>> {
    let (repository, environment, folder) =
        (project.require_repository()?, environment.clone(), folder.to_owned());
    blocking(move || {
        if !Extent::is_saved(&folder) {
            return Ok(None);
        }
        let _alone = lock(&folder)?;
        let mirror = Mirror::open(repository.lasting(), &environment, Extent::load(&folder)?)?;
        mirror.filter(Mirror::is_complete).map(|mirror| mirror.export()).transpose()
    })
    .await
}

/// Deletes an environment's mirror, if it has one. `folder` is as for [`Remote::new`].
pub async fn remove(project: &Project, environment: &Environment, folder: &Path) -> StrategyResult<()> {
    let (repository, environment, folder) =
        (project.require_repository()?, environment.clone(), folder.to_owned());
    blocking(move || {
        let _alone = folder.exists().then(|| lock(&folder)).transpose()?;
        Extent::forget(&folder)?;
        environment.remove_files()?;
        Ok(PrivateRepository::new(&repository, &environment.name, &environment.path.join(".git"))
            .release()?)
    })
    .await
}

fn lock(folder: &Path) -> StrategyResult<FileLock> {
    Ok(FileLock::acquire(&folder.join("mirror.lock"))?)
}

impl Transfer<'_> {
    fn send_changes(&mut self) -> Result<(), Fault> {
        let Some(parcel) = self.mirror.pack_changes(&self.scratch()?.join("parcel"))? else { return Ok(()) };
        match self.exchange(Some(&parcel), parcel.is_first)? {
            Found::Workspace => Ok(()),
            Found::Nothing => Err(Fault::Gone("Its workspace has just been lost".to_owned())),
        }
    }

    /// Sends the `parcel`, if there is one, and takes in what has changed there.
    fn exchange(&mut self, parcel: Option<&Parcel>, ends_setup: bool) -> Result<Found, Fault> {
        self.remote.note_stillness(None);
        let pack = self.scratch()?.join("news");
        let request = self.request(parcel, ends_setup)?;
        let mut tries = 1;
        let state = loop {
            match self.try_exchange(&request, &pack) {
                Err(Fault::Failed(_)) if tries < TRIES => tries += 1,
                state => break state,
            }
        };
        remove_within(&self.remote.folder, &self.remote.folder.join("packs"))?;
        let Some((state, ended)) = state? else { return Ok(Found::Nothing) };
        self.mirror.take_in(state, parcel, ends_setup)?;
        self.remote.note_stillness(ended.as_deref());
        Ok(Found::Workspace)
    }

    /// The commit that describes the workspace, with all that it needs in the mirror, and what is said of its
    /// stillness. `None` if there is no workspace.
    fn try_exchange(&self, request: &Request, pack: &Path) -> Result<Option<(Oid, Option<String>)>, Fault> {
        let frames = self.runtime.block_on(request.download(&*self.remote.link, pack))?;
        if find(&frames, "blank").is_some() {
            return Ok(None);
        }
        if find(&frames, "pack").is_some() {
            tracing::info!(bytes = pack.metadata().doing("read", pack)?.len(), "fetched");
            self.mirror.depot().unpack(pack)?;
        }
        let state =
            find(&frames, "state").ok_or_else(|| StrategyError::other("The workspace sent no answer"))?;
        Ok(Some((state.parse()?, find(&frames, "still").map(str::to_owned))))
    }

    fn request(&self, parcel: Option<&Parcel>, ends_setup: bool) -> StrategyResult<Request> {
        let scripts = [
            include_str!("scripts/census.sh"),
            include_str!("scripts/depot.sh"),
            include_str!("scripts/unpack.sh"),
            include_str!("scripts/look.sh"),
            include_str!("scripts/transfer.sh"),
        ];
        let flag = |is_set| if is_set { "1" } else { "" };
        let mirror = &self.mirror;
        let volumes = mirror.volumes().iter().map(|volume| format!("//{}//", volume.display()));
        let request = Request::new(&scripts)
            .set("format", strawpot_git::transfer::object_format(mirror.depot().repository()))
            .set("base", self.remote.environment.require_commit()?.to_string())
            .set("origin", mirror.origin().to_string())
            .set("seen", mirror.seen().to_string())
            .set("ends_setup", flag(ends_setup))
            .set("caches", CACHE_FOLDERS.join(" "))
            .set("marks", CACHE_MARKS.join(" "))
            .set("max_bytes", MAX_BYTES.to_string())
            .set("max_files", MAX_FILES.to_string())
            .set("volumes", String::from_iter(volumes))
            .set("staying", STAYING)
            .set("naming_files", Depot::NAMING_FILES)
            .set("is_first", flag(parcel.is_some_and(|parcel| parcel.is_first)))
            .set("parcel", parcel.map(|parcel| parcel.commit.to_string()).unwrap_or_default());
        let Some(Parcel { pack, folders, .. }) = parcel else { return Ok(request) };
        Ok(request.arguments(folders).upload(pack, pack.metadata().doing("read", pack)?.len()))
    }

    fn scratch(&self) -> StrategyResult<PathBuf> {
        let folder = self.remote.folder.join("packs");
        create_private_dir(&folder)?;
        Ok(folder)
    }
}
