//! A closed network. Every server is the test's own, on loopback, and no name but `localhost` is looked up.
#![cfg(target_os = "linux")]

mod enforcement;
mod first_time;
mod hiding;
mod keys;
mod lifetime;
mod policy;
mod proxy;

use crate::docker::fixture::image_with_clients;
use crate::overlay::lab::can_confine;
use crate::support::server::{Reply, Server};
use crate::support::{Venue, World, has};

/// `get URL` prints the answer, by way of the proxy unless the variables say otherwise.
const GET: &str = r#"exec curl --silent --max-time 30 "$@""#;

fn with_client(venue: Option<Venue>) -> Option<Venue> {
    venue.filter(|_| has("curl") && has("socat")).inspect(|venue| venue.install("get", GET))
}

fn worktree() -> Option<Venue> {
    with_client(Venue::worktree().filter(|_| can_confine()))
}

fn overlay() -> Option<Venue> {
    with_client(Venue::overlay())
}

/// `table` is more of `[docker]`.
fn docker(table: &str) -> Option<Venue> {
    let image = image_with_clients()?;
    with_client(Venue::docker(&format!("image = '{image}'\nnetwork = 'bridge'\n{table}")))
}

/// One of each way of closing a network.
fn host_and_container() -> impl Iterator<Item = Venue> {
    worktree().into_iter().chain(docker(""))
}

/// A server that answers everything with `word`.
fn saying(word: &'static str) -> Server {
    Server::serve(move |_| Reply::Text(format!("{word}\n")))
}

/// The config for an allow-list with these servers.
fn allowing(servers: &[&Server]) -> String {
    let hosts: Vec<_> = servers.iter().map(|server| server.address()).collect();
    format!("network.access = 'allowlist'\nnetwork.allow = {hosts:?}\n")
}

/// The ids of the gateways that serve this world.
fn gateways(world: &World) -> Vec<String> {
    let pattern = format!("__network gateway .*{}/", world.root.display());
    let found = world.command("pgrep").args(["-f", &pattern]).output().unwrap().stdout;
    String::from_utf8_lossy(&found).lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_all_gone(world: &World) {
    crate::support::poll("the gateways to end", || gateways(world).is_empty());
    assert_eq!(world.sh("ls -d ~/.strawpot/projects/*/gateways/* 2> /dev/null || true"), "");
    world.assert_nothing_left();
}
