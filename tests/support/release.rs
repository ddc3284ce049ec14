//! Released builds of strawpot, and the upgrade from one of them to this build.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{World, provided, skip};

/// The program that was built from a commit in `.ci/releases`.
pub(crate) struct Release(PathBuf);

impl Release {
    /// A release that has not been built is left out, and the test is reported as skipped.
    pub(crate) fn each() -> impl Iterator<Item = Self> {
        include_str!("../../.ci/releases").lines().filter_map(|commit| {
            let program = provided("releases").join(commit).join("strawpot");
            if !program.exists() {
                skip(&format!("the release {commit:.7} (run .ci/build-releases)"));
                return None;
            }
            Some(Self(program))
        })
    }

    /// Makes this release the `strawpot` of `world`.
    pub(crate) fn install_in(&self, world: &World) {
        put_on_path(world, &self.0);
    }

    /// A new world whose `strawpot` is this release.
    pub(crate) fn world(&self) -> World {
        let world = World::in_memory();
        self.install_in(&world);
        world
    }
}

fn put_on_path(world: &World, program: &Path) {
    let link = world.root.join("bin/strawpot");
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(program, link).unwrap();
}

/// Replaces the release with this build. Neither is run, so what a crash left stays as it is.
pub(crate) fn upgrade(world: &World) {
    put_on_path(world, env!("CARGO_BIN_EXE_strawpot").as_ref());
}

/// Upgrades, and checks that this build prints all that the release printed about each session.
#[track_caller]
pub(crate) fn upgrade_and_compare(world: &World) {
    let ask = |question: &String| world.run(&format!("strawpot {question} --json")).exits(0).json();
    let mut questions = vec!["sessions --all".to_owned(), "sessions".to_owned()];
    for session in ask(&questions[0]).as_array().unwrap() {
        let uid = session["uid"].as_str().unwrap();
        questions.extend([format!("show {uid}"), format!("diff {uid}")]);
    }
    assert!(questions.len() > 2, "the release lists no session");
    let released: Vec<Value> = questions.iter().map(ask).collect();
    upgrade(world);
    for (question, released) in questions.iter().zip(&released) {
        assert_still_printed(released, &ask(question), &format!("`{question}`"));
    }
}

/// Objects may have gained fields, at any depth. All else must be equal.
#[track_caller]
fn assert_still_printed(released: &Value, current: &Value, place: &str) {
    match (released, current) {
        (Value::Object(released), Value::Object(current)) => {
            for (name, released) in released {
                let Some(current) = current.get(name) else { panic!("{place}.{name} is no longer printed") };
                assert_still_printed(released, current, &format!("{place}.{name}"));
            }
        }
        (Value::Array(released), Value::Array(current)) if released.len() == current.len() => {
            for (index, (released, current)) in released.iter().zip(current).enumerate() {
                assert_still_printed(released, current, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(released, current, "{place} has changed since the release"),
    }
}
