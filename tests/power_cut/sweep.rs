//! A cut before every step that writes, and after every command.
//!
//! Only a sample of the steps is tried, unless `POWER_CUTS=all` is set.

use super::machine::{Cut, Machine};
use crate::support::{is_alive, poll};

const SAMPLED: usize = 13;

const EDIT: &str =
    "set-line f 9 agent; mkdir -p new notes; seq 5000 > new/file; echo plan > notes/plan.md; rm pkg/b/file";
const EDIT_AND_COMMIT: &str =
    "set-line f 9 agent; mkdir -p new notes; seq 5000 > new/file; echo plan > notes/plan.md; rm pkg/b/file
    git add -A; git commit -qm own";

/// What the commands so far have told the user.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Told {
    Nothing,
    Kept,
    Landed,
}

/// The user has staged, unstaged and untracked work, which is on the disk.
fn machine(isolation: &str, agent: &str) -> Option<Machine> {
    let machine = Machine::new(isolation)?;
    machine.install("agent", &format!("set -e; echo $$ > $SIGNALS/agent; {agent}"));
    machine.sh("echo secret > .env; echo .env > .worktreeinclude; set-line f 1 staged; git add f; set-line f 4 unstaged; sync -f .");
    Some(machine)
}

fn check(machine: &Machine, told: Told, context: &str) {
    machine.assert_sound(context);
    let listed = machine.run("strawpot sessions --all --json").exits(0).json();
    let (state, context) =
        (listed[0]["state"].as_str().unwrap_or("absent"), &format!("{context}: {listed:#}"));
    assert!(told != Told::Landed || state == "landed", "{context}");
    if state != "absent" {
        let merged = machine.run("strawpot merge s --merge-strategy merge");
        // Files that were never reported as safe may be in doubt.
        let is_held = told == Told::Nothing && merged.stderr.contains("power cut may have damaged");
        assert!(merged.status.success() || is_held, "{context}: {}", merged.stderr);
        machine.sh("strawpot merge s --merge-strategy merge --allow-incomplete; strawpot discard --force s");
    }

    // Each file is whole: as it was, or as the agent left it.
    let committed = machine
        .sh("git show HEAD:f | xargs; git show HEAD:new/file 2> /dev/null | wc -l; git ls-files pkg/b");
    let landed = "1 2 3 4 5 6 7 8 agent 10\n5000";
    if told == Told::Nothing {
        let lines: Vec<_> = committed.lines().collect();
        assert!(
            ["1 2 3 4 5 6 7 8 9 10", "1 2 3 4 5 6 7 8 agent 10"].contains(&lines[0]),
            "{context}: {committed}"
        );
        assert!(["0", "5000"].contains(&lines[1]), "{context}: {committed}");
    } else {
        assert_eq!(committed, landed, "{context}");
        assert_eq!(machine.sh("cat ~/.strawpot/sessions/*/s/ignored/notes/plan.md"), "plan", "{context}");
    }
    let others = "git diff --name-only $(git rev-list --max-parents=0 HEAD) HEAD -- . ':!f' ':!g' ':!new/file' ':!pkg/b/file'
        git ls-tree -r -l HEAD | awk '$4 == 0'; git show HEAD:g | wc -l";
    assert_eq!(machine.sh(others), "11", "{context}");

    machine.start("--merge-strategy merge", "test $(wc -l < g) = 11; cat .env > next").exits(0);
    let users = machine.sh("sed -n '1p;4p' f; git show :f | sed -n '1p;4p'; cat next; git status --short");
    assert_eq!(users, "staged\nunstaged\nstaged\n4\nsecret\nMM f\n?? .worktreeinclude", "{context}");
    machine.assert_nothing_left();
}

/// Cuts `command` short at its steps, after `before` has told the user `told`. `first` varies the sample.
fn cut_at_each_step(isolation: &str, agent: &str, (before, told): (&str, Told), command: &str, first: usize) {
    let is_whole = std::env::var("POWER_CUTS").is_ok_and(|cuts| cuts == "all");
    let (first, stride) = if is_whole { (1, 1) } else { (first, SAMPLED) };
    for (round, point) in (first..).step_by(stride).enumerate() {
        let cuts = [Cut::AfterJournal, Cut::Sudden];
        for cut in if is_whole { &cuts[..] } else { &cuts[round % 2..][..1] } {
            let Some(machine) = machine(isolation, agent) else { return };
            machine.sh(before);
            let ran =
                machine.run(&format!("exec env STRAWPOT_KILL_AT={point} STRAWPOT_KILL_CHILDREN=1 {command}"));
            if !ran.was_killed() {
                ran.exits(0);
                return assert!(point > 15, "only {point} steps were found");
            }
            let agent = || std::fs::read_to_string(machine.root.join("signals/agent"));
            poll("the agent to end", || !agent().is_ok_and(|pid| is_alive(&pid)));
            machine.cut(*cut);
            check(&machine, told, &format!("{isolation}, `{command}`, {cut:?} at {point}"));
        }
    }
}

const WHOLE_SESSION: &str = "strawpot start --name s --merge-strategy merge --verify 'test -s g' -- agent";
const KEEP: &str = "strawpot start --name s -- agent";

#[test]
fn at_any_step_of_a_worktree_session() {
    cut_at_each_step("worktree", EDIT, ("", Told::Nothing), WHOLE_SESSION, 1);
    cut_at_each_step("worktree", EDIT_AND_COMMIT, ("", Told::Nothing), WHOLE_SESSION, 7);
}

#[test]
fn at_any_step_of_an_overlay_session() {
    cut_at_each_step("overlay", EDIT, ("", Told::Nothing), WHOLE_SESSION, 4);
    cut_at_each_step("overlay", EDIT_AND_COMMIT, ("", Told::Nothing), WHOLE_SESSION, 10);
}

#[test]
fn at_any_step_of_landing_or_undoing_kept_work() {
    cut_at_each_step("worktree", EDIT, (KEEP, Told::Kept), "strawpot merge s", 3);
    cut_at_each_step("overlay", EDIT_AND_COMMIT, (KEEP, Told::Kept), "strawpot merge s", 9);
    cut_at_each_step("worktree", EDIT_AND_COMMIT, (WHOLE_SESSION, Told::Kept), "strawpot undo s", 5);
}

#[test]
fn at_any_step_of_mending_after_an_earlier_cut() {
    let stride = if std::env::var_os("POWER_CUTS").is_some() { 1 } else { 4 };
    for point in (1..).step_by(stride) {
        let Some(machine) = machine("worktree", EDIT) else { return };
        machine.sh(KEEP);
        machine.cut(Cut::AfterJournal);
        let ran = machine
            .run(&format!("exec env STRAWPOT_KILL_AT={point} STRAWPOT_KILL_CHILDREN=1 strawpot sessions"));
        machine.cut(Cut::AfterJournal);
        check(&machine, Told::Kept, &format!("mending, at {point}"));
        if !ran.was_killed() {
            return assert!(point > 5);
        }
    }
}

#[test]
fn after_each_command() {
    let open = "strawpot create --name s; strawpot exec s -- agent";
    let stories = [
        ("strawpot create --name s".to_owned(), Told::Nothing),
        (open.to_owned(), Told::Nothing),
        (format!("{open}; strawpot stop s"), Told::Kept),
        (KEEP.to_owned(), Told::Kept),
        ("strawpot start --name s --merge-strategy branch -- agent".to_owned(), Told::Kept),
        (format!("{KEEP}; strawpot discard s"), Told::Kept),
        (format!("{KEEP}; strawpot discard s; strawpot resume s -- true"), Told::Kept),
        (format!("{KEEP}; strawpot merge s"), Told::Landed),
        (WHOLE_SESSION.to_owned(), Told::Landed),
        (format!("{WHOLE_SESSION}; strawpot undo s"), Told::Kept),
    ];
    let is_whole = std::env::var_os("POWER_CUTS").is_some();
    let kinds =
        [("worktree", EDIT), ("overlay", EDIT_AND_COMMIT), ("worktree", EDIT_AND_COMMIT), ("overlay", EDIT)];
    for (number, (story, told)) in stories.iter().enumerate() {
        for (isolation, agent) in if is_whole { &kinds[..] } else { &kinds[number % 2 * 2..][..2] } {
            for cut in [Cut::AfterJournal, Cut::Sudden].into_iter().take(if is_whole { 2 } else { 1 }) {
                let Some(machine) = machine(isolation, agent) else { return };
                machine.sh(story);
                machine.cut(cut);
                check(&machine, *told, &format!("{isolation}, {cut:?} after `{story}`"));
            }
        }
    }
}
