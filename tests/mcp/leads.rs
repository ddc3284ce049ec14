use nix::sys::signal::Signal;
use serde_json::json;

use super::client::{Client, LEND_TOOLS};
use super::{AGENT, world};
use crate::support::{Tmux, Venue, World, column, poll};

/// Two delegates start from what the lead has not committed, and land among what it has done since.
fn leads_two_delegates(venue: Option<Venue>, flags: &str) {
    let Some(venue) = &venue else { return };
    venue.also_configure(&format!("{AGENT}\nsession.verify = 'test ! -e bad'"));
    let before = venue.checkout();
    let mut lead = Client::of_lead(venue, flags);
    venue.exec("lead", "echo plan > plan");
    lead.start("one", "cp plan one; set-line f 1 one; git add one; git commit -qm 'First part'");
    lead.start("two", r#"cp plan two; touch bad; rm pkg/b/file; report '{"last_message": "Is bad good?"}'"#);
    let (own, asking) = (venue.show("lead"), lead.wait("two"));
    assert_eq!(asking["last_message"], "Is bad good?");
    for key in ["isolation", "confined", "network"] {
        assert_eq!(asking[key], own[key], "{key}");
    }
    assert_eq!((&asking["target"], &asking["lead"]), (&own["branch"], &json!("lead")));
    assert_eq!(asking["files_changed"], json!(["bad", "pkg/b/file", "two"]));
    assert_eq!(lead.on("merge", "two")["reason"], "verify_failed");
    lead.call("send", json!({ "id": "two", "text": "rm bad" }));

    venue.exec("lead", "set-line f 10 lead; git add -A; git commit -qm Plan; echo draft > draft");
    for name in ["one", "two"] {
        lead.wait(name);
        let merged = lead.on("merge", name);
        assert_eq!(merged["state"], "landed", "{}", merged["detail"]);
    }
    let look = "cat one two draft; sed -n '1p;$p' f; test ! -e pkg/b/file; git status --short";
    assert_eq!(venue.exec("lead", look), "plan\nplan\ndraft\none\nlead");
    assert_eq!(venue.checkout(), before);

    venue.exec("lead", "echo end > end");
    let ended = lead.hang_up().0.exits(0).says("Landed lead on main");
    assert!(!ended.stderr.contains("Other commits") && !ended.stderr.contains("process"), "{}", ended.stderr);
    assert_eq!(venue.sh(&format!("{look}; cat end")), "plan\nplan\ndraft\none\nlead\nend");
    assert!(venue.sh("git log --format=%s").contains("First part"));
    venue.assert_nothing_left();
}

#[test]
fn in_a_worktree() {
    leads_two_delegates(Venue::worktree(), "");
}

#[test]
fn in_a_confined_worktree() {
    leads_two_delegates(Venue::overlay(), "--isolation worktree --confine");
}

#[test]
fn on_an_overlay_with_a_closed_network() {
    leads_two_delegates(Venue::overlay(), "--allow-host example.test");
}

#[test]
fn in_a_docker_container() {
    leads_two_delegates(Venue::docker("transfer = 'bind'"), "");
}

#[test]
fn in_a_docker_container_with_a_copy() {
    leads_two_delegates(Venue::docker("transfer = 'copy'"), "");
}

#[test]
fn in_a_docker_container_with_archives() {
    let image = crate::docker::fixture::image_for_archives();
    leads_two_delegates(
        image.and_then(|image| Venue::docker(&format!("transfer = 'copy'\nimage = '{image}'"))),
        "",
    );
}

fn script_printing_container_state(world: &World, session: &str) -> String {
    let container = world.show(session)["environment"]["container"].take();
    format!(
        "docker inspect -f '{{{{.State.Status}}}}' {}",
        container.as_str().unwrap().split(' ').next().unwrap()
    )
}

#[test]
fn a_docker_lead_is_paused_while_its_files_are_written() {
    let Some(venue) = &Venue::docker("transfer = 'bind'") else { return };
    venue.also_configure(AGENT);
    let mut lead = Client::of_lead(venue, "");
    lead.run("one", "touch one");
    let state = script_printing_container_state(venue, "lead");
    venue.around_git("*/lead:*read-tree*", &format!(r#"{state} > "$SIGNALS/state""#), "true");
    assert_eq!(lead.on("merge", "one")["state"], "landed");
    assert_eq!((venue.noted("state").trim(), venue.sh(&state).as_str()), ("paused", "running"));
}

#[test]
fn a_docker_delegate_can_be_looked_at_while_its_commands_start() {
    let Some(venue) = &Venue::docker("transfer = 'bind'") else { return };
    venue.also_configure(AGENT);
    let mut lead = Client::of_lead(venue, "");
    lead.start("one", "touch one; await go");
    poll("it to run", || lead.on("show", "one")["agents"][0]["running"] == true);
    let looking =
        venue.spawn_with(r#"until [ -e "$SIGNALS/go" ]; do strawpot diff one --stat || exit; done"#, &[]);
    for count in 0..15 {
        assert_eq!(venue.exec("one", &format!("echo {count}")), count.to_string());
    }
    venue.signal("go");
    looking.finish().exits(0);
    assert_eq!(lead.wait("one")["files_changed"], json!(["one"]));
}

#[test]
fn a_stop_does_not_wake_a_docker_delegate_while_its_files_are_read() {
    let Some(venue) = &Venue::docker("transfer = 'bind'") else { return };
    venue.also_configure(AGENT);
    let mut lead = Client::of_lead(venue, "");
    lead.call("create", json!({ "name": "one" }));
    venue.exec("one", "touch one");
    let state = script_printing_container_state(venue, "one");
    venue.around_git("*/one:*", "signal reading; await go", "true");
    let looking = venue.spawn_with("exec strawpot diff one --stat", &[]);
    venue.wait_for("reading");
    let stopping = venue.spawn_with("exec strawpot -v stop one", &[]);
    stopping.wait_until_it_says("waiting for its turn");
    assert_eq!(venue.sh(&state), "paused");
    venue.signal("go");
    looking.finish().exits(0);
    stopping.finish().exits(0);
    assert_eq!(venue.sh(&state), "exited");
}

#[test]
fn a_pause_that_a_kill_has_left_ends_with_the_next_command() {
    let Some(venue) = &Venue::docker("transfer = 'bind'") else { return };
    venue.also_configure(AGENT);
    let mut lead = Client::of_lead(venue, "");
    lead.run("one", "touch one");
    venue.around_git("*/lead:*read-tree*", r#"[ -z "$KILL" ] || kill -9 $PPID"#, "true");
    assert!(venue.run("KILL=1 exec strawpot merge one").was_killed());
    assert_eq!(venue.exec("lead", "echo awake"), "awake");
    assert_eq!(lead.on("merge", "one")["state"], "landed");
}

fn walled_off() -> Option<Venue> {
    Venue::overlay().inspect(|venue| venue.also_configure(AGENT))
}

#[test]
fn a_conflict_with_the_leads_own_edits_goes_back_to_the_delegate() {
    let Some(venue) = &walled_off() else { return };
    let script =
        r#"if [ -n "$STRAWPOT_FIX" ]; then seq 10 | sed 1s/.*/both/ > f; else set-line f 1 delegate; fi"#;
    venue.also_configure(&format!("agents.mender.task_command = ['sh', '-ec', '{script}']"));
    let mut lead = Client::of_lead(venue, "--merge-strategy rebase");
    lead.call("start", json!({ "name": "one", "task": "Change it", "agent": "mender" }));
    lead.wait("one");
    venue.exec("lead", "set-line f 1 lead");
    assert_eq!(lead.on("merge", "one")["reason"], "conflict");
    assert_eq!(venue.exec("lead", "head -n 1 f"), "lead");
    lead.call("send", json!({ "id": "one", "text": "Keep both", "fix": true }));
    assert_eq!(lead.wait("one")["state"], "landed");
    assert_eq!(venue.exec("lead", "head -n 1 f"), "both");

    venue.sh("strawpot undo one; strawpot discard one");
    assert_eq!(venue.exec("lead", "head -n 1 f"), "lead");
    lead.hang_up().0.exits(0);
    assert_eq!(venue.sh("head -n 1 f"), "lead");
}

#[test]
fn what_the_lead_does_during_the_gate_is_neither_lost_nor_overwritten() {
    let Some(venue) = &walled_off() else { return };
    let gate = r#"test ! -e "$SIGNALS/slow" || { signal verifying; await pass; }"#;
    venue.also_configure(&format!("{AGENT}\nsession.verify = '{gate}'"));
    let mut lead = Client::of_lead(venue, "");
    for (name, meanwhile, state) in [
        ("beside", "set-line f 10 edited", "landed"),
        ("commit", "git commit -q --allow-empty -m Meanwhile", "kept"),
        ("clash", "echo lead > clash", "kept"),
    ] {
        lead.run(name, &format!("echo delegate > {name}"));
        venue.exec("lead", &format!("touch before-{name}"));
        venue.signal("slow");
        lead.begin("tools/call", json!({ "name": "merge", "arguments": { "id": name } }));
        venue.wait_for("verifying");
        venue.exec("lead", meanwhile);
        venue.signal("pass");
        lead.next_answer();
        venue.sh(r#"cd "$SIGNALS"; rm slow verifying pass"#);
        assert_eq!(venue.show(name)["state"], state, "{name}");
    }
    assert_eq!(lead.on("merge", "commit")["state"], "landed");
    assert_eq!(lead.on("merge", "clash")["reason"], "conflict");
    lead.on("discard", "clash");
    lead.hang_up().0.exits(0);
    assert_eq!(venue.sh("cat beside commit clash; tail -n 1 f"), "delegate\ndelegate\nlead\nedited");
    assert!(venue.sh("git log --format=%s").contains("Meanwhile"));
}

#[test]
fn nothing_lands_on_a_lead_that_has_left_its_branch() {
    for venue in [Venue::worktree(), Venue::overlay()].iter().flatten() {
        let gate = r#"test ! -e "$SIGNALS/slow" || { signal verifying; await pass; }"#;
        venue.also_configure(&format!("{AGENT}\nsession.verify = '{gate}'"));
        let mut lead = Client::of_lead(venue, "");
        lead.run("one", "touch one");
        venue.exec("lead", "git switch -qc feature; touch plan");
        let advice = "git switch -C strawpot/lead";
        assert!(lead.on("merge", "one")["detail"].to_string().contains(advice));
        assert!(lead.refusal("start", json!({ "task": "true" })).contains(advice));

        venue.exec("lead", "git switch -qC strawpot/lead");
        venue.signal("slow");
        lead.begin("tools/call", json!({ "name": "merge", "arguments": { "id": "one" } }));
        venue.wait_for("verifying");
        venue.exec("lead", "git switch -q --detach");
        venue.signal("pass");
        lead.next_answer();
        assert_eq!(venue.state("one"), "kept/target_busy");

        venue.exec("lead", "git switch -q strawpot/lead");
        assert_eq!(lead.on("merge", "one")["state"], "landed");
        lead.hang_up().0.exits(0);
        assert_eq!(venue.sh("ls one plan"), "one\nplan");
    }
}

#[test]
fn a_landing_spares_the_leads_ignored_files_and_replaces_what_setup_made() {
    for venue in [Venue::worktree(), Venue::overlay(), Venue::docker("transfer = 'copy'")].iter().flatten() {
        venue.also_configure(&format!("{AGENT}\nsession.setup = 'echo made > lock'"));
        let mut lead = Client::of_lead(venue, "");
        venue.exec("lead", "mkdir notes; echo lead > .env; echo lead > notes/a");
        for (script, path) in [
            ("echo delegate > .env", ".env"),
            ("echo delegate > notes", "notes"),
            ("mkdir notes; echo delegate > notes/a", "notes/a"),
            ("mkdir -p notes/a; echo delegate > notes/a/b", "notes/a/b"),
        ] {
            lead.run("clash", &format!("{script}; git add -f {path}"));
            let held = lead.on("merge", "clash");
            assert!(held["detail"].to_string().contains("would overwrite"), "{path}: {held}");
            lead.on("discard", "clash");
        }
        lead.run("locks", "echo more >> lock");
        assert_eq!(lead.on("merge", "locks")["state"], "landed");
        assert_eq!(venue.exec("lead", "cat .env notes/a lock"), "lead\nlead\nmade\nmore");
        lead.hang_up().0.exits(0);
        assert_eq!(venue.sh("cat lock"), "made\nmore");
    }
}

#[test]
fn sync_brings_a_delegate_what_its_lead_has_not_committed() {
    let world = world();
    let mut lead = Client::of_lead(&world, "");
    lead.run("one", "touch one");
    world.sh("strawpot exec lead -- sh -c 'echo plan > plan'; strawpot sync one");
    assert_eq!(world.sh("cat $(strawpot path one)/plan"), "plan");
}

#[test]
fn a_landing_on_the_lead_that_is_killed_anywhere_loses_nothing() {
    let Some(venue) = &walled_off() else { return };
    let mut lead = Client::of_lead(venue, "");
    let mut count = 0;
    let mut was_killed = true;
    while was_killed {
        count += 1;
        let name = format!("d{count}");
        lead.run(&name, &format!("echo delegate > {name}"));
        venue.exec("lead", &format!("echo lead > l{count}"));
        was_killed = venue.run(&format!("STRAWPOT_KILL_AT={count} exec strawpot merge {name}")).was_killed();
        let merged = lead.on("merge", &name);
        assert_eq!(merged["state"], "landed", "{count}: {}", merged["detail"]);
        assert_eq!(venue.exec("lead", &format!("cat {name} l{count}")), "delegate\nlead", "{count}");
    }
    lead.hang_up().0.exits(0);
    assert!(count > 5);
    assert_eq!(venue.sh("cat d[0-9]* l[0-9]* | wc -l").trim(), (2 * count).to_string());
}

#[test]
fn delegates_of_a_lead_on_the_users_edits_commit_none_of_them() {
    let Some(venue) = &walled_off() else { return };
    let tip = venue.sh("set-line f 1 user; git rev-parse main");
    let mut lead = Client::of_lead(venue, "--base dirty");
    assert_eq!(
        lead.run("one", "set-line f 1 \"$(head -n 1 f)-and-delegate\"")["files_changed"],
        json!(["f"])
    );
    venue.run("strawpot merge one --into main").exits(2);
    assert_eq!(lead.on("merge", "one")["state"], "landed");
    lead.hang_up().0.exits(0);
    assert_eq!(venue.sh("head -n 1 f; git rev-parse main"), format!("user-and-delegate\n{tip}"));
}

#[test]
fn a_lead_that_ends_early_is_held_and_its_delegates_then_need_the_user() {
    let Some(venue) = &walled_off() else { return };
    venue.also_configure(&format!(
        r#"{AGENT}
        session.notify_command = ['sh', '-c', 'grep -o "^{{.id.:.[a-z]*" >> "$SIGNALS/notified"']"#
    ));
    let mut lead = Client::of_lead(venue, "");
    lead.run("early", "touch early");
    lead.start("late", "await go; touch late");
    assert_eq!(venue.sh("strawpot inbox --json; strawpot merge --all; test ! -e early"), "[]");
    lead.hang_up().0.exits(3).says("It waits for its child");
    venue.signal("go");
    venue.sh("strawpot wait late");
    assert_eq!(column(&venue.run("strawpot inbox --json").json(), "id"), "lead early late");
    assert_eq!(venue.noted("notified").replace(r#"{"id":""#, ""), "lead\nlate\n");
    assert_eq!(venue.sh("strawpot merge early late lead; ls early late"), "early\nlate");
    venue.assert_nothing_left();
}

#[test]
fn delegates_need_the_user_once_no_lead_above_them_has_its_tools() {
    let world = world();
    let inbox = || column(&world.run("strawpot inbox --json").json(), "id");
    let mut lead = Client::of_lead(&world, "");
    let mut second = lead.start_lead(&world, "second", "true");
    second.run("below", "touch below");
    drop(second);
    assert_eq!(lead.wait("second")["reason"], "child_outstanding");
    assert_eq!(inbox(), "");

    lead.process.as_ref().unwrap().signal(Signal::SIGKILL);
    poll("them to be in the inbox", || inbox().contains("below") && inbox().contains("second"));
}

/// A lead, a second one below it, and a delegate of each. All run, and each of the delegates has used a dollar.
fn tree(world: &World) -> [Client; 2] {
    let spend = r#"report '{"usage": {"cost_usd": 1}}'; touch $STRAWPOT_SESSION_ID"#;
    let mut lead = Client::of_lead(world, "");
    let mut second = lead.start_lead(world, "second", spend);
    lead.start("beside", &format!("{spend}; await never"));
    second.start("below", &format!("{spend}; await never"));
    poll("the total", || world.show("lead")["total_usage"]["cost_usd"] == 3.0);
    poll("the work", || world.sh("ls ~/.strawpot/worktrees/*/be*/be* | wc -l").trim() == "2");
    [lead, second]
}

#[test]
fn sessions_and_watch_show_the_tree_and_its_cost() {
    let world = world();
    let [mut lead, _second] = tree(&world);
    // One that is over, and whose id has gone to another, still counts.
    lead.run("gone", r#"report '{"usage": {"cost_usd": 0.5}}'"#);
    world.keep("gone", "touch other");
    let listing = world.sh("strawpot sessions");
    let rows = [
        ("lead ", "$3.50 total"),
        ("├ second ", "$2.00 total"),
        ("│ └ below ", "$1.00"),
        ("└ beside ", "$1.00"),
    ];
    for (line, (start, cost)) in listing.lines().skip(1).zip(rows) {
        assert!(line.starts_with(start) && line.contains(cost), "{listing}");
    }
    if let Some(terminal) = Tmux::open(&world) {
        terminal.enter("strawpot watch");
        rows.iter().for_each(|(start, cost)| [start, cost].iter().for_each(|text| terminal.expect(text)));
    }
    world.sh("strawpot stop lead");
}

#[test]
fn stopping_the_lead_stops_them_all_and_keeps_their_work() {
    for by_signal in [false, true] {
        let Some(venue) = &walled_off() else { return };
        let [lead, _second] = tree(venue);
        let all_are_kept =
            || ["lead", "second", "beside", "below"].map(|it| venue.state(it)) == ["kept/interrupted"; 4];
        if by_signal {
            lead.process.as_ref().unwrap().signal(Signal::SIGINT);
            poll("all to stop", all_are_kept);
        } else {
            venue.sh("strawpot stop lead");
            assert!(all_are_kept());
        }
        assert_eq!(
            venue.sh("strawpot merge below second beside lead; ls below second beside | wc -l").trim(),
            "3"
        );
    }
}

#[test]
fn stopping_the_lead_stops_its_merge_in_the_gate() {
    for by_signal in [false, true] {
        let world = World::new();
        let gate = r#"test ! -e "$SIGNALS/slow" || { signal verifying; await never; }"#;
        world.configure(&format!("{AGENT}\nsession.verify = '{gate}'"));
        let mut lead = Client::of_lead(&world, "");
        lead.run("one", "touch one");
        world.sh("strawpot exec lead -- touch plan");
        world.signal("slow");
        lead.begin("tools/call", json!({ "name": "merge", "arguments": { "id": "one" } }));
        world.wait_for("verifying");
        match by_signal {
            true => lead.process.as_ref().unwrap().signal(Signal::SIGINT),
            false => drop(world.sh("strawpot stop lead")),
        }
        poll("the lead to stop", || world.state("lead") == "kept/interrupted");
        assert_eq!(world.sh(r#"rm "$SIGNALS/slow"; test ! -e one; strawpot merge one lead; ls one"#), "one");
    }
}

#[test]
fn delegates_take_turns_under_max_parallel_and_have_the_configured_agent() {
    let world = World::new();
    world.configure(&format!("{AGENT}\nsession.max_parallel = 1\nroles.lead.agent = 'claude'"));
    let mut lead = Client::of_lead(&world, "");
    lead.start("first", "signal first; await go");
    world.wait_for("first");
    lead.start("second", "touch second");
    poll("the second to wait", || world.show("second")["detail"].to_string().contains("max_parallel"));
    world.signal("go");
    assert_eq!(lead.wait("second")["agent"], "script");
}

#[test]
fn strawpot_mcp_is_the_leads_own_server_with_or_without_its_variables() {
    let Some(venue) = &walled_off() else { return };
    venue.keep("users", "touch users");
    for (name, prefix) in [("plain", ""), ("bare", "env -u STRAWPOT_MCP")] {
        let script =
            LEND_TOOLS.replace(r#""$STRAWPOT_MCP""#, &format!("{prefix} strawpot mcp")).replace("NAME", name);
        let start = || Some(venue.spawn(&format!("--name {name} --role lead"), &script));
        let mut lead = Client::connect(venue, name, start).greet("test");
        assert_eq!(lead.call("sessions", json!({})), json!([]));
        assert_eq!(lead.run("d", "true")["lead"], name);
        lead.hang_up().0.exits(0);
    }
}
