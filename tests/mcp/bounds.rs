//! The tools grant nothing new.

use serde_json::json;

use super::client::Client;
use super::{AGENT, world};
use crate::support::{Venue, World, column, has};

#[test]
fn no_argument_runs_a_command_gives_trust_or_goes_round_a_check() {
    let world = world();
    world.start("--name s", "git init -q nested; touch nested/only-here").exits(3);
    let mut client = Client::of_user(&world);
    for (tool, key) in [
        ("start", "command"),
        ("start", "verify"),
        ("start", "trust"),
        ("start", "isolation"),
        ("start", "allow_host"),
        ("create", "confine"),
        ("verify", "verify"),
        ("merge", "skip_hooks"),
        ("merge", "allow_incomplete"),
        ("merge", "into"),
        ("discard", "force"),
    ] {
        let needed = if ["start", "create"].contains(&tool) { "task" } else { "id" };
        assert!(client.refusal(tool, json!({ needed: "s", key: true })).contains("unknown field"), "{key}");
    }
    assert!(client.refusal("start", json!({ "task": "t", "agent": "sh" })).starts_with("unknown_agent"));
    assert!(
        client.refusal("merge", json!({ "id": "s", "merge_strategy": "pr" })).contains("unknown variant")
    );
    assert!(client.refusal("discard", json!({ "id": "s" })).starts_with("incomplete_capture"));

    world.write(".strawpot/config.toml", "session.setup = 'signal ran'");
    for tool in ["start", "create"] {
        let (_, texts) = client.try_call(tool, json!({ "task": "true" }));
        assert!(texts[0]["error"]["hint"].as_str().unwrap().starts_with("Only the user"), "{texts:?}");
    }
    assert!(!world.signalled("ran"));
}

#[test]
fn work_that_goes_by_pull_request_cannot_be_landed_past_it() {
    let world = World::new();
    world.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main");
    world.configure("session.merge_strategy = 'pr'\nroles.direct.session.merge_strategy = 'merge'");
    let mut client = Client::of_user(&world);
    assert_eq!(client.call("create", json!({ "name": "s", "role": "direct" }))["merge_strategy"], "pr");
    let refusal = client.refusal("merge", json!({ "id": "s", "merge_strategy": "squash" }));
    assert!(refusal.starts_with("not_allowed"), "{refusal}");
}

#[test]
fn nothing_is_typed_into_a_terminal() {
    if !has("tmux") {
        return;
    }
    let world = World::new();
    world.sh("strawpot start --detach --interactive --name s -- sh");
    world.wait_for_agent_of("s");
    let refusal = Client::of_user(&world).refusal("send", json!({ "id": "s", "text": "signal typed" }));
    world.sh("strawpot stop s");
    assert!(refusal.starts_with("not_allowed") && !world.signalled("typed"), "{refusal}");
}

#[test]
fn a_role_loosens_nothing_for_an_agent() {
    let Some(venue) = Venue::overlay() else { return };
    venue.also_configure(&format!(
        "{AGENT}
        session.verify = 'test ! -e bad'
        network = {{ access = 'allowlist', allow = ['listed.test'] }}
        roles.loose = {{ isolation = 'none', confine = false, session.verify = [], network.access = 'open' }}
        roles.wide.network.allow = ['listed.test', 'other.test']"
    ));
    for mut client in [Client::of_user(&venue), Client::of_lead(&venue, "")] {
        let started = client.call("start", json!({ "task": "touch bad", "role": "loose" }));
        assert!(started["notes"].to_string().contains("keeps the stricter isolation"), "{started}");
        let id = started["id"].as_str().unwrap();
        let ended = client.wait(id);
        assert_eq!(
            json!([ended["isolation"], ended["confined"], ended["network"]]),
            json!(["overlay", true, "allowlist"])
        );
        assert_eq!(client.on("merge", id)["reason"], "verify_failed");
        client.on("discard", id);

        let wide = client.call("start", json!({ "task": "curl -s other.test", "role": "wide" }));
        let wide = client.wait(wide["id"].as_str().unwrap());
        assert_eq!(
            (&wide["allowed_hosts"], &wide["blocked_hosts"]),
            (&json!(["listed.test"]), &json!(["other.test"]))
        );
        assert!(client.refusal("start", json!({ "task": "t", "agent": "aider" })).starts_with("not_allowed"));
        client.hang_up().0.exits(0);
    }
}

#[test]
fn a_lead_reaches_only_its_own_delegates() {
    let world = world();
    world.keep("users", "set-line f 1 secret");
    let mut lead = Client::of_lead(&world, "--sparse pkg/a");
    let mine =
        lead.call("start", json!({ "name": "mine", "task": "set-line f 1 mine", "sparse": ["pkg/b"] }));
    assert_eq!(mine["sparse_paths"], json!(["pkg/a"]));
    lead.wait("mine");
    world.keep("later", "touch later");

    let listed = lead.call("sessions", json!({ "all": true }));
    assert_eq!((column(&listed, "id"), &listed[0]["conflicts_with"]), ("mine".into(), &json!([])));
    assert_eq!(lead.on("show", "latest")["id"], "mine");
    let uid = world.show("users")["uid"].take();
    for id in ["users", "use", "lead", uid.as_str().unwrap()] {
        for tool in ["show", "diff", "verify", "merge", "stop", "discard"] {
            assert!(lead.refusal(tool, json!({ "id": id })).starts_with("unknown_session"));
        }
        assert!(lead.refusal("send", json!({ "id": id, "text": "t" })).starts_with("unknown_session"));
        assert!(lead.refusal("wait", json!({ "ids": [id] })).starts_with("unknown_session"));
    }
    assert!(lead.refusal("start", json!({ "task": "true", "base": "dirty" })).starts_with("not_allowed"));

    // A delegate has no tools, by either way.
    let script =
        r#"test -z "$STRAWPOT_MCP"; strawpot mcp 2> said || test $? = 2; grep -q 'may delegate' said"#;
    assert_eq!(lead.run("plain", script)["exit_code"], 0);
}

#[test]
fn a_role_gives_a_delegate_none_of_the_users_files_that_its_lead_lacks() {
    let world = World::new();
    world.configure(&format!(
        "{AGENT}\nroles.nosy.worktree = {{ include = ['.env'], symlink_directories = ['notes'] }}"
    ));
    world.sh("mkdir notes; echo secret | tee .env notes/a");
    let mut lead = Client::of_lead(&world, "");
    let task = "test ! -e .env; test ! -e notes";
    let started = lead.call("start", json!({ "name": "nosy", "role": "nosy", "task": task }));
    assert!(started["notes"].to_string().contains("include and symlink_directories"), "{started}");
    assert_eq!(lead.wait("nosy")["exit_code"], 0);
}

#[test]
fn delegates_are_limited_in_number_and_depth() {
    let world = World::new();
    world.configure(&format!("{AGENT}\nsession.max_delegates = 3\nroles.greedy.session.max_delegates = 50"));
    let mut lead = Client::of_lead(&world, "");
    assert!(lead.refusal("start", json!({ "task": "true", "attempts": 4 })).contains("max_delegates"));
    assert_eq!(lead.call("sessions", json!({ "all": true })), json!([]));
    assert_eq!(lead.run("over", "true")["state"], "unchanged");

    let mut second = lead.start_lead(&world, "second", "true");
    assert!(
        second.refusal("start", json!({ "task": "true", "role": "lead" })).contains("max_delegation_depth")
    );
    // All at once, so that they race for the two places.
    for _ in 0..5 {
        second.begin("tools/call", json!({ "name": "create", "arguments": { "role": "greedy" } }));
    }
    assert_eq!((0..5).filter(|_| second.next_answer()["result"]["isError"] == false).count(), 2);

    assert_eq!(column(&lead.call("sessions", json!({})), "id"), "second");
    assert!(lead.refusal("start", json!({ "task": "true" })).contains("max_delegates"));
    assert!(lead.refusal("send", json!({ "id": "over", "text": "true" })).contains("max_delegates"));
    second.on("discard", "latest");
    lead.call("send", json!({ "id": "over", "text": "true" }));
    world.sh("strawpot stop lead");
}

#[test]
fn a_repositorys_role_needs_trust_to_delegate_and_a_file_replaces_the_built_in_one() {
    let world = World::new();
    world.write(".strawpot/agents/boss.md", "---\ndelegate: true\n---\nLead them.");
    world.write(".claude/agents/lead.md", "---\nname: lead\n---\nA tech lead.");
    world.start("--role boss", "true").exits(2).says("roles.boss.delegate");
    world.start("--role boss --trust", r#"test -x "$STRAWPOT_MCP""#).exits(0);
    world.start("--role lead --trust", r#"test -z "$STRAWPOT_MCP""#).exits(0);
    world
        .start("--role boss --trust --isolation none", r#"test -z "$STRAWPOT_MCP""#)
        .exits(0)
        .says("delegate");
}
