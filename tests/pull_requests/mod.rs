//! `pr` and `auto`: against a local bare remote, and with the real `gh` and `glab` against scripted servers.

mod following;
mod github;
mod github_server;
mod gitlab;
mod publishing;

use crate::support::{World, provided, skip};

/// Merge strategies, each with the branch that then has the work of the session `s`. `pr` needs a remote.
pub(crate) const RESULT_BY_STRATEGY: [(&str, &str); 5] = [
    ("merge", "main"),
    ("squash", "main"),
    ("rebase", "main"),
    ("pr", "origin/strawpot/s"),
    ("branch", "strawpot/s"),
];

fn with_remote() -> World {
    let world = World::new();
    add_remote(&world);
    world
}

/// Gives the world the bare `../remote`, a stand-in for `gh`, and [`add_reviewer`].
pub(crate) fn add_remote(world: &World) {
    world.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main");
    world.install("gh", r#"test ! -e ~/gh-fails || { echo not logged in >&2; exit 1; }; printf '[%s]' "$@" >> ~/gh-calls; echo Creating; echo https://forge.example/pull/1"#);
    add_reviewer(world);
}

/// `reviewer REMOTE BRANCH SCRIPT` runs the script on that branch, in a new clone of someone else's, and
/// force-pushes the result. `change FILE` commits a new line in that file.
fn add_reviewer(world: &World) {
    let folder = world.project.parent().unwrap().display();
    world.install(
        "reviewer",
        &format!(
            r#"set -e; unset $(git rev-parse --local-env-vars); clone=$(mktemp -d); git clone -q -b "$2" {folder}/"$1" "$clone"; cd "$clone"
            git config user.name Reviewer; eval "$3" >&2; git push -qf origin HEAD"#
        ),
    );
    world.install(
        "change",
        r#"echo "by $(git config user.name)" >> "$1"; git add "$1"; git commit -qm "Change $1""#,
    );
}

/// Puts the real `program` on the world's PATH, behind a script that sends all of its requests to `proxy`.
fn add_real(world: &World, program: &str, proxy: &str, variables: &str) -> bool {
    let real = provided("forges").join("bin").join(program);
    if !real.exists() {
        skip(&format!("{program} (run .ci/install-tools)"));
        return false;
    }
    let script = format!(
        r#"exec env HTTP_PROXY={proxy} HTTPS_PROXY={proxy} DO_NOT_TRACK=1 {variables} {} "$@""#,
        real.display()
    );
    world.install(program, &script);
    true
}
