use serde_json::{Value, json};

use super::client::Client;
use super::{AGENT, world};
use crate::support::{World, column, poll, provided, skip};

#[test]
fn the_official_python_client_drives_a_whole_session() {
    let python = provided("python-tools").join("bin/python");
    if !python.exists() {
        return skip("the Python client of MCP (run .ci/install-tools)");
    }
    for handshake in ["legacy", "auto"] {
        let world = World::new();
        world.configure(&format!("{AGENT}\nsession.verify = 'grep -q blue colour'"));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/session.py");
        let ran = world.spawn_with(r#"exec "$@""#, &[python.to_str().unwrap(), script, handshake]).finish();
        let revision = ran.exits(0).stdout;
        assert_eq!(revision.trim() >= "2026-07-28", handshake == "auto", "{revision}");
        assert_eq!(world.sh("git log -1 --format=%s; cat colour"), "Paint it\nblue");
        world.assert_nothing_left();
    }
}

#[test]
fn each_tool_has_a_strict_schema_and_its_hints() {
    let world = world();
    let tools = Client::of_user(&world).ask("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(column(&tools, "name"), "start create sessions show wait send diff verify merge stop discard");
    let with_hint = |hint: &str| {
        let tools = tools.as_array().unwrap().iter().filter(|tool| tool["annotations"][hint] == true);
        column(&tools.cloned().collect(), "name")
    };
    assert_eq!(with_hint("readOnlyHint"), "sessions show wait diff");
    assert_eq!(with_hint("destructiveHint"), "merge stop discard");
    for schema in tools.as_array().unwrap().iter().map(|tool| &tool["inputSchema"]) {
        assert_eq!((&schema["type"], &schema["additionalProperties"]), (&json!("object"), &json!(false)));
        assert!(schema["properties"].as_object().unwrap().values().all(|it| it["description"].is_string()));
    }
}

#[test]
fn bad_requests_get_errors_before_and_after_the_handshake() {
    let world = world();
    let long = "x".repeat(3 << 20);
    let lines: [(Vec<u8>, Value, i64); _] = [
        ("{nonsense".into(), Value::Null, -32700),
        (b"\xff\x00".into(), Value::Null, -32700),
        ("[".repeat(100_000).into(), Value::Null, -32700),
        ("[]".into(), Value::Null, -32600),
        (r#"{"id": "a"}"#.into(), json!("a"), -32600),
        (r#"{"jsonrpc": "1.0", "id": 5, "method": "ping"}"#.into(), json!(5), -32600),
        (r#"{"jsonrpc": "2.0", "id": {}, "method": "ping"}"#.into(), Value::Null, -32600),
        (
            format!(r#"{{"jsonrpc":"2.0","id":6,"method":"ping","params":{{"a":"{long}"}}}}"#).into(),
            json!(6),
            -32600,
        ),
    ];
    let try_each = |client: &mut Client| {
        client.write(r#"{"jsonrpc": "2.0", "id": 1, "result": {}}"#);
        for (line, id, code) in &lines {
            client.write(line);
            let answer = client.next_answer();
            assert_eq!((&answer["id"], &answer["error"]["code"]), (id, &json!(code)), "{answer}");
        }
    };
    let mut client = Client::new(&world);
    try_each(&mut client);
    assert!(client.ask("initialize", json!({ "protocolVersion": 1 }))["error"].is_object());
    let mut client = client.greet("test");
    try_each(&mut client);

    assert_eq!(client.ask("nothing", json!({}))["error"]["code"], -32601);
    assert_eq!(client.ask("tools/call", json!({ "name": "trust" }))["error"]["code"], -32602);
    assert!(client.ask("tools/call", json!({ "name": 3 }))["error"].is_object());
    for (tool, arguments, why) in [
        ("start", json!({}), "missing field `task`"),
        ("start", json!({ "task": 7 }), "expected a string"),
        ("start", json!({ "task": " " }), "the task is empty"),
        ("start", json!({ "task": "a\u{0}b" }), "NUL"),
        ("start", json!({ "task": &long[..200_000] }), "bad_task"),
        ("start", json!({ "task": "true", "name": "../up" }), "invalid_name"),
        ("start", json!({ "task": "true", "name": &long[..200_000] }), "invalid_name"),
        ("start", json!({ "task": "true", "attempts": 101 }), "1 to 100"),
        ("start", json!({ "task": "true", "timeout": "soon" }), "a length of time"),
        ("start", json!({ "task": "true", "sparse": ["../.."] }), "config"),
        ("start", json!({ "task": "true", "base": "--output=x" }), "unknown_revision"),
        ("show", json!({ "id": "" }), "unknown_session"),
        ("show", json!({ "id": &long[..200_000] }), "unknown_session"),
        ("wait", json!({ "ids": ["nobody"] }), "unknown_session"),
        ("sessions", json!({ "cursor": "what" }), "bad_cursor"),
    ] {
        let refusal = client.refusal(tool, arguments);
        assert!(refusal.contains(why), "{refusal}");
    }
    assert_eq!(client.call("sessions", json!({ "all": true })), json!([]));
    client.hang_up().0.exits(0);
}

#[test]
fn a_cancelled_merge_gets_an_error_and_keeps_its_work() {
    // Claude Code would hang up on an answer.
    for (name, is_answered) in [("test", true), ("claude-code", false)] {
        let world = World::new();
        world.configure("session.verify = 'signal verifying; await pass'");
        world.keep("s", "echo work > work");
        let mut client = Client::new(&world).greet(name);
        let id = client.begin("tools/call", json!({ "name": "merge", "arguments": { "id": "s" } }));
        world.wait_for("verifying");
        client.notify("notifications/cancelled", json!({ "requestId": id }));
        if is_answered {
            let answer = client.next_answer();
            assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(id), &json!(-32800)));
        }
        assert_eq!(client.wait("s")["reason"], "requested");
        world.signal("pass");
        assert_eq!(client.on("merge", "s")["state"], "landed");
    }
}

#[test]
fn wait_tells_of_its_progress_and_returns_while_sessions_run() {
    let world = world();
    let mut client = Client::of_user(&world);
    client.start("slow", "await go");
    client.start("quick", "touch quick");
    assert_eq!(column(&client.call("wait", json!({ "any": true })), "id"), "quick");

    let params = json!({ "name": "wait", "arguments": { "seconds": 2 }, "_meta": { "progressToken": "p" } });
    let texts = client.ask("tools/call", params)["result"]["content"].take();
    let [sessions, more] = [0, 1].map(|at| texts[at]["text"].as_str().unwrap().parse::<Value>().unwrap());
    assert_eq!((column(&sessions, "id"), column(&sessions, "state")), ("slow".into(), "running".into()));
    assert_eq!(more["notes"], json!(["Call `wait` again for slow"]));
    assert_eq!(client.told[0]["params"]["progressToken"], "p");
    assert_eq!(client.told[0]["params"]["message"], "Waiting for slow");
    world.signal("go");
    assert_eq!(column(&client.call("wait", json!({})), "state"), "unchanged");
    assert_eq!(client.call("wait", json!({})), json!([]));
}

#[test]
fn a_merge_that_outlasts_its_call_goes_on() {
    let world = World::new();
    world.configure("session.verify = 'await pass'");
    world.keep("s", "echo work > work");
    let mut client = Client::of_user(&world);
    assert_eq!(client.call("merge", json!({ "id": "s" }))["unfinished"], true);
    assert_eq!(client.call("wait", json!({ "ids": ["s"], "seconds": 1 }))[0]["unfinished"], true);
    world.signal("pass");
    let ended = client.wait("s");
    assert_eq!((&ended["state"], ended.get("unfinished")), (&json!("landed"), None));
}

#[test]
fn sessions_outlive_the_server() {
    let world = world();
    let mut client = Client::of_user(&world);
    client.start("first", "await go; touch first");
    client.begin("tools/call", json!({ "name": "wait" }));
    client.begin("tools/call", json!({ "name": "create", "arguments": { "name": "last" } }));
    let (ended, answers) = client.hang_up();
    ended.exits(0);
    assert_eq!(
        answers.iter().filter(|answer| answer["result"]["isError"] == false).count(),
        2,
        "{answers:?}"
    );

    let mut client = Client::of_user(&world);
    client.start("second", "await go; touch second");
    let server = client.process.take().unwrap();
    server.signal(nix::sys::signal::Signal::SIGKILL);
    assert!(server.finish().was_killed());
    world.signal("go");
    poll("both to end", || ["first", "second"].map(|name| world.state(name)) == ["kept/requested"; 2]);
    assert_eq!(world.sh("strawpot wait; strawpot merge first second; ls first second"), "first\nsecond");
}
