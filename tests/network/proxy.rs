//! How the proxy treats what passes through it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{allowing, saying, worktree};
use crate::support::server::{Reply, Server};

/// `raw TEXT` sends the proxy those very bytes, and prints what comes back.
const RAW: &str = r#"printf "$1" | socat -t 30 - TCP:"${HTTP_PROXY#http://}" | tr -d '\r'"#;

/// Has `converse` talk on each connection, once a request's head has come. Returns the address.
fn serve_raw(converse: impl Fn(BufReader<TcpStream>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            while stream.read_line(&mut String::new()).unwrap() > 2 {}
            converse(stream);
        }
    });
    address
}

#[test]
fn a_name_leads_to_this_machine_only_if_the_address_is_listed_too() {
    let Some(venue) = worktree() else { return };
    let server = saying("reached");
    let name = server.address().replace("127.0.0.1", "localhost");
    let fetch = format!("get --noproxy '' {name}");
    let ran = venue.start(&format!("--name s --allow-host {name}"), &fetch).exits(0);
    assert!(ran.stdout.contains("which is no public address"), "{}", ran.stdout);
    assert_eq!(venue.show("s")["blocked_hosts"], json!([name, server.address()]));
    let ran = venue.start(&format!("--allow-host {}", server.address()), &fetch).exits(0);
    assert!(ran.stdout.contains("is not on the allow-list"), "{}", ran.stdout);
    assert_eq!(server.count(), 0);
    let both = format!("--allow-host {name} --allow-host {}", server.address());
    assert_eq!(venue.start(&both, &fetch).exits(0).stdout, "reached\n");
}

#[test]
fn each_request_is_judged_by_its_own_url_and_nonsense_harms_nothing() {
    let Some(venue) = worktree() else { return };
    let unlisted = saying("unlisted");
    let target = unlisted.url.clone();
    let listed =
        Server::serve(move |_| Reply::Raw(format!("302 Found\r\nLocation: {target}"), String::new()));
    venue.install("raw", RAW);
    venue.also_configure(&allowing(&[&listed]));
    let (good, bad) = (listed.address(), unlisted.address());
    let agent = format!(
        r#"status() {{ raw "$1" | grep -ao '^HTTP/1.1 [0-9]*' | cut -c 10- | xargs; }}
        status 'GET http://{good}/ HTTP/1.1\r\nHost: {bad}\r\n\r\nGET http://{bad}/ HTTP/1.1\r\nHost: {good}\r\n\r\n'
        status 'GET http://{good}@{bad}/ HTTP/1.1\r\n\r\n'
        status 'GET / HTTP/1.1\r\nHost: {good}\r\n\r\n'
        status 'CONNECT 0x7f.1:1 HTTP/1.1\r\n\r\n'
        status 'CONNECT 127.0.0.1:0 HTTP/1.1\r\n\r\n'
        status 'GET ftp://{good}/ HTTP/1.1\r\n\r\n'
        status '\001\377 nonsense\r\n\r\n'
        (printf 'GET http://{good}/ HTTP/1.1\r\nX: '; yes | tr -d '\n') | socat - TCP:127.0.0.1:65530 > /dev/null 2>&1 || :
        get --location --output /dev/null --write-out '%{{num_redirects}} %{{http_code}}\n' {good}"#
    );
    assert_eq!(venue.start("", &agent).exits(0).stdout, "302 403\n403\n401\n400\n403\n400\n400\n1 403\n");
    listed.assert_received(&format!("Host: {good}\r\n"));
    assert_eq!((listed.count(), unlisted.count()), (2, 0));
}

#[test]
fn an_answer_is_passed_on_as_it_comes() {
    let Some(venue) = worktree() else { return };
    let seen = venue.root.join("signals/seen");
    let address = serve_raw(move |mut stream| {
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
            .unwrap();
        crate::support::poll("the first part to be seen", || std::fs::remove_file(&seen).is_ok());
        write!(stream.get_mut(), "5\r\nlast\n\r\n0\r\n\r\n").unwrap();
    });
    let agent = format!(
        r#"follow() {{ get --no-buffer "$@" | {{ read -r first; echo $first; signal seen; cat; }}; }}
        follow {address}; follow --proxytunnel {address}; follow -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL"#
    );
    let start = format!(
        "ANTHROPIC_API_KEY=made-up ANTHROPIC_BASE_URL=http://{address} strawpot start --agent claude"
    );
    let ran =
        venue.spawn_with(&format!(r#"{start} --allow-host {address} -- sh -c "$1""#), &[&agent]).finish();
    assert_eq!(ran.exits(0).stdout, "first\nlast\n".repeat(3));
}

#[test]
fn a_tunnel_and_an_upgrade_carry_every_byte_both_ways_past_a_half_close() {
    let Some(venue) = worktree() else { return };
    let address = serve_raw(|mut stream| {
        let mut back = stream.get_ref().try_clone().unwrap();
        write!(back, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n")
            .unwrap();
        std::io::copy(&mut stream, &mut back).unwrap();
    });
    let agent = format!(
        r#"head -c 5000000 /dev/urandom > "$SIGNALS/sent"
        for head in 'CONNECT {address} HTTP/1.1\r\n\r\n\r\n' 'GET http://{address}/ HTTP/1.1\r\nUpgrade: echo\r\n\r\n'; do
            (printf "$head"; cat "$SIGNALS/sent") | socat -t 30 - TCP:127.0.0.1:65530 | tail -c 5000000 | cmp - "$SIGNALS/sent"
        done"#
    );
    venue.start(&format!("--allow-host {address}"), &agent).exits(0);
}

#[test]
fn the_users_own_proxy_is_used_for_listed_hosts_and_never_gone_around() {
    let Some(venue) = worktree() else { return };
    let (upstream, behind, direct) = (saying("upstream"), saying("behind"), saying("direct"));
    venue.install("raw", RAW);
    venue.also_configure(
        &allowing(&[&behind, &direct])
            .replace(direct.address(), &direct.address().replace("127.0.0.1", "localhost")),
    );
    let start = |proxy: &str, agent: &str| {
        let variables = format!("http_proxy={proxy} HTTPS_PROXY={proxy} NO_PROXY=localhost");
        let start = format!(r#"{variables} strawpot start --allow-host {} -- sh -c "$1""#, direct.address());
        venue.spawn_with(&start, &[agent]).finish().exits(0).stdout
    };
    let agent = format!(
        r#"env | grep 'hunte[r]'; get {0}/page; raw 'CONNECT {1} HTTP/1.1\r\n\r\n' | tail -n 1; get {2}; get 127.0.0.1:1"#,
        behind.url,
        behind.address(),
        direct.url.replace("127.0.0.1", "localhost")
    );
    let said = start(&format!("http://me:hunter2@{}", upstream.address()), &agent);
    assert!(said.starts_with("upstream\nupstream\ndirect\nstrawpot: 127.0.0.1:1 is not on"), "{said}");
    upstream.assert_received(&format!("GET {}/page ", behind.url));
    upstream.assert_received(&format!("CONNECT {} ", behind.address()));
    upstream.assert_received("Basic bWU6aHVudGVyMg==");
    assert_eq!(upstream.count(), 2);

    for broken in ["http://me:hunter2@127.0.0.1:1", "socks5://127.0.0.1:1", "ftp://me:hunter2@127.0.0.1:1"] {
        let said = start(broken, &format!("get {}", behind.url));
        assert!(said.contains("cannot be reached") && !said.contains("hunter2"), "{said}");
    }
    assert_eq!(behind.count(), 0);
}
