//! The manual's examples. `console` blocks run, in order, in one repository for each page; the lines
//! shown must be among those printed. `toml` blocks must load. Links must lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::World;

fn pages() -> Vec<PathBuf> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = strawpot_fs::children(&top.join("docs")).unwrap();
    pages.retain(|page| page.extension().unwrap() == "md");
    [vec![top.join("README.md")], pages].concat()
}

/// Without what differs from run to run: commit ids, times and spacing.
fn steady(line: &str) -> Vec<&str> {
    let varies = |word: &str| {
        let word = word.trim_matches(['(', ')']);
        let is_time = word.strip_suffix('s').is_some_and(|number| number.parse::<f64>().is_ok());
        is_time || (word.len() == 8 && word.chars().all(|c| c.is_ascii_hexdigit()))
    };
    line.split_whitespace().map(|word| if varies(word) { "?" } else { word }).collect()
}

fn run_console(world: &World, block: &str, page: &Path) -> usize {
    let steps: Vec<_> = block.split("\n$ ").skip(1).collect();
    for step in &steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let ran = world.run(&format!("set +e; exec 2>&1; {command}"));
        assert!(ran.status.success(), "{page:?}: {command}\n{}", ran.stdout);
        let mut printed = ran.stdout.lines().map(steady);
        for line in shown.lines() {
            assert!(
                printed.any(|printed| printed == steady(line)),
                "{page:?}: {command}\nlacks {line:?}:\n{}",
                ran.stdout
            );
        }
    }
    steps.len()
}

/// The one in which the README's day takes place.
fn practice_repository() -> World {
    let world = World::bare();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/practice");
    world.spawn_with(r#"cd ..; rmdir project; "$1" project"#, &[script]).finish().exits(0);
    world
}

#[test]
fn the_examples_run_as_shown() {
    let mut commands = 0;
    for page in pages() {
        let world = if page.ends_with("README.md") { practice_repository() } else { World::new() };
        let text = fs::read_to_string(&page).unwrap();
        for block in text.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("console", _) => commands += run_console(&world, block, &page),
                ("toml", toml) if toml.starts_with("# .strawpot/config.toml") => {
                    world.write(".strawpot/config.toml", toml)
                }
                ("toml", toml) => {
                    let other = World::bare();
                    other.configure(toml);
                    other.sh("strawpot config");
                }
                _ => {}
            }
        }
    }
    assert!(commands > 30, "only {commands} were found");
}

#[test]
fn links_lead_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?}: {link}");
            let is_heading = |line: &str| {
                line.starts_with('#')
                    && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-") == heading
            };
            assert!(
                heading.is_empty() || fs::read_to_string(target).unwrap().lines().any(is_heading),
                "{page:?}: {link}"
            );
        }
    }
}

#[test]
fn the_schema_file_is_what_the_program_accepts() {
    let printed = World::bare().run("strawpot config --schema").exits(0);
    let file = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/config/schema.json")).unwrap();
    assert!(printed.stdout == file, "run `cargo run -- config --schema > config/schema.json`");
    let schema: serde_json::Value = file.parse().unwrap();
    for after in file.split(r##""$ref": "#"##).skip(1) {
        let pointer = after.split('"').next().unwrap();
        assert!(schema.pointer(pointer).is_some(), "{pointer} leads nowhere");
    }
    assert!(!file.contains(r#""description": """#), "every setting needs an `about`");
}
