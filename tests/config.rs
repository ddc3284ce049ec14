//! Layers, mistakes, and files as people save them.

use serde_json::{Value, json};

use crate::support::World;

fn value(world: &World, key: &str) -> Value {
    world.run("strawpot config --json").exits(0).json()[key]["value"].clone()
}

#[test]
fn each_layer_wins_over_those_before_and_says_where_it_is() {
    let world = World::new();
    let layers = [
        (
            "../home/.claude/settings.json",
            "{\n\"worktree\": {\"baseRef\": \"l1\"}, \"other\": 1}",
            "settings.json:2",
        ),
        ("../home/.strawpot/config.toml", "[worktree]\nbase_ref = 'l2'", "home/.strawpot/config.toml:2"),
        (".claude/settings.json", "{\"worktree\": {\"baseRef\": \"l3\"}}", "project/.claude/settings.json:1"),
        (".strawpot/config.toml", "\n\nworktree.base_ref = 'l4'", "project/.strawpot/config.toml:3"),
        (
            ".strawpot/config.local.toml",
            "worktree.base_ref = 'l5'\nroles.r.worktree.base_ref = 'l6'",
            "config.local.toml:1",
        ),
    ];
    for (number, (file, text, source)) in (1..).zip(layers) {
        world.write(file, text);
        let setting = &world.run("cd pkg/a; strawpot config --json").exits(0).json()["worktree.base_ref"];
        assert_eq!(setting["value"], format!("l{number}"));
        assert!(setting["source"].as_str().unwrap().ends_with(source), "{setting}");
    }
    world.run("strawpot start --role r -- true").says("\"l6\"");
    world.run("STRAWPOT_WORKTREE__BASE_REF=1234567 strawpot start --role r -- true").says("\"1234567\"");
    world.run("STRAWPOT_WORKTREE__BASE_REF=l7 strawpot start --role r --base l8 -- true").says("\"l8\"");
}

#[test]
fn a_mistake_names_its_file_its_line_and_the_nearest_valid_name() {
    let world = World::new();
    let cases = [
        ("[session]\nmerge_stratgy = 'merge'", "config.toml:2", "`merge_strategy`"),
        ("\n\nmerge_strategy = 'merge'", "config.toml:3", "`session.merge_strategy`"),
        ("[sesion]\nsetup = []", "config.toml:1", "`session`"),
        ("isolation = 'wroktree'", "config.toml:1", "`worktree`"),
        ("[roles.r.session]\n\nmerge_strategy = 'sqash'", "config.toml:3", "`squash`"),
        ("[agents.a]\ncomand = ['x']", "config.toml:2", "`command`"),
        ("session.branch_template = '{sesion_id}'", "config.toml:1", "`session_id`"),
        ("[session]\ncleanup_period_days = -1", "config.toml:2", "whole number"),
        ("[session]\nverify = [1]", "config.toml:2", "list of text"),
        ("[session]\nsetup = []\nSetup = []", "config.toml:3", "set twice"),
        ("worktree.symlink_directories = ['../up']", "config.toml:1", "inside the repository"),
        ("\nisolation = worktree", "config.toml:2", "not valid TOML"),
    ];
    for (text, place, message) in cases {
        world.write(".strawpot/config.toml", text);
        world.start("", "true").exits(2).says(place).says(message);
    }
    world.write(".strawpot/config.toml", "");
    world
        .run("STRAWPOT_SESSION__VERFY=x strawpot config")
        .exits(2)
        .says("STRAWPOT_SESSION__VERFY")
        .says("`verify`");
    world.write(".claude/settings.json", "{\n\"cleanupPeriodDays\": \"soon\"}");
    world.run("strawpot config").exits(2).says("settings.json:2");
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let world = World::new();
    let text = "isolation = \"Worktree\"\r\n[session]\r\nmerge-strategy = \"Squash\"\r\nverify = \"make test\"\r\n[worktree]\r\nsparsePaths = ['./pkg/a/']\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(order).collect::<Vec<_>>()
    };
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        world.write(".strawpot/config.toml", bytes);
        let values = ["isolation", "session.merge_strategy", "session.verify", "worktree.sparse_paths"]
            .map(|key| value(&world, key));
        assert_eq!(values, [json!("worktree"), json!("squash"), json!(["make test"]), json!(["pkg/a"])]);
    }
    world.write(".claude/settings.json", "\u{feff}{ // ours\n\"cleanupPeriodDays\": 7, \"worktree\": {\"symlinkDirectories\": [\"node_modules/\",],},}");
    assert_eq!(
        [value(&world, "session.cleanup_period_days"), value(&world, "worktree.symlink_directories")],
        [json!(7), json!(["node_modules"])]
    );
}

#[test]
fn files_past_the_limits_are_refused() {
    let world = World::new();
    let cases = [
        (".claude/settings.json", "[".repeat(100_000).into_bytes(), "nested"),
        (".strawpot/config.toml", format!("a = {}", "[".repeat(100_000)).into_bytes(), "not valid TOML"),
        (".strawpot/config.toml", vec![b'#'; 5 << 20], "larger than 4 MiB"),
        (".strawpot/config.toml", b"\n# caf\xe9".to_vec(), "config.toml:2: this is not UTF-8"),
    ];
    for (file, content, message) in cases {
        world.write(file, content);
        world.run("strawpot config").exits(2).says(message);
        world.write(file, "");
    }
}

#[test]
fn every_example_loads() {
    let examples =
        strawpot_fs::children(concat!(env!("CARGO_MANIFEST_DIR"), "/config/examples").as_ref()).unwrap();
    let examples: Vec<_> = examples
        .iter()
        .filter(|file| file.extension().is_some_and(|extension| extension == "toml"))
        .collect();
    assert!(examples.len() >= 3);
    for example in examples {
        let world = World::new();
        world.write(".strawpot/config.toml", std::fs::read(example).unwrap());
        assert!(
            world.sh("strawpot config").contains("# ") && world.sh("strawpot trust").starts_with("Trusted"),
            "{example:?}"
        );
    }
}

#[test]
fn pasted_text_is_read_or_its_flaw_is_named() {
    let world = World::new();
    world.configure("worktree.base_ref = ' Head '");
    world.start("", "true").exits(0);
    for (toml, cause) in [
        ("isolation =\u{a0}'none'", "no-break space"),
        ("isolation = “none”", "curly quotes"),
        ("worktree.base_ref = ''", "empty"),
    ] {
        world.configure(toml);
        world.start("", "true").exits(2).says("config.toml:1").says(cause);
    }
    world.configure("");
    world.write(".claude/settings.json", r#"{"note": "\ud83d\ude00", "cleanupPeriodDays": 9}"#);
    assert_eq!(
        world.run("strawpot config --json").exits(0).json()["session.cleanup_period_days"]["value"],
        9
    );
    world.write(".claude/agents/file.md", "---\nname: checker\n");
    world.start("--role checker", "true").exits(2).says("file.md:1: the frontmatter is never closed");
}

#[test]
fn claude_codes_scopes_win_in_its_order_and_their_lists_add_up() {
    let world = World::new();
    let config = |script: &str| world.run(&format!("{script}; strawpot config --json")).exits(0).json();
    let settings =
        |name: &str| json!({ "worktree": { "baseRef": name, "symlinkDirectories": [name, "./all/"] } });
    world.write("../home/.claude/settings.json", settings("unused").to_string());
    let scopes = [
        ("../home/elsewhere/settings.json", "user"),
        (".claude/settings.json", "top"),
        ("pkg/a/.claude/settings.json", "here"),
        ("pkg/a/.claude/settings.local.json", "local-here"),
        (".claude/settings.local.json", "local"),
    ];
    let standing = "export CLAUDE_CONFIG_DIR=~/elsewhere; cd pkg/a";
    for (file, name) in scopes {
        world.write(file, settings(name).to_string());
        assert_eq!(config(standing)["worktree.base_ref"]["value"], name);
    }
    let linked = |script: &str| config(script)["worktree.symlink_directories"]["value"].clone();
    assert_eq!(linked(standing), json!(["user", "all", "top", "here", "local-here", "local"]));
    assert_eq!(linked("export CLAUDE_CONFIG_DIR=; cd pkg"), json!(["unused", "all", "top", "local"]));
    // One local file serves every worktree.
    assert_eq!(linked("git worktree add -q ../linked; cd ../linked"), json!(["unused", "all", "local"]));
    world.write(".strawpot/config.local.toml", "worktree.symlink_directories = ['ours']");
    assert_eq!(linked(standing), json!(["ours"]));
}
