//! What is chosen, and said, where overlays or confinement cannot be had.

use super::lab::{Lab, may_mount};
use crate::support::{World, has};

/// A PATH with all the usual programs but `missing`.
fn path_without(world: &World, missing: &str) -> String {
    world.sh(&format!(
        r#"bin=$(mktemp -d); for name in sh git cat env setpriv strawpot bwrap fuse-overlayfs fusermount3; do
            [ $name = {missing} ] || ln -s "$(command -v $name)" "$bin"; done; echo "PATH=$bin""#
    ))
}

#[test]
fn auto_takes_an_overlay_where_it_mounts_and_says_why_where_not() {
    let Some(lab) = Lab::on("fuse") else { return };
    lab.start("--isolation auto --name with", "true").exits(0).says("confined overlay");
    let path = path_without(&lab, "fuse-overlayfs");
    let ran = lab.run(&format!("env {path} strawpot start --isolation auto --name without -- sh -c :"));
    ran.exits(0).says("worktree").says("apt install fuse-overlayfs");
    assert_eq!([&lab.show("with")["isolation"], &lab.show("without")["isolation"]], ["overlay", "worktree"]);
}

#[test]
fn an_overlay_that_cannot_mount_is_an_error_that_says_what_to_do() {
    let Some(lab) = Lab::on("fuse").filter(|_| has("setpriv")) else { return };
    let path = path_without(&lab, "fuse-overlayfs");
    let start = |prefix: &str, driver: &str| {
        let unprivileged = if may_mount() { "setpriv --bounding-set=-sys_admin" } else { "" };
        lab.run(&format!(
            r#"env {prefix} STRAWPOT_OVERLAY__DRIVER={driver} {unprivileged} strawpot start -- sh -c ': > "$SIGNALS/ran"'"#
        ))
    };
    start(&path, "auto").exits(1).says("fuse-overlayfs is not installed").says("apt install");
    start("", "kernel").exits(1).says("right to mount").says("overlay.driver");
    start("", "btrfs").exits(2).says("kernel");
    lab.install("fuse-overlayfs", "echo 'out of order' >&2; exit 1");
    lab.start("", "signal ran").exits(1).says("out of order");
    assert!(!lab.signalled("ran"));
    assert_eq!(lab.sh("strawpot sessions --all --json"), "[]");
    lab.assert_all_gone();
}

#[test]
fn a_name_that_fuse_would_hide_is_an_error_and_no_deletion() {
    let Some(lab) = Lab::on("fuse") else { return };
    lab.sh("echo x > .wh.f; git add .; git commit -qm reserved");
    lab.start("", "true").exits(1).says("`.wh.`").says("--isolation worktree");
    lab.assert_all_gone();
}

#[test]
fn confinement_that_cannot_be_had_is_an_error_if_asked_for_and_else_a_notice() {
    let Some(lab) = Lab::new() else { return };
    let path = path_without(&lab, "bwrap");
    let start = |flags: &str| lab.run(&format!("env {path} strawpot start {flags} -- sh -c :"));
    start("--name s").exits(0).says("not confined").says("apt install bubblewrap");
    assert_eq!(lab.show("s")["confined"], false);
    start("--confine").exits(1).says("apt install bubblewrap");
    lab.also_configure("confine = true");
    start("--isolation worktree").exits(1).says("apt install bubblewrap");
    lab.install("bwrap", "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1");
    lab.start("", "true").exits(1).says("No permissions").says("user namespaces");
    lab.also_configure("confine = false");
    assert!(!lab.start("", "true").exits(0).stderr.contains("confined"));
    lab.assert_all_gone();
}

#[test]
fn a_mount_that_goes_away_while_bubblewrap_starts_costs_no_confinement() {
    let Some(lab) = Lab::on("kernel") else { return };
    let real = lab.sh("mkdir ~/passing; command -v bwrap");
    // Every second call fails, as bubblewrap does when a mount goes away. The rest run the real one.
    lab.install(
        "bwrap",
        &format!(
            r#"if rm ~/lost 2> /dev/null; then exec {real} "$@"; fi
            touch ~/lost; signal lost; mount -t tmpfs tmpfs ~/passing; umount -l ~/passing; exit 1"#
        ),
    );
    let agent =
        r#"if touch "$STRAWPOT_PROJECT_DIR/new" 2> /dev/null; then echo writable; else echo confined; fi"#;
    assert_eq!(lab.start("", agent).exits(0).stdout, "confined\n");
    assert!(lab.signalled("lost"));
}

#[test]
fn show_names_the_driver() {
    for (lab, driver) in super::lab::DRIVERS.into_iter().filter_map(|driver| Some((Lab::on(driver)?, driver)))
    {
        let kind = lab.sh(r#"stat -f -c %T "$(strawpot create --name s)""#);
        assert_eq!(lab.show("s")["environment"]["driver"], driver);
        assert!(kind.starts_with(if driver == "kernel" { "overlay" } else { "fuse" }), "{kind}");
    }
}
