//! What gets out, and what does not, under each isolation.

use std::net::UdpSocket;

use serde_json::json;

use super::{allowing, assert_all_gone, docker, host_and_container, overlay, saying, worktree};
use crate::docker::fixture::{DockerWorld, Named, image_with_clients, test_image};
use crate::overlay::lab::without_root;
use crate::support::{Venue, has};

/// Notes under its first argument how each way out has fared.
const PROBE: &str = r#"exec > "$SIGNALS/$1" 2>&1
    get "http://LISTED/"; get --proxytunnel "http://LISTED/"
    get --write-out '%{http_code}\n' --output /dev/null "http://REFUSED/"
    get --write-out '%{http_connect}\n' --proxytunnel "http://REFUSED/"
    get --write-out '%{http_connect}\n' https://unlisted.test/
    for server in LISTED REFUSED; do get --noproxy '*' "http://$server/" || echo "no way around: $?"; done
    echo leak | socat -u - UDP-SENDTO:DATAGRAMS
    echo routes: $(tail -n +2 /proc/net/route; grep -v ' lo$' /proc/net/ipv6_route)
    grep CapEff /proc/self/status"#;

const FARED: &str =
    "listed\nlisted\n403\n403\n403\nno way around: 7\nno way around: 7\nroutes:\nCapEff:\t0000000000000000\n";

fn only_the_listed_server_is_reached(venue: Option<Venue>) {
    let Some(venue) = venue else { return };
    assert_ne!(venue.sh("id -u"), "0");
    let (listed, unlisted) = (saying("listed"), saying("unlisted"));
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    let probe = PROBE.replace("LISTED", listed.address()).replace("REFUSED", unlisted.address());
    venue.install("probe", &probe.replace("DATAGRAMS", &datagrams.local_addr().unwrap().to_string()));
    let steps =
        "session.setup = 'probe setup'\nsession.verify = 'probe verify'\nsession.teardown = 'probe teardown'";
    venue.also_configure(&(allowing(&[&listed]) + steps));

    let session = venue.spawn("--name s", "probe agent; signal probed; await joined; echo done > work");
    venue.wait_for("probed");
    venue.sh("strawpot exec s -- probe exec");
    venue.signal("joined");
    let line = format!("network.allow = {:?}", [listed.address(), unlisted.address(), "unlisted.test"]);
    session.finish().exits(0).says("with an allow-list").says("Landed").says(&line);

    for step in ["setup", "agent", "exec", "verify", "teardown"] {
        assert_eq!(venue.noted(step), FARED, "{step}");
    }
    assert_eq!(unlisted.count(), 0);
    datagrams.set_nonblocking(true).unwrap();
    assert!(datagrams.recv(&mut [0; 8]).is_err());
    assert_eq!(venue.show("s")["blocked_hosts"], json!([unlisted.address(), "unlisted.test"]));
    assert_all_gone(&venue);
}

#[test]
fn a_user_in_a_worktree_reaches_only_the_listed_server() {
    without_root(|| only_the_listed_server_is_reached(worktree()));
}

#[test]
fn a_user_on_an_overlay_reaches_only_the_listed_server() {
    without_root(|| only_the_listed_server_is_reached(overlay()));
}

#[test]
fn a_user_in_a_container_reaches_only_the_listed_server() {
    // That user may not be able to make the images.
    if test_image().and(image_with_clients()).is_some() {
        without_root(|| only_the_listed_server_is_reached(docker("")));
    }
}

#[test]
fn with_no_network_even_a_listed_server_is_out_of_reach() {
    let listed = saying("listed");
    for venue in host_and_container() {
        venue.also_configure(&allowing(&[&listed]).replace("allowlist", "none"));
        let ran = venue.spawn_with(
            r#"HTTPS_PROXY=http://me:hunter2@127.0.0.1:1 strawpot start --allow-host a.test -- sh -c "$1""#,
            &[&format!(
                "env | grep -i _proxy=; get {0}; echo $?; get -x 127.0.0.1:65530 {0}; echo $?",
                listed.url
            )],
        );
        assert_eq!(ran.finish().exits(0).says("with no network").says("have no effect").stdout, "7\n7\n");
        assert_all_gone(&venue);
    }
    assert_eq!(listed.count(), 0);
}

#[test]
fn an_image_needs_only_a_shell_whatever_its_user_and_transfer() {
    let image = Named::new("image");
    let Some(world) = DockerWorld::new("").filter(|_| has("busybox")) else { return };
    // A static busybox, so that the image has no C library either.
    world.sh(&format!(
        r#"cd $(mktemp -d); mkdir bin; cp $(command -v busybox) bin/sh; tar -c bin | docker import - {}"#,
        image.name
    ));
    let listed = saying("listed");
    world.set(&format!("image = '{}'\nnetwork = 'bridge'\nuser = '1500:1600'", image.name));
    let ran = world.start(
        &format!("--name s --allow-host {}", listed.address()),
        &format!("wget -qO got {}", listed.url),
    );
    ran.exits(0).says("Landed");
    assert_eq!(world.sh("cat got"), "listed");
    world.assert_nothing_left();
}

#[test]
fn what_cannot_enforce_the_policy_refuses_to_start() {
    let Some(world) = DockerWorld::new("") else { return };
    let start = |flags: &str| world.start(&format!("--allow-host a.test {flags}"), "signal ran");
    start("--isolation none").exits(1).says("`none` cannot enforce `network.access`");
    for (table, code, complaint) in [
        ("network = 'host'", 1, "cannot be enforced"),
        ("network = 'bridge'\nhost = 'tcp://127.0.0.1:1'", 1, "cannot reach a proxy on this machine"),
        ("network = 'bridge'\nports = ['53/udp']", 2, "has no UDP"),
    ] {
        world.set(table);
        start("").exits(code).says(complaint);
    }
    world.install("bwrap", "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1");
    start("--isolation worktree").exits(1).says("apparmor_parser -r");
    assert!(!world.signalled("ran"));
    assert_eq!(world.sh("strawpot sessions --all --json"), "[]");
    world.assert_nothing_left();
}

#[test]
fn dockers_own_none_still_means_no_network_at_all() {
    let (Some(image), listed) = (image_with_clients(), saying("listed")) else { return };
    let Some(world) = DockerWorld::new(&format!("image = '{image}'")) else { return };
    let ran =
        world.start(&format!("--allow-host {}", listed.address()), &format!("! curl -s {}", listed.url));
    ran.exits(0).says("not even the listed hosts");
    assert_eq!(listed.count(), 0);
}
