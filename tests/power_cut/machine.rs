//! A world on a disk of its own, whose power can be cut.

use std::cell::Cell;
use std::ops::Deref;

use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::support::{World, has, skip};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// What has reached the disk, beyond what was synced.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cut {
    /// Nothing.
    Sudden,
    /// Every name and time, as after anyone's sync or five seconds, but no data.
    AfterJournal,
}

pub(super) struct Machine {
    world: World,
    boots: Cell<u32>,
}

impl Deref for Machine {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// Gives the test's thread mounts of its own, so that no other sees its boot id.
fn has_own_mounts() -> bool {
    #[allow(unsafe_code)]
    // SAFETY: only unsharing the table of descriptors could mislead other threads, and that stays shared.
    let unshared = unsafe { unshare_unsafe(UnshareFlags::NEWNS) };
    unshared.is_ok()
}

impl Machine {
    /// A project as in [`World::new`] with a second file `g`, all on the disk. Sessions use `isolation`.
    pub(super) fn new(isolation: &str) -> Option<Self> {
        Self::with(isolation, |world| {
            world.init("");
            Some(())
        })
    }

    /// The same, where `init` makes the repository.
    pub(super) fn with(isolation: &str, init: impl FnOnce(&World) -> Option<()>) -> Option<Self> {
        if !has("mkfs.ext4") {
            return None;
        }
        let machine = Self { world: World::bare_in_memory(), boots: Cell::new(0) };
        let format = "mount --make-rprivate /; truncate -s 48M image-0; mkfs.ext4 -q -b 4096 -N 8192 image-0";
        if !has_own_mounts() || !machine.outside(&format!("{format}; {}", machine.mount())) {
            skip("the right to mount a disk image");
            return None;
        }
        machine.make_folders();
        init(&machine)?;
        machine.configure(&format!("isolation = '{isolation}'"));
        machine.sh("seq 20 30 > g; git add g; git commit -qm g; sync -f .");
        Some(machine)
    }

    /// Runs `script` beside the disk, not on it.
    fn outside(&self, script: &str) -> bool {
        self.command("sh").current_dir(&self.root).args(["-ec", script]).output().unwrap().status.success()
    }

    fn mount(&self) -> String {
        // The journal is committed only when someone asks.
        format!("mount -o loop,commit=900 image-{} disk", self.boots.get())
    }

    pub(super) fn cut(&self, cut: Cut) {
        if let Cut::AfterJournal = cut {
            assert!(self.outside("mktemp disk/journal.XXXXXX | xargs sync"));
        }
        let (old, new) = (self.boots.get(), self.boots.get() + 1);
        self.boots.set(new);
        assert!(self.outside(&format!(
            "cp --sparse=always image-{old} image-{new}; umount -l disk; rm image-{old}; {}
            cat /proc/sys/kernel/random/uuid > boot-{new}; mount --bind boot-{new} {BOOT_ID}",
            self.mount()
        )));
    }

    pub(super) fn shut_down_and_restart(&self) {
        self.sh("sync -f .");
        self.cut(Cut::Sudden);
    }

    #[track_caller]
    pub(super) fn assert_sound(&self, context: &str) {
        let checked = self.run("git fsck --no-dangling --no-progress 2>&1");
        assert!(checked.status.success() && checked.stdout.is_empty(), "{context}: {}", checked.stdout);
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.outside(&format!(
            "for boot in $(seq {}); do umount {BOOT_ID}; done; umount -l disk",
            self.boots.get()
        ));
    }
}

/// A machine for each isolation that keeps its files on this host's disk.
pub(super) fn each() -> impl Iterator<Item = Machine> {
    ["worktree", "overlay"].into_iter().filter_map(Machine::new)
}
