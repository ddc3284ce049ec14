use super::chat_world;
use crate::support::{World, has};

#[test]
fn resume_and_repair_continue_the_conversation_unless_it_is_to_be_fresh() {
    let world = chat_world("session.fix_attempts = 1");
    world.sh("strawpot start --name s --task true --verify 'test -e fixed'
        strawpot resume s --task 'touch a'
        strawpot resume s --task ': one' --fresh
        strawpot resume s --task ': two'");
    let turns = world.noted("turns");
    let turns: Vec<_> =
        turns.lines().filter(|line| line.starts_with("new: ") || line.starts_with('c')).collect();
    let fresh = world.show("s")["conversation"].as_str().unwrap().to_owned();
    assert_ne!(fresh, "c1");
    let repair = "c1: Your work in this folder could not land.";
    assert_eq!(turns, ["new: true", "c1: touch a", repair, "new: : one", &format!("{fresh}: : two")]);
}

#[test]
fn a_landed_session_goes_on_from_the_target_as_it_is_now() {
    for strategy in ["merge", "squash", "rebase"] {
        let world = chat_world("");
        world.sh(&format!(
            "strawpot start --name s --merge-strategy {strategy} --task 'set-line f 1 one; touch gone'"
        ));
        world.sh("set-line f 1 user; git rm -q gone; git commit -qam user");
        world.sh("strawpot resume s --task 'grep -q user f && set-line f 2 two'");
        assert_eq!(world.sh("head -n 2 f; git diff --name-only HEAD~"), "user\ntwo\nf");
        assert_eq!(world.sh("git log -1 --format=%B"), "grep -q user f && set-line f 2 two");
        world.sh("strawpot undo s");
        assert_eq!(world.sh("head -n 2 f; ls"), "user\n2\nf\npkg");
    }
}

#[test]
fn a_question_after_a_landing_adds_nobody_elses_work_to_the_session() {
    for strategy in ["merge", "squash"] {
        let world = chat_world("");
        world.sh(&format!("strawpot start --name s --merge-strategy {strategy} --task 'touch mine'"));
        world.sh("touch theirs; git add theirs; git commit -qm theirs");
        let tip = world.sh("git rev-parse HEAD; strawpot resume s --task true");
        assert_eq!(
            (world.state("s"), world.sh("git rev-parse HEAD; strawpot diff s")),
            ("landed".to_owned(), tip)
        );
        world.assert_nothing_left();
        assert_eq!(world.sh("strawpot undo s; strawpot diff s | grep ^diff"), "diff --git a/mine b/mine");
    }
}

#[test]
fn undoing_a_landing_and_its_follow_up_gives_back_only_the_sessions_own_work() {
    for strategy in ["merge", "squash", "rebase"] {
        for follow_up in [
            "resume s --task 'touch two'; strawpot undo s",
            "resume s --task 'touch two; exit 1' || strawpot discard s",
        ] {
            let world = chat_world("");
            world.sh(&format!(
                "strawpot start --name s --merge-strategy {strategy} --task 'touch one' -m One"
            ));
            world.sh(&format!("strawpot start --name other --task 'echo bad > bad'; strawpot {follow_up}"));
            assert_eq!(world.sh("git log --format=%s | grep -c One"), "1");
            world.sh("strawpot undo other; strawpot undo s; test ! -e one; strawpot merge s");
            assert_eq!(world.sh("ls"), "f\none\npkg\ntwo", "{strategy}: {follow_up}");
        }
    }
}

#[test]
fn a_detached_resume_returns_at_once_and_refuses_what_a_resume_would() {
    let world = chat_world("");
    world.run("strawpot start --name s --task 'touch a' --verify 'test -e fixed'").exits(3);
    world.run("strawpot resume s --detach --agent nobody").exits(2);
    assert_eq!(world.state("s"), "kept/verify_failed");
    assert_eq!(world.sh("strawpot resume s --detach --task 'await go; touch b'"), "s");
    assert_eq!(world.state("s"), "running");
    world.run("strawpot resume s --detach").exits(2);
    world.signal("go");
    world.run("strawpot wait s").exits(3);
    world.sh("strawpot resume s --detach --fix; strawpot wait s");
    assert_eq!(world.sh("git diff --name-only HEAD~"), "a\nb\nfixed");
}

#[test]
fn a_detached_resume_that_never_runs_loses_nothing() {
    let world = chat_world("session.max_parallel = 1");
    world.sh(
        "strawpot start --name s --merge-strategy ask --task 'touch a'; touch $(strawpot path s)/by-hand",
    );
    world.sh("strawpot start --detach --name other --task 'await never'; strawpot resume s --detach --task 'touch b'");
    assert_eq!(world.state("s"), "queued");
    world.sh("strawpot stop s; strawpot stop other; strawpot merge s");
    assert_eq!(world.sh("git diff --name-only HEAD~"), "a\nby-hand");
}

#[test]
fn a_task_can_be_begun_at_a_terminal_and_its_conversation_opened_there_again() {
    let world = World::new();
    world.configure(
        "agents.tui.command = ['tui', ['--say', '{task}']]\nagents.tui.task_command = ['false']
        agents.tui.resume_command = ['tui', '--resume', '{conversation}', ['--say', '{task}']]",
    );
    world.install("tui", r#"test -t 0 && report '{"conversation": "c"}' && echo "$*" >> "$SIGNALS/runs""#);
    world.run("strawpot start --agent tui --interactive --task Go").exits(2).says("needs a terminal");
    if !has("tmux") {
        return;
    }
    world.sh("strawpot start --name s --agent tui --interactive --task Go --detach; strawpot wait s");
    world.sh("strawpot resume s --detach; strawpot wait s; strawpot resume s --detach -i --task More; strawpot wait s");
    assert_eq!(world.noted("runs"), "--say Go\n--resume c\n--resume c --say More\n");
}
