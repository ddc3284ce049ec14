use std::ops::Deref;

use super::World;
use crate::docker::fixture::DockerWorld;
#[cfg(target_os = "linux")]
use crate::overlay::lab::Lab;

/// A [`World`] under one of the isolations, for what must be the same under all. Its sessions merge.
/// Agents find the world's programs on PATH, and its signals, in a container too.
pub(crate) enum Venue {
    Worktree(World),
    #[cfg(target_os = "linux")]
    Overlay(Lab),
    /// With more of its `[docker]` table.
    Docker(DockerWorld, String),
}

impl Venue {
    pub(crate) fn worktree() -> Option<Self> {
        Some(Self::Worktree(World::new()).configured())
    }

    /// It is confined.
    pub(crate) fn overlay() -> Option<Self> {
        #[cfg(target_os = "linux")]
        return Lab::new().map(Self::Overlay);
        #[cfg(not(target_os = "linux"))]
        return (super::skip("Linux"), None).1;
    }

    pub(crate) fn docker(table: &str) -> Option<Self> {
        Some(Self::Docker(DockerWorld::new("")?, table.to_owned()).configured())
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let docker = ["transfer = 'bind'", "transfer = 'copy'"].into_iter().filter_map(Self::docker);
        Self::worktree().into_iter().chain(Self::overlay()).chain(docker)
    }

    fn configured(self) -> Self {
        self.also_configure("");
        self
    }

    /// `toml` has dotted keys, and no table headers.
    pub(crate) fn also_configure(&self, toml: &str) {
        match self {
            Self::Worktree(world) => world.configure(&format!("session.merge_strategy = 'merge'\n{toml}")),
            #[cfg(target_os = "linux")]
            Self::Overlay(lab) => lab.also_configure(toml),
            Self::Docker(world, table) => {
                let root = world.root.display();
                world.set(&format!(
                    "mounts = ['{root}/bin:/tools', '{root}/signals:/signals:rw']
                    env = ['PATH=/tools:/usr/bin', 'SIGNALS=/signals', 'ANTHROPIC_BASE_URL']\n{table}"
                ));
                let file = world.home.join(".strawpot/config.toml");
                world.write(&file, format!("{toml}\n{}", std::fs::read_to_string(&file).unwrap()));
            }
        }
    }
}

impl Deref for Venue {
    type Target = World;

    fn deref(&self) -> &World {
        match self {
            Self::Worktree(world) => world,
            #[cfg(target_os = "linux")]
            Self::Overlay(lab) => lab,
            Self::Docker(world, _) => world,
        }
    }
}
