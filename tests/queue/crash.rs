//! A session in the middle of a speculating queue is killed at every step that writes.

use super::{assert_only_passed_trees_landed, keep_all, landed, merge, runs, wait_for_run, with_gate};
use crate::support::{World, poll};

/// Every `STRIDE`th point is tried, starting from `first`, so that the tests share the work.
const STRIDE: usize = 2;

fn kill_the_middle_of_three(first: usize) {
    for point in (first..).step_by(STRIDE) {
        let world = with_gate(World::in_memory(), 3, "mkdir -p target; touch target/$name");
        keep_all(&world, &["a", "b", "c"]);
        world.signal("hold");
        let a = merge(&world, "a");
        wait_for_run(&world, "a:a");
        let script = format!(
            "STRAWPOT_KILL_AFTER=ticket STRAWPOT_KILL_AT={point} strawpot merge b || echo $? > $SIGNALS/killed"
        );
        let b = world.spawn_with(&script, &[]);
        poll("b to run or die", || world.signalled("killed") || runs(&world).len() > 1);
        let c = merge(&world, "c");
        poll("c to run", || runs(&world).iter().any(|run| run.starts_with("c:")));
        world.signal("go");

        let context = format!("killed at {point}");
        for process in [a, b, c] {
            let ran = process.finish();
            assert!(ran.status.success(), "{context}: {}", ran.stderr);
        }
        assert!(["", "137\n"].contains(&world.noted("killed").as_str()), "{context}");
        world.run("strawpot merge b").exits(0);
        assert!(["a b c", "a c b"].contains(&landed(&world).as_str()), "{context}: {}", landed(&world));
        assert_eq!(world.sh("git status --short; ls s-* | xargs"), "s-a s-b s-c", "{context}");
        assert_only_passed_trees_landed(&world, &context);
        world.assert_nothing_left();
        if !world.signalled("killed") {
            return assert!(point > 30, "only {point} steps were found");
        }
    }
}

#[test]
fn a_kill_at_any_odd_step_of_a_speculating_landing_holds_nobody_else() {
    kill_the_middle_of_three(1);
}

#[test]
fn a_kill_at_any_even_step_of_a_speculating_landing_holds_nobody_else() {
    kill_the_middle_of_three(2);
}
