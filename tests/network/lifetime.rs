//! A session's own servers, and its gateway from start to end.

use std::net::TcpListener;

use nix::sys::signal::Signal;

use super::{allowing, assert_all_gone, docker, gateways, host_and_container, saying, worktree};
use crate::support::{Tmux, poll};

/// `serve ADDRESS` answers each connection with a page, in the background.
const SERVE: &str = r#"printf 'HTTP/1.0 200 OK\n\nown\n' > $SIGNALS/page
    socat "$1",fork,reuseaddr SYSTEM:"sed -n '/^.\$/q'; cat $SIGNALS/page" > /dev/null 2>&1 &"#;

#[test]
fn the_sessions_servers_are_reached_from_inside_and_by_the_user_after_strawpot_has_gone() {
    let listed = saying("listed");
    for (venue, access) in
        [(worktree(), "allowlist"), (worktree(), "none"), (docker("ports = [3000]"), "allowlist")]
    {
        let Some(venue) = venue else { continue };
        venue.install("serve", SERVE);
        let setup = "session.setup = 'serve TCP-LISTEN:$STRAWPOT_PORT; serve TCP-LISTEN:3000; serve UNIX-LISTEN:notes'";
        venue.also_configure(&(allowing(&[&listed]).replace("allowlist", access) + setup));
        venue.sh("strawpot create --name s");

        let session = venue.show("s");
        let published = session["environment"]["ports"].as_str().and_then(|ports| ports.split(' ').next());
        let own_port = format!("127.0.0.1:{}", session["port"]);
        for address in published.into_iter().chain([own_port.as_str()]) {
            poll("the server to answer", || venue.run(&format!("get {address}")).stdout == "own\n");
        }
        // The first goes by way of the proxy, since that address is listed.
        let script = "get 127.0.0.1:3000; get localhost:3000; get --unix-socket notes localhost";
        poll("the servers", || {
            venue.run(&format!("strawpot exec s -- sh -c '{script}'")).stdout == "own\nown\nown\n"
        });

        let ended = venue.run("strawpot discard s").exits(0);
        assert!(!ended.stderr.contains("relay"), "{}", ended.stderr);
        TcpListener::bind(own_port).unwrap();
        assert_all_gone(&venue);
    }
}

#[test]
fn an_agent_keeps_its_network_when_strawpot_is_killed_and_loses_it_with_the_gateway() {
    let listed = saying("listed");
    for venue in host_and_container() {
        venue.also_configure(&allowing(&[&listed]));
        let agent = format!(
            r#"exec > /dev/null 2>&1; await orphaned; get {0} > before; signal fetched
            await cut; get {0} > after || echo closed > after; get --noproxy '*' {0} >> after || :"#,
            listed.url
        );
        let session = venue.spawn("--name s", &agent);
        session.wait_until_it_says("Session s");
        venue.wait_for_agent_of("s");
        session.signal(Signal::SIGKILL);
        assert!(session.finish().was_killed());
        venue.signal("orphaned");
        venue.wait_for("fetched");

        venue.sh(&format!("kill -9 {}", gateways(&venue).concat()));
        poll("the gateway to die", || gateways(&venue).is_empty());
        venue.signal("cut");
        venue.wait_until("s", "state", "kept");
        venue.sh(&format!("strawpot resume s -- sh -c 'get {} > resumed'", listed.url));
        assert_eq!(venue.sh("cat before after resumed"), "listed\nclosed\nlisted");
        assert_all_gone(&venue);
    }
}

#[test]
fn a_gateway_with_nothing_to_serve_ends_and_the_next_command_starts_one() {
    let listed = saying("listed");
    for venue in host_and_container() {
        venue.sh(&format!("strawpot create --name s --allow-host {}", listed.address()));
        let fetch = format!("strawpot exec s -- get {}", listed.url);
        assert_eq!(venue.sh(&format!("{fetch} & {fetch} & {fetch}; wait")), "listed\nlisted\nlisted");
        poll("the gateway to end", || gateways(&venue).is_empty());

        let port = venue.show("s")["port"].as_u64().unwrap();
        let _users_own = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
        assert_eq!(
            venue.run(&fetch).exits(0).says(&format!("do not lead to the session: [{port}]")).stdout,
            "listed\n"
        );
        venue.sh("strawpot discard s");
        assert_all_gone(&venue);
    }
}

#[test]
fn exit_codes_signals_and_the_terminal_are_as_without_a_closed_network() {
    let Some(venue) = worktree() else { return };
    venue.also_configure("network.access = 'none'");
    venue.sh("strawpot create --name s");
    venue.run("strawpot exec s -- sh -c 'exit 7'").exits(7);
    venue.run("strawpot exec s -- sh -c 'kill -9 $$'").exits(137);
    venue.run("strawpot exec s -- ./missing").exits(2).says("no program named");
    assert_eq!(
        venue.sh("strawpot exec s -- sh -c 'mkdir a b; : > a/f; ln a/f b; strawpot exec -- ls b'"),
        "f"
    );

    let Some(tmux) = Tmux::open(&venue) else { return };
    tmux.enter(r#"strawpot exec s -- sh -c 'echo "re"ady; read -r line; echo "got $line"; exec sleep 600'; echo "code $?""#);
    tmux.expect("ready\n");
    tmux.press("C-z");
    tmux.expect("Stopped");
    tmux.enter(r#"fg; echo "ended $?""#);
    tmux.enter("word");
    tmux.expect("got word");
    tmux.press("C-c");
    tmux.expect("ended 130");
    venue.sh("strawpot discard s");
    assert_all_gone(&venue);
}

#[test]
fn the_sessions_own_server_comes_before_a_whole_listed_loopback() {
    let Some(venue) = worktree() else { return };
    let (outside, shadowed) = (saying("outside"), saying("shadowed"));
    let port = shadowed.address().trim_start_matches("127.0.0.1:");
    venue.install("serve", SERVE);
    venue.also_configure(&format!("session.setup = 'serve TCP-LISTEN:{port}'"));
    venue.sh("strawpot create --name s --allow-host 127.0.0.1");
    let get = |addresses: &str| venue.run(&format!("strawpot exec s -- get {addresses}")).stdout;
    poll("the server", || get(&format!("localhost:{port}")) == "own\n");
    assert_eq!(get(&format!("127.0.0.1:{port} 0.0.0.0:{port} {}", outside.url)), "own\nown\noutside\n");
    venue.sh("strawpot discard s");
}
