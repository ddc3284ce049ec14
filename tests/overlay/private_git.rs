//! What an agent leaves in its private repository, and what that has of the project's.

use super::lab::Lab;
use crate::support::has;

#[test]
fn commits_that_only_a_tag_or_an_added_worktree_holds_are_saved() {
    let Some(lab) = Lab::new() else { return };
    lab.sh("git commit -q --allow-empty -m old; git tag -am old old; git reset -q HEAD^");
    let commit = |name: &str| format!("echo x > {name}; git add {name}; git commit -qm {name}");
    let agent = format!(
        "{}; git tag light; git reset -q --hard HEAD^; {}; git tag -am note noted; git reset -q --hard HEAD^
        git worktree add -q --detach ~/added; cd ~/added; {}; echo x > uncommitted",
        commit("light"),
        commit("noted"),
        commit("added")
    );
    lab.start("--name s", &agent).exits(3).says("with work of its own").says("home/added");
    lab.sh("rm -r ~/added; strawpot merge s; git gc -q --prune=now");
    let saved = lab.sh("git for-each-ref --format='%(subject)' 'refs/strawpot/sessions/*/saved-*' | sort");
    assert_eq!(saved, "added\nlight\nnoted");
    lab.assert_all_gone();
}

#[test]
fn a_linked_hook_finds_what_lies_beside_it_and_cannot_be_overwritten() {
    let Some(lab) = Lab::new() else { return };
    lab.install("hook", r#". "$(dirname "$(readlink -f "$0")")/library""#);
    lab.write(lab.home.join("hooks/library"), "signal hooked\n");
    lab.sh(r#"cp "$(command -v hook)" ~/hooks/pre-commit; mkdir -p .git/hooks; ln -s ~/hooks/pre-commit .git/hooks/"#);
    let agent = r#"git commit -q --allow-empty -m x; echo > "$(git rev-parse --git-path hooks)/pre-commit"
        ! (echo > ~/hooks/pre-commit)"#;
    lab.start("", agent).exits(0);
    assert!(lab.signalled("hooked") && lab.sh("cat ~/hooks/pre-commit").contains("library"));
}

#[test]
fn hooks_that_are_kept_elsewhere_are_confined_too() {
    for keeps_them in ["git config core.hooksPath ~/hooks", "rm -rf .git/hooks; ln -s ~/hooks .git/hooks"] {
        let Some(lab) = Lab::new() else { return };
        lab.sh(&format!("mkdir ~/hooks; {keeps_them}"));
        for isolation in ["overlay", "worktree"] {
            lab.start(&format!("--isolation {isolation} --confine"), "touch ~/hooks/post-merge")
                .exits(4)
                .says("Read-only");
        }
    }
}

#[test]
fn every_large_file_that_lands_is_in_the_projects_store() {
    let Some(lab) = Lab::new().filter(|_| has("git-lfs")) else { return };
    lab.sh("git lfs install --local; git lfs track '*.big'; git add .; git commit -qm lfs");
    let agent = "for n in one two; do echo $n | tee a.big > $n; git add .; git commit -qm $n; done";
    lab.start("", agent).exits(0);
    assert_eq!(lab.sh("cat a.big; git log -2 --format=%s"), "two\ntwo\none");
    lab.sh("git lfs fsck --objects main~2..main");

    // The user's own commits stay as they are.
    lab.sh(
        "git switch -qc side; for n in 3 4; do echo $n > a.big; git commit -qam $n; done; git switch -q main",
    );
    lab.start("", "GIT_LFS_SKIP_SMUDGE=1 git merge -q side; touch x").exits(0);
    lab.sh("git merge-base --is-ancestor side main");
}
