//! Overlays and layers that a released strawpot made.

use super::lab::{Lab, unmount};
use crate::support::{Release, upgrade_and_compare};

const AGENT: &str = "set-line f 9 agent; git commit -qam own; rm -r pkg/b; echo loose > loose";

#[test]
fn a_kept_overlay_is_resumed_landed_and_undone() {
    for release in Release::each() {
        for rebooted in [false, true] {
            for lab in Lab::on_each_driver() {
                release.install_in(&lab);
                lab.also_configure("worktree.include = ['node_modules']");
                lab.write("node_modules/lib.js", "lib");
                lab.keep("s", AGENT);
                lab.sh("strawpot create --name open; strawpot exec open -- touch opened");
                upgrade_and_compare(&lab);
                if rebooted {
                    lab.mounts().iter().for_each(|mount| unmount(mount));
                }

                assert_eq!(lab.exec("open", "ls opened; cat node_modules/lib.js"), "opened\nlib");
                lab.sh("strawpot resume s --merge-strategy merge -- sh -ec 'test ! -e pkg/b; cp loose more'");
                assert_eq!(
                    lab.sh("sed -n 9p f; cat more; ls pkg; git log --format=%s -- f"),
                    "agent\nloose\na\nown\nfirst"
                );
                assert_eq!(lab.sh("strawpot undo s; git diff --name-only HEAD \":/first\"; ls pkg"), "a\nb");
                lab.sh("strawpot discard s; strawpot merge open; test -f opened");
                // A new session can rest on the release's layers.
                assert_eq!(lab.start("", "git status --short; ls opened").exits(0).stdout, "opened\n");
                lab.assert_all_gone();
            }
        }
    }
}
