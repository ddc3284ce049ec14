//! A world in which overlays are mounted, and a way to run a test as a user who is not root.

use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::docker::fixture::SOCKET;
use crate::support::{World, has, skip};

pub(super) const DRIVERS: [&str; 2] = ["kernel", "fuse"];

pub(super) fn mounts_below(folder: &Path) -> Vec<PathBuf> {
    let table = String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo").unwrap()).into_owned();
    let points = table.lines().filter_map(|line| line.split(' ').nth(4));
    points
        .map(|point| PathBuf::from(point.replace("\\040", " ")))
        .filter(|point| point.starts_with(folder))
        .collect()
}

/// As a reboot would, to one mount.
pub(super) fn unmount(point: &Path) {
    let run = |program: &str, flags: &[&str]| {
        Command::new(program).args(flags).arg(point).output().is_ok_and(|output| output.status.success())
    };
    let _ = run("umount", &["-l", "-c"]) || run("fusermount3", &["-u", "-z"]);
}

/// Unmounts what a test has left below a folder, however the test ended.
pub(super) struct Unmounter(pub(super) PathBuf);

impl Drop for Unmounter {
    fn drop(&mut self) {
        mounts_below(&self.0).iter().for_each(|point| unmount(point));
    }
}

pub(super) fn may_mount() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap();
    u64::from_str_radix(effective.trim(), 16).unwrap() & (1 << 21) != 0
}

pub(super) fn best_driver() -> &'static str {
    if may_mount() && nix::unistd::geteuid().is_root() { "kernel" } else { "fuse" }
}

fn fuse_helper_is_setuid() -> bool {
    std::fs::metadata("/bin/fusermount3").is_ok_and(|helper| helper.mode() & 0o4000 != 0)
}

/// Whether `driver` can mount here; if not, the test is reported as skipped.
pub(super) fn can_mount(driver: &str) -> bool {
    let has_device = || std::fs::File::options().write(true).open("/dev/fuse").is_ok();
    let lacking = match driver {
        "kernel" if !may_mount() => "the right to mount",
        "fuse" if !has("fuse-overlayfs") => return false,
        "fuse" if !has_device() || !(may_mount() || fuse_helper_is_setuid()) => "the right to use FUSE",
        _ => return true,
    };
    skip(lacking);
    false
}

/// Whether bubblewrap works here; if not, the test is reported as skipped.
pub(crate) fn can_confine() -> bool {
    if !has("bwrap") {
        return false;
    }
    // Not all of `/`: bubblewrap fails if a mount goes away below what it binds, and other tests' mounts do.
    let binds = ["/usr", "/bin", "/lib", "/lib64"].map(|folder| ["--ro-bind-try", folder, folder]);
    let works = Command::new("bwrap").args(binds.as_flattened()).arg("/bin/true").status().unwrap().success();
    if !works {
        skip("user namespaces");
    }
    works
}

/// A [`World`] whose sessions are overlays that merge.
pub(crate) struct Lab {
    _mounts: Unmounter,
    world: World,
    driver: &'static str,
}

impl Deref for Lab {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Lab {
    pub(super) fn on(driver: &'static str) -> Option<Self> {
        let world = (can_mount(driver) && can_confine()).then(World::new)?;
        let lab = Self { _mounts: Unmounter(world.root.clone()), world, driver };
        lab.also_configure("");
        Some(lab)
    }

    pub(super) fn on_each_driver() -> impl Iterator<Item = Self> {
        DRIVERS.into_iter().filter_map(Self::on)
    }

    /// For what does not depend on the driver.
    pub(crate) fn new() -> Option<Self> {
        Self::on(best_driver())
    }

    pub(crate) fn also_configure(&self, toml: &str) {
        let driver = self.driver;
        self.configure(&format!(
            "isolation = 'overlay'\noverlay.driver = '{driver}'\nsession.merge_strategy = 'merge'\n{toml}"
        ));
    }

    pub(super) fn mounts(&self) -> Vec<PathBuf> {
        mounts_below(&self.root)
    }

    /// The processes that serve this world's FUSE mounts.
    pub(super) fn daemons(&self) -> Vec<String> {
        let pattern = format!("^fuse-overlayfs .*{}/", self.root.display());
        let found = Command::new("pgrep").args(["-f", &pattern]).output().unwrap().stdout;
        String::from_utf8_lossy(&found).lines().map(str::to_owned).collect()
    }

    /// How many files each layer holds, fewest first.
    pub(super) fn layer_sizes(&self) -> String {
        self.sh(r#"for layer in ~/.strawpot/projects/*/store/overlay/layers/*/files; do
                if [ -d "$layer" ]; then find "$layer" ! -type d | wc -l; fi; done | sort -n | xargs"#)
    }

    #[track_caller]
    pub(super) fn assert_all_gone(&self) {
        assert_eq!(self.mounts(), [] as [&Path; 0]);
        let left = "ls -d ~/.strawpot/projects/*/store/overlay/views/* 2> /dev/null || true; git for-each-ref refs/strawpot/lent";
        assert_eq!(self.sh(left), "");
        crate::support::poll("the FUSE processes to end", || self.daemons().is_empty());
        self.assert_nothing_left();
    }
}

/// All of it happens in a private mount namespace, which ends with the test.
const BECOME_NOBODY: &str = r#"
    lab=$1 target=$2 closed=$3 helper=$4 group=$5; shift 5
    mount -t tmpfs -o mode=755 tmpfs "$lab"; mkdir "$lab/bin" "$lab/target"
    mknod -m 666 "$lab/fuse" c 10 229; mount --bind "$lab/fuse" /dev/fuse
    if [ -n "$closed" ]; then
        mount --bind "$target" "$lab/target"; mount -t tmpfs -o mode=755 tmpfs "$closed"
        mkdir -p "$target"; mount --bind "$lab/target" "$target"
    fi
    if [ "$helper" != setuid ]; then
        printf '#!/bin/sh\nexec setpriv --ambient-caps=-all --inh-caps=-all %s "$@"\n' "$(command -v bwrap)" > "$lab/bin/bwrap"
        chmod 755 "$lab/bin/bwrap"
        set -- unshare --map-current-user --mount --keep-caps \
            setpriv --inh-caps=-all,+sys_admin --ambient-caps=-all,+sys_admin "$@"
    fi
    PATH="$lab/bin:$PATH" exec setpriv --reuid 65534 --regid 65534 --groups "$group" "$@""#;

/// Runs `test` as a user who is not root. Under root, the test starts itself again as `nobody`.
///
/// Where fusermount3 is not setuid, that user gets a user namespace of their own, as with rootless
/// containers. They may mount in it, and have no other privilege: file permissions apply in full.
pub(crate) fn without_root(test: impl FnOnce()) {
    if !nix::unistd::geteuid().is_root() {
        return test();
    }
    if !(can_mount("kernel") && can_mount("fuse") && can_confine() && has("unshare") && has("setpriv")) {
        return;
    }
    let (lab, name) = (tempfile::tempdir().unwrap(), std::thread::current().name().unwrap().to_owned());
    let target = Path::new(env!("CARGO_BIN_EXE_strawpot")).parent().unwrap();
    let closed = target.ancestors().filter(|folder| folder.metadata().unwrap().mode() & 1 == 0).last();
    let output = Command::new("unshare")
        .args(["--mount", "sh", "-ec", BECOME_NOBODY, "sh"])
        .args([lab.path(), target, closed.unwrap_or(Path::new(""))])
        .arg(if fuse_helper_is_setuid() { "setuid" } else { "plain" })
        // As a user of Docker has it.
        .arg(std::fs::metadata(SOCKET).map_or(65534, |socket| socket.gid()).to_string())
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &name])
        .current_dir("/")
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
        .envs(std::env::vars().filter(|(name, _)| name == "PROPERTY_SEEDS"))
        // All that it needs was found above, so a skip there is a failure.
        .env("CI", "1")
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(stdout.contains("1 passed"), "{stdout}{stderr}");
}
