use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Venue, World, poll};

#[test]
fn reports_arrive_while_the_agent_runs_under_every_isolation() {
    for venue in Venue::all() {
        let agent = r#"report '{"activity": "waiting", "last_message": "May I?", "conversation": "c"}'; await yes
            report '{"usage": {"input_tokens": 1}}' '{"last_message": "Done", "usage": {"input_tokens": 7, "cost_usd": 0.1}}'
            echo x > x"#;
        venue.start("--detach --name s", agent).exits(0);
        venue.wait_until("s", "activity", "waiting");
        assert_eq!(venue.show("s")["last_message"], "May I?");
        venue.signal("yes");
        venue.run("strawpot wait s").exits(0).says("│ Done").says("Used $0.10, 7 tokens in");
        let session = venue.show("s");
        assert_eq!([&session["activity"], &session["conversation"]], [&json!(null), &json!("c")]);
        assert_eq!(venue.sh("git diff --name-only HEAD~; find ~/.strawpot -name '*.report'"), "x");
    }
}

#[test]
fn usage_adds_up_over_runs_and_is_null_where_unknown() {
    let world = World::new();
    world.keep("s", "touch x");
    let session = world.show("s");
    for key in ["activity", "last_message", "conversation", "usage", "name"] {
        assert_eq!(session.get(key), Some(&json!(null)), "{key}");
    }
    world.sh(r#"strawpot resume s -- report '{"last_message": "Mine", "usage": {"output_tokens": 2, "cost_usd": 0.1}}'
        strawpot exec s -- report '{"last_message": "A guest", "conversation": "theirs", "usage": {"cost_usd": 0.2}}'"#);
    let session = world.show("s");
    assert_eq!(session["usage"], json!({ "input_tokens": null, "output_tokens": 2, "cost_usd": 0.3 }));
    assert_eq!([&session["last_message"], &session["conversation"]], [&json!("Mine"), &json!(null)]);
}

#[test]
fn no_report_fails_a_session_or_swells_its_record() {
    let good = r#"report '{"last_message": "Fine\u001b[2J\u009b"}'"#;
    for (number, bad) in [
        r#"report 'not json' '[1]' '{"activity": 3, "usage": []}' '{"error": "x"}' '{"last_message": "cut'"#,
        r#"printf '\377\000\n' >> "$STRAWPOT_REPORT""#,
        r#"head -c 30000000 /dev/zero | tr '\0' '[' >> "$STRAWPOT_REPORT"; report ''"#,
        r#"dd of="$STRAWPOT_REPORT" bs=1 seek=100000000000 count=0; report ''"#,
    ]
    .iter()
    .enumerate()
    {
        let world = World::new();
        let ran = world.start("--name s --merge-strategy merge", &format!("touch x; {bad}; {good}")).exits(0);
        assert_eq!(world.show("s")["last_message"], "Fine[2J", "{number}");
        assert!(!ran.stderr.contains('\x1b'));
        assert_eq!(world.sh("find ~/.strawpot/sessions -type f -size +100k"), "");
    }
    let world = World::new();
    for swap in ["mkfifo", "mkdir", "ln -s /dev/zero"] {
        world.start("", &format!(r#"rm "$STRAWPOT_REPORT"; {swap} "$STRAWPOT_REPORT""#)).exits(0);
    }
}

#[test]
fn what_an_agent_reports_after_strawpot_has_died_still_counts() {
    let world = World::new();
    let session = world.spawn("--name s", r#"await late; report '{"conversation": "c"}'; touch x"#);
    poll("the session", || world.run("strawpot show s").status.success());
    world.wait_for_agent_of("s");
    session.signal(Signal::SIGKILL);
    assert!(session.finish().was_killed());
    world.run("strawpot send s hello").exits(2).says("cannot be reached");
    world.signal("late");
    world.run("strawpot wait s").exits(4);
    let session = world.show("s");
    assert_eq!([&session["conversation"], &session["pending_messages"]], [&json!("c"), &json!(0)]);
}
