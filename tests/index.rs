//! The user's index after a landing. Most are edited through a partial index; git edits the rest whole.

use crate::support::World;

const NAMES: &[&str] = &["a", "a.b", "a/b", "a/b/c", "a/b-c", "a/d", "a0", "e/f/g", "e/f", "e/h", "ü/x y"];

fn random_changes(random: &mut fastrand::Rng) -> String {
    let change = |_| {
        let name = NAMES[random.usize(..NAMES.len())];
        let room = format!(
            "p='{name}'; rm -rf \"$p\" 2> /dev/null || :; while p=$(dirname \"$p\"); [ \"$p\" != . ]; do [ -d \"$p\" ] || rm -f \"$p\" 2> /dev/null || :; done; mkdir -p \"$(dirname '{name}')\""
        );
        match random.u8(..6) {
            0 | 1 => format!("rm -rf '{name}' 2> /dev/null || :\n"),
            2 => format!("{room}; ln -s nowhere '{name}'\n"),
            3 => format!("{room}; echo run > '{name}'; chmod +x '{name}'\n"),
            _ => format!("{room}; echo {} > '{name}'\n", random.u8(..)),
        }
    };
    (0..4).map(change).collect()
}

#[test]
fn partial_indexes_give_the_index_that_git_gives() {
    let worlds = ["2", "4"].map(|version| {
        let world = World::new();
        world.sh(&format!(
            "git config index.version {version}; git update-index --index-version {version}
            mkdir mine; for name in staged skipped assumed; do echo 1 > mine/$name; done; git add mine; git commit -qm mine
            echo 2 > mine/staged; git add mine
            git update-index --skip-worktree mine/skipped; git update-index --assume-unchanged mine/assumed"
        ));
        world
    });
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..12 {
        let changes = random_changes(&mut random);
        let [ours, gits] = worlds.each_ref().map(|world| {
            if round == 6 {
                world.sh("mkdir later; echo 1 | tee later/intended > mine/intended; git add -N later mine/intended");
            }
            world.start("--merge-strategy merge", &changes).exits(0);
            // `write-tree` trusts the cache of trees, and `diff-files` the cached file data.
            world.sh("git fsck --no-dangling; git ls-files -sv; git diff-files --name-only; git write-tree
                git rev-parse HEAD^{tree}; git --no-optional-locks status --short")
        });
        assert_eq!(ours, gits, "after:\n{changes}");
    }
    assert_eq!(worlds[1].sh("od -An -j7 -N1 -tu1 .git/index").trim(), "4");
}

#[test]
fn an_edit_that_only_its_content_betrays_is_still_seen_after_a_landing() {
    let world = World::new();
    world.sh("git config core.trustctime false; git config core.checkStat minimal
        echo one > mine; touch -d 2020-01-01 mine; git add mine; git commit -qm mine");
    world.start("--name work", "set-line f 1 agent").exits(0);
    // As if it had been saved again within the second in which the index was written.
    world.sh("echo two > mine; touch -d 2020-01-01 mine .git/index");
    assert_eq!(world.sh("git --no-optional-locks status --short"), " M mine");
    world.sh("strawpot merge work");
    assert_eq!(world.sh("git status --short"), " M mine");
}

#[test]
fn a_resolved_conflict_can_still_be_brought_back_after_a_landing() {
    let world = World::new();
    world.sh("git checkout -qb other; echo other > g; git add g; git commit -qm other; git checkout -q main
        echo main > g; git add g; git commit -qm main; git merge -q other || :; echo both > g; git commit -qam both");
    let resolved = world.sh("git ls-files --resolve-undo");
    assert!(resolved.contains("\tg"));
    world.start("--merge-strategy merge", "set-line f 1 agent").exits(0);
    assert_eq!(world.sh("git ls-files --resolve-undo"), resolved);
}
