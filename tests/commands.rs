//! What the commands print, for people and for scripts.

use serde_json::json;

use crate::support::World;

#[test]
fn a_session_says_where_it_runs_what_changed_and_what_to_do_next() {
    let world = World::new();
    let ran =
        world.start("--name docs", "echo hello; set-line f 1 one; git mv pkg/b/file pkg/moved").exits(0);
    let path = world.show("docs")["path"].as_str().unwrap().replace(world.home.to_str().unwrap(), "~");
    let expected = format!(
        "Session docs: worktree from main ({})
  {path}
Kept docs
  f                      | 2 +-
  pkg/{{b/file => moved}}  | 0
  2 files changed, +1 -1
  The work is on the branch strawpot/docs
  The environment is at {path}
Next: strawpot diff docs shows it, strawpot merge docs lands it
",
        &world.sh("git rev-parse HEAD")[..8]
    );
    let without_progress: String =
        ran.stderr.split_inclusive('\n').filter(|line| !line.ends_with("...\n")).collect();
    assert_eq!((ran.stdout.as_str(), without_progress), ("hello\n", expected));
}

#[test]
fn a_long_path_is_shortened_in_a_summary_and_widens_no_other_row() {
    let world = World::new();
    let long = format!("start-{}-end", "é".repeat(100));
    let summary = world.start("--name s", &format!("seq 5000 > {long}; echo x > x")).exits(0).stderr;
    let rows: Vec<_> = summary.lines().filter(|line| line.contains(" | ")).collect();
    assert!(
        rows[0].starts_with("  start-é") && rows[0].contains("é…é") && rows[0].contains("é-end  |"),
        "{summary}"
    );
    assert!(rows.iter().all(|row| row.chars().count() <= 80), "{summary}");
    let whole = world.sh("strawpot diff s --stat");
    assert!(whole.contains(&long) && whole.contains(rows[1]), "{whole}");
}

#[test]
fn json_is_one_value_with_the_promised_fields() {
    let world = World::new();
    let session =
        world.start("--name s --json", "echo noise; echo x > x; exit 3").exits(4).says("noise").json();
    let expected = json!({
        "id": "s", "state": "kept", "reason": "agent_failed", "isolation": "worktree", "path": world.sh("strawpot path s"),
        "branch": "strawpot/s", "base": world.sh("git rev-parse main"), "target": "main", "work": world.sh("git rev-parse strawpot/s"),
        "exit_code": 3, "signal": null, "files_changed": ["x"], "conflicts": [],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(session.get(field), Some(value), "{field}");
    }
    let mut listed = session.clone();
    (listed["lines_added"], listed["lines_removed"]) = (json!(1), json!(0));
    listed["behind"] = json!(0);
    assert_eq!(world.run("strawpot list --json").json(), json!([listed]));
    assert_eq!(world.run("strawpot diff s --json").json()["files"][0]["added"], 1);
    assert_eq!(world.run("strawpot discard s --json").json()[0]["state"], "discarded");
    assert_eq!(world.run("strawpot sessions --json").json(), json!([]));
    assert_eq!(world.run("strawpot sessions --all --json").json()[0]["id"], "s");
    for (command, code) in
        [("show nope", "unknown_session"), ("path s", "no_environment"), ("start --wrong", "usage")]
    {
        let error = &world.run(&format!("strawpot --json {command}")).exits(2).json()["error"];
        assert_eq!((error["code"].as_str(), error["message"].is_string()), (Some(code), true));
    }
}

#[test]
fn sessions_go_by_id_prefix_or_latest() {
    let world = World::new();
    ["fix", "fix-more", "feature"].iter().for_each(|name| world.keep(name, "echo x > x"));
    assert_eq!(
        ["fix", "fix-", "fe", "latest"].map(|name| world.show(name)["id"].clone()),
        ["fix", "fix-more", "feature", "feature"]
    );
    world.run("strawpot show f").exits(2).says("feature, fix, fix-more");
    world.run("strawpot show featrue").exits(2).says("Did you mean `feature`?");
    world.start("--name fix", "true").exits(2).says("already a session");
}

#[test]
fn diff_shows_uncommitted_work_as_a_patch_that_applies() {
    let world = World::new();
    world.sh(r#"cd "$(strawpot create --name s)"; set-line f 1 one; printf '\0\1' > binary; git add f"#);
    world.sh("echo m > moved; git add moved; git commit -qm moved; strawpot diff s | git apply");
    assert_eq!(
        world.sh("git status --short; strawpot exec s -- git status --short"),
        " M f\n?? binary\nM  f\n?? binary"
    );
}

#[test]
fn control_characters_never_reach_the_output() {
    let world = World::new();
    let ran = world.run(
        r#"evil=$(printf 'a\033]0;title\007\033[2Jb'); strawpot start --name s --task "$evil" --verify 'ls; false' --merge-strategy merge -- touch "$evil" || true
        export CLICOLOR_FORCE=1; strawpot sessions; strawpot show s; strawpot diff s --stat; strawpot show "$evil" || true"#,
    );
    assert!(ran.stdout.contains(r"a\u{1b}]0;title"), "{ran:?}");
    assert!([ran.stdout, ran.stderr].iter().all(|text| !text.contains('\x07') && !text.contains("\x1b[2J")));
}

#[test]
fn the_verbose_log_names_the_operation_the_session_and_the_step_of_each_timed_git() {
    let world = World::new();
    let log = world.start("-v --name s --merge-strategy merge", "touch new").exits(0).stderr;
    let in_capture = |line: &str| line.contains("operation{name=start}:session{id=s}:step{name=capture}");
    assert!(
        log.lines().any(|line| in_capture(line) && line.contains("git ") && line.contains("took=")),
        "{log}"
    );
}
