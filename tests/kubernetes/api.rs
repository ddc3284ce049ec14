//! How the API is called, seen by a server of our own. These need no cluster.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::World;
use crate::support::server::{Reply, Server};

fn world_with(server: &Server) -> World {
    let world = World::new();
    let config = json!({
        "current-context": "mock",
        "contexts": [{ "name": "mock", "context": { "cluster": "mock" } }],
        "clusters": [{ "name": "mock", "cluster": { "server": server.url } }],
    });
    world.write(world.home.join(".kube/config"), config.to_string());
    world
}

#[test]
fn a_call_is_made_again_after_the_time_that_the_server_names() {
    let (came, calls) = std::sync::mpsc::channel();
    let refusals = Mutex::new(vec!["500 Internal Server Error", "429 Too Many Requests\r\nRetry-After: 1"]);
    let server = Server::serve(move |request| {
        if !request.path.contains("/pods") {
            return Reply::Json(json!({ "status": { "allowed": true } }));
        }
        came.send(Instant::now()).unwrap();
        refusals
            .lock()
            .unwrap()
            .pop()
            .map_or(Reply::Json(json!({})), |status| Reply::Raw(status.into(), String::new()))
    });
    world_with(&server).sh("STRAWPOT_ISOLATION=kubernetes strawpot doctor");
    let calls = Vec::from_iter(calls.try_iter());
    assert!(calls.len() == 3 && calls[1] - calls[0] >= Duration::from_secs(1), "{calls:?}");
}

#[test]
fn doctor_leaves_a_cluster_alone_that_was_never_chosen() {
    let (came, calls) = std::sync::mpsc::channel();
    let server = Server::serve(move |_| came.send(()).map_or(Reply::NotFound, |()| Reply::NotFound));
    world_with(&server).run("strawpot doctor").exits(0).says_on_stdout("It is not set up");
    assert_eq!(calls.try_iter().count(), 0);
}

#[test]
fn without_a_cluster_start_says_so_and_leaves_nothing() {
    let world = World::new();
    world.start("--isolation kubernetes", "true").exits(1).says("There is no kubeconfig");
    world.write(world.home.join(".kube/config"), "users:\n- name: [hidden-token\n");
    let refused =
        world.start("--isolation kubernetes", "true").exits(1).says("Your kubeconfig cannot be used");
    assert!(!refused.stderr.contains("hidden-token"), "{}", refused.stderr);
    world.assert_nothing_left();
}
