//! Many sessions in one process, and one process for a long time.

use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use strawpot_orchestrator::{MergeStrategy, State};
use tokio::task::JoinSet;

use super::program::{as_program, as_program_within, session, sh, signals, until};

/// What docs/library.md says that a running session needs.
const FILES_PER_SESSION: u64 = 16;

/// No agent ends until all of them are running.
fn all_run_at_once_and_land(count: usize, limit: Duration) {
    let world = as_program_within(limit, async |strawpot| {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(FILES_PER_SESSION * count as u64), hard).unwrap();
        // A shell that reads the pipe sleeps until its last writer, which is this process, closes it.
        sh("mkfifo ../barrier");
        let barrier = std::fs::canonicalize("../barrier").unwrap();
        let closed_when_all_run = std::fs::File::options().read(true).write(true).open(&barrier).unwrap();

        let mut sessions = JoinSet::new();
        for number in 0..count {
            let agent =
                format!("echo {number} > work-{number}; exec < {barrier:?}; signal {number}; read -r _ || :");
            let strawpot = strawpot.clone();
            sessions.spawn(async move { strawpot.start(session(&format!("s{number}"), &agent)).await });
        }
        tokio::select! {
            early = sessions.join_next() => panic!("a session ended early: {early:?}"),
            () = until(|| signals().read_dir().unwrap().count() == count) => drop(closed_when_all_run),
        }
        for ended in sessions.join_all().await {
            let ended = ended.unwrap();
            assert_eq!(ended.state, State::Landed, "{}: {:?}", ended.id, ended.detail);
        }
    });
    let Some(world) = world else { return };
    assert_eq!(world.sh("git status --short; cat work-* | sort -u | wc -l").trim(), count.to_string());
    world.assert_nothing_left();
}

#[test]
fn forty_sessions_run_at_once_and_land_with_a_pool_of_one_thread() {
    all_run_at_once_and_land(40, Duration::from_secs(300));
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_sessions_run_at_once_and_land() {
    all_run_at_once_and_land(1000, Duration::from_secs(3600));
}

#[test]
fn a_remote_that_is_added_after_opening_is_seen() {
    as_program(async |strawpot| {
        let mut options = session("s", "echo x > new");
        options.merge_strategy = Some(MergeStrategy::Pr);
        assert_eq!(strawpot.start(options.clone()).await.unwrap_err().code(), "no_remote");

        sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main
            mkdir -p ~/.strawpot; echo 'session.pr_command = \"true\"' > ~/.strawpot/config.toml");
        assert_eq!(strawpot.start(options).await.unwrap().state, State::Published);
        assert_eq!(sh("git -C ../remote show strawpot/s:new"), "x");
    });
}
