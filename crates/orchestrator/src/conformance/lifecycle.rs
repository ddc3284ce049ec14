//! Running, stopping, joining and resuming.

use std::time::Duration;

use super::bench::{Bench, agent, session};
use super::case::{Verdict, cases, same};
use crate::model::{Exit, MergeOptions, MergeStrategy, Protection, Reason, RunOptions, StartOptions, State};
use crate::ops::exec::Executed;

cases! {
    Nothing: output_and_exit_code_come_back, a_session_knows_itself, a_timeout_stops_the_agent, a_missing_program_leaves_nothing;
    Files: the_checkout_is_out_of_sight, an_idle_session_leaves_nothing, every_process_stops_before_capture,
        a_resumed_session_keeps_its_first_run, a_discarded_session_is_rebuilt, agents_share_an_environment,
        setup_verify_and_teardown_run_inside, a_failed_verify_holds_the_work, cleanup_follows_no_link, sessions_survive_git_gc;
    Repository: the_projects_git_directory_is_out_of_reach;
}

fn plain(script: &str) -> StartOptions {
    StartOptions { merge_strategy: None, ..session(script) }
}

fn output_and_exit_code_come_back(bench: &Bench) -> Verdict {
    let ended = bench.wait(bench.strawpot.start(plain("cat; echo out; echo err >&2; exit 7")))?;
    same!((ended.exit_code, ended.reason), (Some(7), Some(Reason::AgentFailed)));
    same!(bench.output(), ["out\n", "err\n"]);
    Ok(())
}

fn a_session_knows_itself(bench: &Bench) -> Verdict {
    let ended = bench.wait(bench.strawpot.start(plain(r#"test "$(pwd -P)" = "$STRAWPOT_WORKDIR"; echo $STRAWPOT_SESSION_ID $STRAWPOT_PORT; git log --format=%s"#)))?;
    same!(bench.output()[0], format!("s {}\nfirst\n", ended.port.unwrap_or_default()));
    Ok(())
}

fn a_timeout_stops_the_agent(bench: &Bench) -> Verdict {
    let mut options = plain("sleep 600");
    options.agent.timeout = Some(Duration::from_millis(200));
    same!(bench.wait(bench.strawpot.start(options))?.reason, Some(Reason::Timeout));
    Ok(())
}

fn a_missing_program_leaves_nothing(bench: &Bench) -> Verdict {
    for program in ["no-such-program", "./no-such-file"] {
        let mut options = plain("");
        options.agent.command = vec![program.into()];
        same!(bench.wait(bench.strawpot.start(options)).is_err_and(|error| error.contains(program)), true);
        same!(bench.wait(bench.strawpot.sessions(true))?.len(), 0);
    }
    same!(bench.sh("git for-each-ref --format='%(refname)'")?, "refs/heads/main");
    Ok(())
}

fn the_checkout_is_out_of_sight(bench: &Bench) -> Verdict {
    bench.ends(bench.strawpot.create(plain("")), State::Open, None)?;
    bench.sh("echo mine > f; echo mine > untracked")?;
    bench.wait(bench.strawpot.exec(None, agent("head -n 1 f; test ! -e untracked; git status --short; git branch --show-current; echo theirs > pkg/a/file")))?;
    same!(bench.output()[0], "1\nstrawpot/s\n");
    same!(bench.sh("cat pkg/a/file")?, "a");
    Ok(())
}

fn an_idle_session_leaves_nothing(bench: &Bench) -> Verdict {
    let ended = bench.ends(bench.strawpot.start(session("touch f; git status")), State::Unchanged, None)?;
    same!(ended.path.exists(), false);
    same!(bench.sh("git branch --format='%(refname:short)'")?, "main");
    Ok(())
}

fn every_process_stops_before_capture(bench: &Bench) -> Verdict {
    bench.lands(session(
        r#"stray='trap "echo stopped > $0; exit" TERM; echo started > $0; while :; do sleep 600 & wait; done'
        sh -c "$stray" grouped &
        setsid env -i PATH="$PATH" sh -c "$stray" escaped > /dev/null 2>&1 &
        until [ -s grouped ] && [ -s escaped ]; do sleep 0.01; done"#,
    ))?;
    same!(bench.sh("git show main:grouped main:escaped")?, "stopped\nstopped");
    Ok(())
}

fn resume(bench: &Bench, script: &str) -> Verdict {
    let options = RunOptions { agent: agent(script), ..RunOptions::default() };
    bench.ends(bench.strawpot.resume("s", options), State::Landed, None).map(drop)
}

fn a_resumed_session_keeps_its_first_run(bench: &Bench) -> Verdict {
    bench.is_kept(
        session("echo 1 > one; git add one; git commit -qm one; echo 2 > two; exit 1"),
        Reason::AgentFailed,
    )?;
    resume(bench, "true")?;
    same!(bench.sh("cat one two; git log --format=%s -- one; git status --short")?, "1\n2\none");
    Ok(())
}

fn a_discarded_session_is_rebuilt(bench: &Bench) -> Verdict {
    bench.is_kept(
        session("echo 1 > one; mkdir notes; echo plan > notes/plan.md; exit 1"),
        Reason::AgentFailed,
    )?;
    same!(bench.wait(bench.strawpot.discard("s", false))?.path.exists(), false);
    resume(bench, "cat one notes/plan.md > two")?;
    same!(bench.sh("cat one two")?, "1\n1\nplan");
    Ok(())
}

fn agents_share_an_environment(bench: &Bench) -> Verdict {
    bench.wait(bench.strawpot.create(session("")))?;
    bench.wait(bench.strawpot.exec(Some("s"), agent("echo first > shared")))?;
    let second = bench.wait(bench.strawpot.exec(Some("s"), agent("echo second >> shared; exit 9")))?;
    same!(matches!(second, Executed::Shared { exit: Exit::Code(9), .. }), true);
    same!(
        String::from_utf8_lossy(&bench.wait(bench.strawpot.patch("s"))?).ends_with("+first\n+second\n"),
        true
    );
    same!(
        bench.ends(bench.strawpot.merge("s", MergeOptions::default()), State::Landed, None)?.agents.len(),
        2
    );
    same!(bench.sh("cat shared")?, "first\nsecond");
    Ok(())
}

fn setup_verify_and_teardown_run_inside(bench: &Bench) -> Verdict {
    bench.configure(
        r#"[session]
        setup = ["echo ready > .env"]
        verify = ["test -f work && test -f later && test -f .env && echo x > by-verify"]
        teardown = ["echo x > by-teardown; echo torn down"]"#,
    )?;
    bench.wait(bench.strawpot.create(session("")))?;
    bench.wait(bench.strawpot.exec(None, agent("cp .env work")))?;
    bench.sh("echo x > later; git add later; git commit -qm later")?;
    bench.ends(bench.strawpot.merge("s", MergeOptions::default()), State::Landed, None)?;
    same!(
        bench.sh("ls -A | grep -v git; git status --short --ignored; cat work")?,
        "f\nlater\npkg\nwork\nready"
    );
    same!(bench.output()[1], "torn down\ntorn down\n");
    Ok(())
}

fn a_failed_verify_holds_the_work(bench: &Bench) -> Verdict {
    // An ignored file that only the agent's environment has must not make `verify` pass.
    let options = StartOptions {
        verify: vec!["test -f .env || { echo no secrets here; exit 3; }".to_owned()],
        ..session("echo x > work; echo x > .env")
    };
    let kept = bench.is_kept(options, Reason::VerifyFailed)?;
    same!(kept.detail.is_some_and(|detail| detail.ends_with("\nno secrets here")), true);
    same!(bench.sh("git log --format=%s main; git show strawpot/s:work")?, "first\nx");
    Ok(())
}

fn cleanup_follows_no_link(bench: &Bench) -> Verdict {
    let mut options = session(r#"mkdir notes; ln -s "$0" notes/link; rm -r pkg/b; ln -s "$0/pkg/b" pkg/b"#);
    options.agent.command.push(bench.project.clone().into());
    options.merge_strategy = Some(MergeStrategy::Discard);
    bench.ends(bench.strawpot.start(options), State::Discarded, None)?;
    same!(bench.sh("git status --short; cat pkg/b/file")?, "b");
    Ok(())
}

fn sessions_survive_git_gc(bench: &Bench) -> Verdict {
    bench.sh(
        "git switch -qc doomed; echo d > doomed; git add doomed; git commit -qm doomed; git switch -q main",
    )?;
    let from_doomed =
        |options| StartOptions { base: Some("doomed".to_owned()), into: Some("main".to_owned()), ..options };
    bench.is_kept(
        StartOptions { name: Some("kept".to_owned()), ..from_doomed(session("echo k > kept; exit 1")) },
        Reason::AgentFailed,
    )?;
    bench.wait(bench.strawpot.create(from_doomed(session(""))))?;
    bench.sh("git branch -qD doomed; git reflog expire --expire=now --all; git worktree prune; git gc -q --prune=now")?;
    bench.wait(
        bench
            .strawpot
            .exec(Some("s"), agent("git show HEAD:doomed > live; git add live; git commit -qm live")),
    )?;
    for name in ["kept", "s"] {
        bench.ends(bench.strawpot.merge(name, MergeOptions::default()), State::Landed, None)?;
    }
    same!(bench.sh("cat doomed kept live")?, "d\nk\nd");
    Ok(())
}

fn the_projects_git_directory_is_out_of_reach(bench: &Bench) -> Verdict {
    let state = "cat .git/config; git for-each-ref refs/tags refs/stash refs/heads/other; ls .git/hooks";
    bench.sh("git branch other")?;
    let before = bench.sh(state)?;
    let landed = bench.lands(session(
        "echo stashed > f; git stash -q; git tag theirs; git config user.name Agent; git update-ref -d refs/heads/other
        hooks=$(git rev-parse --git-path hooks); mkdir -p $hooks; echo exit 1 > $hooks/pre-push; echo x > work",
    ))?;
    same!(bench.sh(state)?, before);
    same!(bench.sh(&format!("git show {}:f", landed.saved_refs.join("")))?, "stashed");
    Ok(())
}
