//! One whole day of a team of eight.

use super::column;
use crate::support::World;

/// Each task waits until the one before it is through, so that the history has one right order.
const CONFIG: &str = r#"
[session]
merge_strategy = "squash"
fix_attempts = 1
verify = ["test ! -e broken"]

[teams.day]
tasks = [
  { name = "base",    task = "Set lines 2 and 6", command = "await edited-2; await edited-6; set-line f 2 base; set-line f 6 base" },
  { name = "second",  task = "Set line 2",        command = "rival 2 base" },
  { name = "sixth",   task = "Set line 6",        command = "rival 6 second" },
  { name = "broken",  task = "Break the build",   command = "after sixth; touch broken" },
  { name = "docs",    task = "Write docs",        command = "after broken; echo docs > docs" },
  { name = "index",   task = "Index the docs",    command = "cat docs docs > index", after = "docs" },
  { name = "rename",  task = "Rename b",          command = "after index; git mv pkg/b pkg/c; git commit -qm moved" },
  { name = "killed",  task = "Survive",           command = "[ -e half ] || { echo 1 > half; kill -KILL $$; }; echo 2 > whole" },
]
"#;

#[test]
fn a_team_of_eight_ends_in_exactly_the_right_history() {
    let world = World::new();
    world.configure(CONFIG);
    world.install("after", "strawpot wait day-$1 > /dev/null 2>&1 || true");
    world.install(
        "rival",
        r#"if [ -z "$STRAWPOT_FIX" ]; then set-line f $1 $STRAWPOT_SESSION_ID; signal edited-$1; exec after $2; fi
        sed '/^<<<<<<</d; /^=======/,/^>>>>>>>/d' f | sed "s/^$STRAWPOT_SESSION_ID\$/&+base/" > new; mv new f"#,
    );
    world
        .sh("set-line f 10 staged; git add f; set-line f 8 unstaged; echo u > untracked; echo secret > .env");

    let ran = world
        .run("strawpot team day --json")
        .exits(4)
        .says("Fixing day-second")
        .says("Fixing day-sixth")
        .says("Fixing day-broken");
    assert_eq!(column(&ran.json(), "state"), "landed landed landed kept landed landed landed kept");
    assert_eq!(
        [world.state("day-broken"), world.state("day-killed")],
        ["kept/verify_failed", "kept/agent_failed"]
    );
    world.sh("strawpot resume day-killed");

    let history = world.sh("git log --reverse --format=%s --name-status main ^main~7 | grep . | tr '\t' ' '");
    let expected = "Set lines 2 and 6\nM f\nSet line 2\nM f\nSet line 6\nM f\nWrite docs\nA docs\nIndex the docs\nA index\n\
        Rename b\nR100 pkg/b/file pkg/c/file\nSurvive\nA half\nA whole";
    assert_eq!(history, expected);
    assert_eq!(
        world.sh("git rev-list --count main; git show main:f main:index | xargs"),
        "8\n1 day-second+base 3 4 5 day-sixth+base 7 8 9 10 docs docs"
    );
    assert_eq!(
        world.sh("xargs < f; cat .env"),
        "1 day-second+base 3 4 5 day-sixth+base 7 unstaged 9 staged\nsecret"
    );
    assert_eq!(
        world.sh("git status --short; git diff --cached --numstat; git diff --numstat"),
        "MM f\n?? untracked\n1\t1\tf\n1\t1\tf"
    );
    assert_eq!(
        world.sh("git ls-tree --name-only strawpot/day-broken broken; strawpot discard day-broken"),
        "broken"
    );
    world.assert_nothing_left();
}
