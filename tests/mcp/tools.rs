use serde_json::{Value, json};

use super::client::Client;
use super::world;
use crate::support::column;

#[test]
fn the_tools_give_the_json_of_their_commands() {
    let world = world();
    let mut client = Client::of_user(&world);
    let path = client.call("create", json!({ "name": "s", "sparse": ["pkg/a"] }))["path"].take();
    world.write(format!("{}/pkg/a/new", path.as_str().unwrap()), "new\n");
    let mut compare = |tool: &str, command: &str, arguments: Value| {
        let by_tool = client.call(tool, arguments);
        assert_eq!(by_tool, world.run(&format!("strawpot --json {command}")).exits(0).json(), "{tool}");
    };
    compare("sessions", "sessions", json!({}));
    compare("show", "show s", json!({ "id": "s" }));
    compare("diff", "diff s", json!({ "id": "s" }));
    compare("diff", "diff s --stat -- pkg/b", json!({ "id": "s", "stat": true, "paths": ["pkg/b"] }));
    assert_eq!(column(&client.call("wait", json!({ "ids": ["s", "s"] })), "state"), "open");
    assert_eq!(client.on("stop", "s")["reason"], "interrupted");
    assert_eq!(column(&client.call("discard", json!({ "id": "s" })), "state"), "discarded");
    assert_eq!(column(&client.call("merge", json!({ "id": "s" })), "state"), "landed");
    assert_eq!(world.sh("cat pkg/a/new"), "new");
}

#[test]
fn start_returns_before_the_environment_is_made_and_tells_what_it_does_not_see() {
    let world = world();
    world.sh(
        "echo edited >> f; printf '#!/bin/sh\\nawait go' > .git/hooks/post-checkout; chmod +x .git/hooks/*",
    );
    let mut client = Client::of_user(&world);
    let started = client.start("s", "touch new");
    assert!(started["notes"][0].as_str().unwrap().contains("1 uncommitted change"), "{started}");
    world.signal("go");
    assert_eq!(client.wait("s")["files_changed"], json!(["new"]));
}

#[test]
fn long_results_come_in_pages() {
    let world = world();
    let mut client = Client::of_user(&world);
    client.run("long", "seq 20000 > numbers; for n in $(seq 300); do echo $n > file-$n; done");
    let (mut patch, mut files, mut cursor) = (String::new(), 0, Value::Null);
    while patch.is_empty() || !cursor.is_null() {
        let mut page = client.call("diff", json!({ "id": "long", "cursor": cursor }));
        patch += page["patch"].as_str().unwrap();
        files += page["files"].as_array().unwrap().len();
        cursor = page["next_cursor"].take();
    }
    assert_eq!((patch, files), (world.run("strawpot diff long").stdout, 301));

    let task = format!("touch $STRAWPOT_SESSION_ID # {}", "padding ".repeat(800));
    client.call("start", json!({ "name": "try", "task": task, "attempts": 5 }));
    let mut ended = Vec::new();
    while ended.len() < 5 {
        let page = client.call("wait", json!({}));
        assert!((1..5).contains(&page.as_array().unwrap().len()));
        ended.extend(column(&page, "id").split(' ').map(str::to_owned));
    }
    let (mut listed, mut cursor) = (Vec::new(), Value::Null);
    while listed.is_empty() || !cursor.is_null() {
        let (_, texts) = client.try_call("sessions", json!({ "cursor": cursor }));
        listed.push(column(&texts[0], "id"));
        cursor = texts.get(1).map_or(Value::Null, |more| more["next_cursor"].clone());
    }
    assert_eq!(listed.join(" "), format!("long {}", ended.join(" ")));
}
