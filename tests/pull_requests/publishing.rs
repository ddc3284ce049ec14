//! The first push, and `pr_command`.

use super::with_remote;
use crate::support::World;

#[test]
fn it_pushes_runs_the_command_and_prints_the_url() {
    for strategy in ["pr", "auto"] {
        let world = with_remote();
        let before = world.checkout();
        let ran = world.start(&format!("--name s --merge-strategy {strategy}"), "echo x > x").exits(0);
        assert_eq!(ran.stdout, "https://forge.example/pull/1\n");
        assert_eq!(
            world.sh("cat ~/gh-calls; git -C ../remote show strawpot/s:x"),
            "[pr][create][--fill][--base][main][--head][strawpot/s]x"
        );
        assert_eq!((world.state("s").as_str(), world.checkout()), ("published", before));
        world.run("strawpot undo s").exits(2).says("pull request");
        world.assert_nothing_left();
    }
}

#[test]
fn auto_without_a_remote_is_local_and_pr_is_refused_at_once() {
    let world = World::new();
    world.start("--merge-strategy pr", "signal ran").exits(2).says("needs a remote");
    world.start("--merge-strategy auto", "echo x > x").exits(0);
    assert_eq!((world.sh("git status --short").as_str(), world.signalled("ran")), ("?? x", false));
}

#[test]
fn a_failed_push_or_command_keeps_the_session() {
    let world = with_remote();
    world.sh("mkdir -p ../remote/hooks; echo 'exit 1' > ../remote/hooks/pre-receive; chmod +x ../remote/hooks/pre-receive; touch ~/gh-fails");
    world.start("--name s --merge-strategy pr", "echo x > x").exits(3).says("git push");
    world.run("rm ../remote/hooks/pre-receive; strawpot merge s").exits(3).says("not logged in");
    assert_eq!(world.state("s"), "kept/land_failed");
    world.sh("rm ~/gh-fails; strawpot merge s");
    assert_eq!(world.state("s"), "published");
}

#[test]
fn a_resumed_session_updates_its_pull_request() {
    let world = with_remote();
    world.start("--name s --merge-strategy pr", "echo x > x").exits(0);
    world.sh("strawpot resume s -- sh -c 'echo y >> x'");
    assert_eq!(world.sh("git -C ../remote show strawpot/s:x; grep -o create ~/gh-calls"), "x\ny\ncreate");
}

#[test]
fn names_and_messages_reach_the_command_as_single_arguments() {
    let world = with_remote();
    world.configure(r#"session.pr_command = "gh --base={base_branch} '{message}'""#);
    world.sh(r#"git switch -qc 'a;$(touch${IFS}ran)'; strawpot start --merge-strategy pr --task "it's {base_branch} \$(touch ran)" -- touch x; test ! -e ran"#);
    assert_eq!(world.sh("cat ~/gh-calls"), "[--base=a;$(touch${IFS}ran)][it's {base_branch} $(touch ran)]");
}
