//! A repository cannot run anything, or weaken anything, without the user's consent.

use crate::support::World;

#[test]
fn commands_need_trust_once_and_again_when_they_change() {
    let world = World::new();
    world.write(".strawpot/config.toml", "session.setup = ['signal one']\n");
    world.start("", "true").exits(2).says("session.setup = [\"signal one\"]").says("strawpot trust");
    assert!(!world.signalled("one"));
    world.start("--trust", "true").exits(0);
    assert!(world.signalled("one"));
    world.start("", "true").exits(2);
    world.sh("strawpot trust; echo \"session.merge_strategy = 'squash' # plain\" >> .strawpot/config.toml; strawpot start -- true");
    world.run("strawpot trust --revoke; strawpot start -- true").exits(2);
    world.sh("strawpot trust");
    world.write(".strawpot/config.toml", "session.setup = ['signal two']");
    world.start("", "true").exits(2);
    assert!(!world.signalled("two"));
}

#[test]
fn only_what_runs_pushes_or_weakens_needs_it() {
    let world = World::new();
    world.configure("[session]\nverify = ['true']\ncleanup_period_days = 60");
    let cases = [
        (
            "isolation = 'worktree'\nagent = 'codex'\nsession.merge_strategy = 'squash'\nworktree.sparse_paths = ['pkg']\nroles.r.prompt = 'x'",
            0,
        ),
        ("session.setup = []\nsession.cleanup_period_days = 90", 0),
        ("isolation = 'none'", 2),
        ("session.merge_strategy = 'auto'", 2),
        ("session.pr_command = 'x'", 2),
        ("session.verify = []", 2),
        ("session.cleanup_period_days = 0", 2),
        ("agents.claude.env = ['LD_PRELOAD=x']", 2),
        ("roles.r.session.teardown = ['x']", 2),
        ("roles.r.session.verify = []", 2),
        ("roles.r.isolation = 'none'", 2),
    ];
    for (text, code) in cases {
        world.write(".strawpot/config.toml", text);
        assert_eq!(world.start("", "true").status.code(), Some(code), "{text}");
    }
}

#[test]
fn the_local_file_is_the_users_own_unless_it_came_with_the_repository() {
    let world = World::new();
    world.write(".strawpot/config.local.toml", "session.setup = ['true']");
    world.start("", "true").exits(0);
    world.run("git add .strawpot; strawpot start -- true").exits(2);
    world.run("git mv .strawpot elsewhere; ln -s elsewhere .strawpot; git add .strawpot; strawpot start -- true").exits(2);
}

#[test]
fn an_untrusted_repository_cannot_make_gc_delete_sooner() {
    let world = World::new();
    world.start("--name s --merge-strategy discard", "echo x > x").exits(0);
    world.configure("session.cleanup_period_days = 60");
    world.write(".strawpot/config.toml", "session.cleanup_period_days = 0");
    world.sh("strawpot gc; strawpot merge s");
}

#[test]
fn a_repository_needs_trust_to_choose_a_container_that_it_describes() {
    let world = World::new();
    world.write(".strawpot/config.toml", "isolation = 'docker'");
    assert!(world.sh("strawpot trust; strawpot trust --revoke").contains("no settings that need trust"));
    world.write(".devcontainer.json", r#"{"image": "theirs"}"#);
    world.run("DOCKER_HOST=unix://$HOME/no-engine strawpot start -- true").exits(2).says("need your trust");
}

#[test]
fn claude_codes_local_file_is_the_users_own_unless_it_came_with_the_repository() {
    let world = World::new();
    world.configure("session.cleanup_period_days = 60");
    world.write(".claude/settings.local.json", r#"{"cleanupPeriodDays": 10}"#);
    world.start("", "true").exits(0);
    world.write(".strawpot/config.local.toml", "session.cleanup_period_days = 20");
    // The repository asks for less than the user's config, but for more than the user's local file.
    world.run("git add .strawpot; strawpot start -- true").exits(0);
    world
        .run("git rm -qf .strawpot/*; git add -f .claude; strawpot start -- true")
        .exits(2)
        .says("settings.local.json");
}

#[test]
fn a_subfolders_roles_need_trust_which_holds_for_later_runs_from_elsewhere() {
    let world = World::new();
    world.write("pkg/.claude/agents/bare.md", "---\nname: bare\ndescription: d\nisolation: none\n---\n");
    world.write(
        ".strawpot/config.toml",
        "agents.a = { command = ['sh', '-c', 'echo $KEY'], env = ['KEY=secret'] }",
    );
    world.sh("strawpot trust");
    world.run("cd pkg; strawpot start -- true").exits(2).says("roles.bare.isolation");
    world.sh("strawpot trust --revoke; cd pkg; strawpot create --name s --trust");
    assert_eq!(world.sh("strawpot exec s --agent a"), "secret");
}

#[test]
fn trust_that_an_earlier_version_recorded_still_holds() {
    let world = World::new();
    world.configure("session.cleanup_period_days = 60");
    world.write(".strawpot/config.toml", "session.setup = ['true']\nroles.r.session.verify = ['false']");
    world.write(".claude/settings.json", r#"{"cleanupPeriodDays": 7, "worktree": {"sparsePaths": ["pkg"]}}"#);
    world.write(".claude/settings.local.json", r#"{"cleanupPeriodDays": 3}"#);
    world.write(".claude/agents/bare.md", "---\nisolation: none\n---\n");
    let record =
        r#"{"format": 1, "digests": ["572c43627e28ee1f1af82e6db828bfdc1ef62c27dd51c1cd36faf0b3e012e353"]}"#;
    world.sh(&format!("strawpot trust --revoke; echo '{record}' > ~/.strawpot/trust; mv ~/.strawpot/trust ~/.strawpot/projects/*/trust.json"));
    world.start("", "true").exits(0);
}
