//! Prompts with settings, from the config and from Markdown.

use crate::support::World;

#[test]
fn a_reviewer_sees_uncommitted_work_and_never_lands() {
    let world = World::new();
    world.configure("session.merge_strategy = 'merge'\nworktree.base_ref = 'head'");
    world.sh("set-line f 1 mine; echo u > untracked");
    let before = world.checkout();
    let ran =
        world.start("--name r --role reviewer", "git status --short; echo verdict > REVIEW.md").exits(0);
    assert_eq!(ran.stdout, " M f\n?? untracked\n");
    world.run("strawpot merge r").exits(2).says("read-only");
    assert_eq!((world.checkout(), world.sh("git show strawpot/r:REVIEW.md").as_str()), (before, "verdict"));
    assert_eq!(world.start("--role reviewer --base head", "git status --short").stdout, "");
}

#[test]
fn markdown_roles_are_read_as_claude_code_users_write_them() {
    let world = World::new();
    let files = [
        (
            ".claude/agents/a.md",
            "---\nname: critic\ndescription: Use when: reviewing. Example: this\nuser: \"a quote\" and more\ntools: Read, Grep, Bash\nmodel: x\n---\n\nCriticise.\n",
        ),
        (
            ".claude/agents/team/builder.md",
            "\u{feff}---\r\ntools:\r\n  - Read\r\n  - Edit\r\nisolation: worktree\r\n---\r\nBuild.\r\n",
        ),
        ("../home/.claude/agents/looker.md", "---\ndisallowedTools: [Write, Edit]\n---\nLook."),
        ("../home/.strawpot/agents/plain.md", "The user's."),
        (".strawpot/agents/plain.md", "Only a prompt."),
        (".claude/agents/broken.md", "---\nname: broken\n"),
    ];
    files.iter().for_each(|(file, text)| world.write(file, text));
    for (role, prompt, read_only) in [
        ("critic", "Criticise.", true),
        ("builder", "Build.", false),
        ("looker", "Look.", true),
        ("plain", "Only a prompt.", false),
    ] {
        let session = world
            .start(&format!("--role {role} --json"), r#"echo "<$STRAWPOT_PROMPT>""#)
            .exits(0)
            .says(&format!("<{prompt}>"))
            .json();
        assert_eq!(session["read_only"], read_only, "{role}");
    }
    world.start("--role broken", "true").exits(2).says("broken.md:1").says("never closed");
}

#[test]
fn exec_shares_the_environment_unless_the_role_asks_for_isolation() {
    let world = World::new();
    world.write(".claude/agents/apart.md", "---\nisolation: worktree\n---\nWork alone.");
    world.write(".claude/agents/critic.md", "---\nisolation: worktree\ntools: Read\n---\nLook.");
    world.sh(r#"echo draft > "$(strawpot create --name s --merge-strategy merge)/draft""#);
    let id = |role: &str, script: &str| {
        world.sh(&format!("strawpot exec s --role {role} -- sh -ec '{script}; echo $STRAWPOT_SESSION_ID'"))
    };
    assert_eq!(id("reviewer", "test -f draft"), "s");
    assert_ne!(id("critic", "test -f draft"), "s");
    assert_ne!(id("apart", "test ! -e draft; echo x > x"), "s");
    assert_eq!(world.sh("test ! -e x; strawpot merge s; cat x draft"), "x\ndraft");
}

#[test]
fn isolation_in_a_role_file_turns_isolation_on() {
    let world = World::new();
    world.configure("isolation = 'none'");
    world.write(".claude/agents/apart.md", "---\nisolation: worktree\n---\n");
    assert_eq!(world.start("--role apart --json", "true").json()["isolation"], "worktree");
}

#[test]
fn a_role_with_an_empty_list_of_tools_is_read_only() {
    let world = World::new();
    world.write(".claude/agents/thinker.md", "---\ntools: []\n---\nThink.");
    world.start("--role thinker --merge-strategy merge", "touch x").exits(0).says("read-only");
    world.sh("test ! -e x");
}

#[test]
fn a_role_in_plan_mode_is_read_only() {
    let world = World::new();
    for (mode, read_only) in [("plan", true), ("acceptEdits", false)] {
        world.write(
            ".claude/agents/a.md",
            format!("---\nname: a\ndescription: Use when: asked\npermissionMode: {mode}\n---\nGo."),
        );
        assert_eq!(world.start("--role a --json", "true").json()["read_only"], read_only);
    }
}

#[test]
fn documentation_among_the_agents_is_no_role() {
    let world = World::new();
    let files = [
        (".claude/agents/README.md", "# Our agents"),
        (".claude/agents/team/reviewer.md", "How we review."),
        (".claude/agents/guide.md", "---\ntitle: Guide\ndescription: How to write one\n---\nText."),
        (".strawpot/agents/Readme.md", "# Our roles"),
    ];
    let before = world.sh("strawpot config");
    files.iter().for_each(|(file, text)| world.write(file, text));
    assert_eq!(world.sh("strawpot config"), before);
}

#[test]
fn roles_come_from_every_folder_down_to_the_users_and_the_nearest_wins() {
    let world = World::new();
    for (folder, name) in
        [("../home/elsewhere", "user"), (".claude", "top"), ("pkg/.claude", "pkg"), ("pkg/b/.claude", "b")]
    {
        for role in [name, "shared"] {
            world.write(
                format!("{folder}/agents/{role}.md"),
                format!("---\nname: {role}\ndescription: d\n---\n{name}"),
            );
        }
    }
    let start = |role: &str| {
        world.run(&format!(
            "cd pkg/a; CLAUDE_CONFIG_DIR=~/elsewhere strawpot start --role {role} -- echo {{prompt}}"
        ))
    };
    for (role, prompt) in [("user", "user\n"), ("top", "top\n"), ("shared", "pkg\n")] {
        assert_eq!(start(role).exits(0).stdout, prompt);
    }
    start("b").exits(2).says("no role");
}
