//! Where the list comes from, and who may widen it.

use serde_json::json;

use super::{allowing, saying, worktree};
use crate::support::World;

#[test]
fn a_repository_narrows_the_network_freely_and_widens_it_only_with_trust() {
    let Some(venue) = worktree() else { return };
    let server = saying("reached");
    let fetch = format!("get {} || echo none", server.url);
    venue.write(".strawpot/config.toml", "network.access = 'none'");
    assert_eq!(venue.start("", &fetch).exits(0).stdout, "none\n");

    venue.also_configure("network.access = 'allowlist'");
    for widening in ["network.access = 'open'".to_owned(), format!("network.allow = '{}'", server.address())]
    {
        venue.write(".strawpot/config.toml", widening);
        venue.start("", &fetch).exits(2).says("network.");
        assert_eq!(venue.start("--trust", &fetch).exits(0).stdout, "reached\n");
    }
}

#[test]
fn no_other_word_of_an_untrusted_repository_opens_the_network_or_lets_a_key_in() {
    let Some(venue) = worktree() else { return };
    let server = saying("reached");
    let fetch = format!("get {} || echo none; cat ~/secret 2> /dev/null || :", server.url);
    venue.sh("echo secret > ~/secret");
    let role = "roles.reviewer = { network.access = 'open', hide = [] }";
    venue.write(".strawpot/config.toml", format!("network.access = 'open'\n{role}"));
    venue.sh("STRAWPOT_HIDE='~/secret' strawpot create --name s --allow-host a.test");
    assert_eq!(venue.show("s")["network"], "allowlist");
    let review = venue.spawn_with(r#"strawpot exec s --role reviewer -- sh -c "$1""#, &[&fetch]);
    assert_eq!(review.finish().exits(0).stdout, "none\n");

    // This file is read after the repository's.
    venue.write(".strawpot/config.local.toml", "network.access = 'allowlist'");
    for (widening, key) in [
        (role, "roles.reviewer.network.access"),
        ("agent = 'Aider'", "agent = "),
        ("teams.t.tasks = [{ name = 'a', task = 'Go', agent = 'gemini' }]", "teams.t.tasks"),
    ] {
        venue.write(".strawpot/config.toml", widening);
        venue.start("--role reviewer", &fetch).exits(2).says(key);
    }
    venue.write(".strawpot/config.toml", "agent = 'codex'");
    venue.start("", "true").exits(0);
    assert_eq!(server.count(), 0);
}

#[test]
fn a_session_gains_only_the_hosts_that_were_added_since_it_began() {
    let Some(venue) = worktree() else { return };
    let [own, left_out, added] = ["own", "left out", "added"].map(saying);
    venue.also_configure(&allowing(&[&own, &left_out]));
    venue.sh(&format!("STRAWPOT_NETWORK__ALLOW={} strawpot create --name s", own.address()));
    venue.also_configure(&allowing(&[&own, &left_out, &added]));
    let fetch = format!("strawpot exec s -- get --fail {} {} {}", own.url, left_out.url, added.url);
    assert_eq!(venue.sh(&fetch), "own\nadded");
    // The line in a summary is made of these.
    assert_eq!(venue.show("s")["allowed_hosts"], json!([own.address(), added.address()]));

    venue.write(".strawpot/config.local.toml", "[network]\nnetwork.allow = 'a.test'");
    venue.run("strawpot exec s -- true").exits(0).says("look for new hosts").says("config.local.toml:2");
}

#[test]
fn a_refused_host_is_let_through_by_the_flag_or_by_the_line_that_the_summary_gives() {
    let Some(venue) = worktree() else { return };
    let (first, second, for_verify) = (saying("first"), saying("second"), saying("verify"));
    let verify = format!("session.verify = 'get --fail {}'", for_verify.url);
    venue.also_configure(&(allowing(&[&first]) + &verify));
    venue.start("--name s", &format!("get --fail {} > got", second.url)).exits(4).says("--allow-host");
    assert_eq!(venue.show("s")["blocked_hosts"], json!([second.address()]));

    let held = venue.run(&format!("strawpot resume s --allow-host {}", second.address())).exits(3);
    assert_eq!(venue.show("s")["blocked_hosts"], json!([for_verify.address()]));
    let (_, line) = held.stderr.lines().find_map(|line| line.split_once(", or set ")).unwrap();

    // Not from a repository that lacks trust.
    venue.write(".strawpot/config.toml", line);
    venue.run("strawpot merge s").exits(3).says("`strawpot trust` lets them through");
    venue.also_configure(&format!("{line}\n{verify}"));
    venue.run("rm -r .strawpot; strawpot merge s").exits(0);
    assert_eq!((venue.sh("cat got").as_str(), &venue.show("s")["blocked_hosts"]), ("second", &json!([])));
}

#[test]
fn an_agents_hosts_are_its_own_and_a_team_gets_the_flag() {
    let Some(venue) = worktree() else { return };
    let (model, extra) = (saying("model"), saying("extra"));
    venue.also_configure(&format!(
        "agents.mine = {{ task_command = ['sh', '-c', 'get {0} {1} > got'], hosts = ['{2}'] }}
        teams.t.tasks = [{{ name = 'a', task = 'Go', agent = 'mine' }}]
        session.verify = '! get --fail {0}'",
        model.url,
        extra.url,
        model.address()
    ));
    let ran = venue.run(&format!("strawpot team t --allow-host {}", extra.address())).exits(0);
    // To `verify`.
    ran.says(&format!("Refused hosts: {}", model.address()));
    assert_eq!((venue.sh("cat got").as_str(), model.count()), ("model\nextra", 1));
}

#[test]
fn a_role_or_the_flag_cannot_join_a_session_that_has_more_network_than_it_allows() {
    let Some(venue) = worktree() else { return };
    venue.also_configure("roles.offline.network.access = 'none'\nroles.reviewer.network.access = 'none'");
    venue.sh("strawpot create --name s");
    for command in ["exec", "resume"] {
        for flag in ["--role offline", "--allow-host a.test"] {
            venue
                .run(&format!("strawpot {command} s {flag} -- signal ran"))
                .exits(1)
                .says("asks for the network");
        }
    }
    venue.sh("strawpot create --name confined --confine");
    let from_within = "strawpot exec confined -- strawpot exec --role offline -- signal ran";
    venue.run(from_within).exits(1).says("asks for the network");
    assert!(!venue.signalled("ran"));
    // A reviewer has a copy of its own.
    let server = saying("reached");
    venue.run(&format!("strawpot exec s --role reviewer -- get {}", server.url)).exits(7);
}

#[test]
fn a_list_or_a_proxy_that_cannot_work_is_announced() {
    let Some(venue) = worktree() else { return };
    venue.also_configure("network.allow = ['a.test']");
    venue.start("", "true").exits(0).says("have no effect").says(r#"Set `network.access = "allowlist"`"#);
    for (variables, is_unusable) in [
        ("ALL_PROXY=socks5://127.0.0.1:1", true),
        ("https_proxy='no url'", true),
        ("ALL_PROXY=socks5://127.0.0.1:1 http_proxy=127.0.0.1:1 https_proxy=127.0.0.1:1", false),
    ] {
        let ran = venue.run(&format!("{variables} strawpot start --allow-host a.test -- true")).exits(0);
        assert_eq!(ran.stderr.contains("will not be reached"), is_unusable, "{variables}");
    }
}

#[test]
fn a_wrong_host_is_refused_before_anything_is_made() {
    let world = World::new();
    world
        .start("--allow-host https://a.test/path", "true")
        .exits(2)
        .says("--allow-host")
        .says(r#"write "a.test""#);
    world.configure("[network]\nallow = ['a.test', '*']");
    world.start("", "true").exits(2).says("config.toml:2: `network.allow` takes hosts");
    world.configure("network.access = 'allow-list'");
    world.start("", "true").exits(2).says("Did you mean `allowlist`?");
    world.assert_nothing_left();
}

#[test]
fn init_suggests_the_package_managers_hosts_in_lines_that_work() {
    let mut suggested = Vec::new();
    for file in ["Cargo.toml", "package.json", "uv.lock", "requirements.txt", "go.mod"] {
        let world = World::new();
        world.write(file, "");
        let hosts = world.run("strawpot init --json").exits(0).json()["hosts"].clone();
        let value = |key: &str| {
            world
                .sh(&format!("strawpot config | grep '^network.{key} '"))
                .split('=')
                .nth(1)
                .unwrap()
                .to_owned()
        };
        assert!(value("access").contains("open"));
        world.sh(r"sed -i -E 's/^# (access|allow) /\1 /' .strawpot/config.toml");
        assert!(value("access").contains("allowlist") && value("allow").contains(hosts[0].as_str().unwrap()));
        suggested.push(hosts);
    }
    suggested.dedup();
    assert_eq!(suggested.len(), 4, "{suggested:?}");
}
