//! strawpot is killed around each mount and unmount, and while it builds or frees a layer.

use super::lab::{Lab, unmount};

const AGENT: &str = "test -f node_modules/lib.js; echo x > work; rm -r pkg/b; signal agent-done";

/// Kills a session at each kill point with this `label`, and returns how many there were.
fn kill_at_each(driver: &'static str, label: &str) -> Option<usize> {
    for point in 1.. {
        let lab = Lab::on(driver)?;
        lab.also_configure("worktree.include = ['node_modules']");
        lab.write("node_modules/lib.js", "lib");
        let script = format!(
            r#"exec env STRAWPOT_KILL_AT={label}:{point} strawpot start --name s --verify true -- sh -ec "$1""#
        );
        if !lab.spawn_with(&script, &[AGENT]).finish().was_killed() {
            return Some(point - 1);
        }
        // Every other time, the machine has restarted as well.
        if point % 2 == 0 {
            lab.mounts().iter().for_each(|mount| unmount(mount));
        }
        let context = format!("{driver}, killed at {label}:{point}");
        let listed = lab.run("strawpot sessions --json").exits(0).json();
        let waiting = listed.as_array().unwrap().len();
        assert!(lab.mounts().len() <= waiting, "{context}: {:?}", lab.mounts());
        if waiting > 0 {
            lab.sh("strawpot merge s");
        }
        let expected =
            if lab.signalled("agent-done") { "f pkg/a/file work" } else { "f pkg/a/file pkg/b/file" };
        let next = lab.start("", "git status --short; find * -type f | sort | xargs").exits(0).stdout;
        assert_eq!(next.replace("node_modules/lib.js ", "").trim_end(), expected, "{context}");
        lab.assert_all_gone();
        assert_eq!(
            lab.sh("strawpot gc >&2; find ~/.strawpot/projects/*/store/overlay -mindepth 2"),
            "",
            "{context}"
        );
    }
    None
}

#[test]
fn no_mount_outlives_its_session_wherever_strawpot_is_killed() {
    for driver in super::lab::DRIVERS {
        // Before and after each mount and unmount, of the session and of verify.
        let points = kill_at_each(driver, "mount");
        assert!(points.is_none_or(|points| points == 8), "{points:?}");
    }
}

#[test]
fn a_half_built_layer_is_never_used() {
    let points = kill_at_each(super::lab::best_driver(), "layer");
    // Before and after filling the included folder's and the checkout's.
    assert!(points.is_none_or(|points| points == 4), "{points:?}");
}

#[test]
fn a_half_deleted_layer_is_never_used() {
    let Some(lab) = Lab::new() else { return };
    for point in 1.. {
        for round in ["full", "difference"] {
            lab.sh(&format!("echo {round} > f; git commit -qam {round}"));
            let seen = lab.start("", "git status --short; cat f pkg/a/file").exits(0).stdout;
            assert_eq!(seen, format!("{round}\na\n"), "{point}");
        }
        if !lab.run(&format!("exec env STRAWPOT_KILL_AT=remove:{point} strawpot gc")).was_killed() {
            return assert_eq!((point > 4, lab.layer_sizes()), (true, String::new()));
        }
    }
}
