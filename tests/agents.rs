//! Choosing an agent, and what it is given.

use sha2::{Digest, Sha256};

use crate::support::World;

const PRINT_ARGUMENTS: &str = r#"printf '[%s]' "${0##*/}" "$@"; cat"#;

#[test]
fn each_preset_gets_its_task_and_prompt_as_whole_arguments() {
    let world = World::new();
    world.configure("roles.r.prompt = 'Be brief'");
    let task = "it's $(touch ran) {prompt}";
    let aider_flags = "[--yes-always][--no-gitignore]\
        [--no-dirty-commits][--no-check-update][--no-analytics][--no-show-release-notes][--no-show-model-warnings]\
        [--no-detect-urls]";
    let stream = "[--output-format][stream-json][--verbose]";
    let presets = [
        (
            "claude",
            format!("[-p][{task}][--permission-mode][acceptEdits][--append-system-prompt][Be brief]{stream}"),
        ),
        (
            "codex",
            format!(
                "[exec][-c][sandbox_mode=workspace-write][-c][developer_instructions=Be brief][--json][--][{task}]"
            ),
        ),
        (
            "gemini",
            format!(
                "[-p][Be brief\n\n{task}][--approval-mode][auto_edit][--skip-trust][--output-format][stream-json]"
            ),
        ),
        ("opencode", format!("[run][--auto][Be brief\n\n{task}][--format][json]")),
        ("aider", format!("[-m][Be brief\n\n{task}]{aider_flags}")),
        ("copilot", format!("[-p][Be brief\n\n{task}][--allow-all-tools]")),
        ("antigravity", format!("[-p][Be brief\n\n{task}][--dangerously-skip-permissions]")),
    ];
    // With a message given, no agent is asked for one.
    for (agent, arguments) in presets {
        let program = agent.replace("antigravity", "agy");
        world.install(&program, PRINT_ARGUMENTS);
        // Of these two, any text counts as an answer.
        let is_answer = matches!(agent, "copilot" | "antigravity");
        let ran = world
            .spawn_with(
                r#"echo piped | strawpot start --agent "$1" --role r -m M --task "$2""#,
                &[agent, task],
            )
            .finish()
            .exits(0)
            .says(if is_answer { "has nothing to land" } else { "changed nothing" });
        assert_eq!(ran.stdout, format!("[{program}]{arguments}"));
    }
    assert_eq!(
        world.sh("strawpot start -m M --task '- a list'"),
        format!("[claude][-p][ - a list][--permission-mode][acceptEdits]{stream}")
    );
}

#[test]
fn a_configured_agent_gets_its_variables_and_no_record_does() {
    let world = World::new();
    world.install("mine", r#"test "$TOKEN" = s3cret && echo "$@" >> x"#);
    world.configure("agent = 'mine'\n[agents.mine]\ncommand = ['mine', 'alone']\ntask_command = ['mine', '--do={task}']\nenv = { TOKEN = 's3cret' }");
    world.write("../task.txt", "\u{feff}from a file\r\n");
    let ran = world.run("RUST_LOG=trace strawpot start --name s; strawpot -v resume s --task-file ../task.txt; echo piped | strawpot resume s --task-file -; strawpot config").exits(0);
    assert_eq!(world.sh("git show strawpot/s:x"), "alone\n--do=from a file\n--do=piped");
    assert!(
        ran.stderr.contains("git update-ref")
            && !ran.stderr.contains("s3cret")
            && !ran.stdout.contains("s3cret")
    );
    assert_eq!(world.sh("grep -rl s3cret ~/.strawpot/sessions ~/.strawpot/projects || true"), "");
}

#[test]
fn the_agent_starts_in_the_matching_subfolder_and_knows_its_session() {
    let world = World::new();
    let hash: String = Sha256::digest(world.project.to_str().unwrap())
        .iter()
        .take(6)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let path = world.home.join(format!(".strawpot/worktrees/{hash}/s")).display().to_string();
    let expected = format!(
        "{path}/pkg/a s {path} {} strawpot/s {}",
        world.project.display(),
        world.sh("git rev-parse HEAD")
    );
    world.sh("ln -s project ../link; git worktree add -q --detach ../linked");
    for directory in ["pkg/a", "../link/pkg/a", "../linked/pkg/a"] {
        let agent = "echo $PWD $STRAWPOT_SESSION_ID $STRAWPOT_WORKDIR $STRAWPOT_PROJECT_DIR $STRAWPOT_BRANCH $STRAWPOT_BASE";
        assert_eq!(world.start(&format!("-C {directory} --name s"), agent).exits(0).stdout.trim(), expected);
    }
    assert_eq!(world.sh("ls -ld ~/.strawpot | cut -c1-10"), "drwx------");
}

#[test]
fn output_is_shown_and_logged_and_the_log_is_bounded() {
    let world = World::new();
    let ran = world.start("--name s", "echo out; echo err > /dev/stderr").exits(0).says("err\n");
    assert_eq!(
        (ran.stdout.as_str(), world.sh("sort ~/.strawpot/sessions/*/s/output.log").as_str()),
        ("out\n", "err\nout")
    );
    world.sh("strawpot start --name loud --merge-strategy merge -- sh -c 'head -c 60000000 /dev/zero; echo x > x' | head -c 1; test -f x");
    assert!(
        world.sh("cat ~/.strawpot/sessions/*/loud/output.log* | wc -c").trim().parse::<u64>().unwrap()
            < 34 << 20
    );
}

#[test]
fn without_isolation_any_folder_will_do() {
    let world = World::bare();
    world.start("--isolation none --name s", "echo x > x").exits(0);
    assert_eq!((world.sh("ls -A").as_str(), world.state("s").as_str()), ("x", "done"));
    world.start("--isolation none", "exit 9").exits(4).says("code 9");
    world.start("--isolation none --verify false", "true").exits(2).says("--verify");
}

#[test]
fn an_agents_own_files_never_land_and_a_prompt_that_it_cannot_take_is_announced() {
    let world = World::new();
    world.configure("[agents.mine]\ncommand = ['mine']\nown_files = ['.mine', 'f']");
    world.install(
        "mine",
        "mkdir .mine; echo chat > .mine/history; echo edit >> f; git add -A; git commit -qm all",
    );
    world
        .run("strawpot start --agent mine --role implementer --merge-strategy merge")
        .exits(0)
        .says("only in STRAWPOT_PROMPT")
        .says(".mine/history");
    assert_eq!(world.sh("git show --format=%s --name-only; git status --short --ignored"), "all\n\nf");
}

#[test]
fn a_configured_program_can_be_named_from_home() {
    let world = World::new();
    world.install("mine", "touch ran");
    world.sh(r#"mkdir ~/tools; mv "$(command -v mine)" ~/tools"#);
    world.configure("agents.mine.command = '~/tools/mine'");
    world.sh("strawpot start --agent mine --merge-strategy merge; test -f ran");
}
