//! Finding an engine, and working on a remote one.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;

use super::fixture::proxy;
use super::fixture::{DockerWorld, SOCKET, port_after};
use crate::support::{has, skip};

/// Runs a session after `prelude`, and checks that it was copied to `engine` and came home.
fn works_remotely(world: &DockerWorld, prelude: &str, engine: &str) {
    world.sh(&format!("{prelude} strawpot create --name s"));
    // From here on the session remembers its engine.
    assert_eq!((world.fact("engine").as_str(), world.fact("transfer").as_str()), (engine, "copy"));
    world.sh("echo remote | strawpot exec s -- sh -c 'cat > work; git add work; git commit -qm there'; strawpot merge s");
    assert_eq!(world.sh("git log -1 --format=%s; cat work"), "there\nremote");
    world.assert_nothing_left();
}

#[test]
fn a_context_chooses_the_engine_and_read_only_mounts_are_sent_to_it() {
    let Some(world) = DockerWorld::new("mounts = ['~/rc:~/.config/rc']") else { return };
    let (_proxy, address) = proxy();
    world.sh(&format!(
        "echo rc > ~/rc; docker context create far --docker host={}; docker context use far",
        address
    ));
    works_remotely(&world, "", &address);
    let agent = "cat ~/.config/rc; (echo x > ~/.config/rc) || echo refused; touch ~/.config/own";
    assert_eq!(world.start("", agent).exits(0).stdout, "rc\nrefused\n");

    world.run("DOCKER_CONTEXT=lost strawpot create").exits(1).says("context \"lost\" does not exist");
    world.run("STRAWPOT_DOCKER__TRANSFER=bind strawpot create").exits(2).says("the engine is remote");
    world.set("mounts = ['~/rc:/rc:rw']");
    world.run("strawpot create").exits(2).says("can only be sent a read-only copy");
}

#[test]
fn tls_checks_both_sides() {
    let Some(world) = DockerWorld::new("").filter(|_| has("socat") && has("openssl")) else { return };
    world.sh(r#"new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@"; }
        leaf() { new -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE "$@"; }
        for folder in right wrong; do
            mkdir ~/$folder; cd ~/$folder; new -subj /CN=authority -keyout ca.key -out ca.pem
            leaf -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem
            leaf -subj /CN=client -keyout key.pem -out cert.pem
        done
        mkdir ~/stranger; cp ~/right/ca.pem ~/wrong/cert.pem ~/wrong/key.pem ~/stranger"#);
    let listen = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,nodelay,cert=server.pem,key=server.key,cafile=ca.pem";
    let _server = world.spawn_with(
        &format!("cd ~/right; exec socat -d -d -t 60 {listen} UNIX-CONNECT:{SOCKET} 2> log"),
        &[],
    );
    let engine = format!("tcp://127.0.0.1:{}", port_after("127.0.0.1:", &world.home.join("right/log")));
    let with = |folder| format!("DOCKER_HOST={engine} DOCKER_TLS_VERIFY=1 DOCKER_CERT_PATH=~/{folder}");
    for (folder, complaint) in
        [("wrong", "invalid peer certificate"), ("stranger", "Cannot reach"), ("none", "ca.pem")]
    {
        world.run(&format!("{} strawpot create", with(folder))).exits(1).says(complaint);
    }
    works_remotely(&world, &with("right"), &engine);
}

#[test]
fn ssh_reaches_the_engine_with_the_users_own_config() {
    let Some(world) = DockerWorld::new("host = 'ssh://far'").filter(|_| has("ssh")) else { return };
    let (sshd, ssh) = ("/usr/sbin/sshd", world.sh("command -v ssh"));
    if !std::path::Path::new(sshd).exists() {
        return skip("sshd");
    }
    // The server runs on the client's pipes, so it opens no port.
    world.sh(&format!(
        r#"cd; [ "$(id -u)" != 0 ] || mkdir -p /run/sshd
        for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done; : > authorized
        printf '%s\n' "HostKey $HOME/host" "AuthorizedKeysFile $HOME/authorized" 'StrictModes no' 'UsePAM no' \
            'KexAlgorithms curve25519-sha256' "SetEnv HOME=$HOME" > server
        printf '%s\n' 'Host far' "ProxyCommand {sshd} -i -f $HOME/server" "IdentityFile $HOME/user" \
            "UserKnownHostsFile $HOME/known" > client
        echo "far $(cat host.pub)" > known"#
    ));
    // ssh looks for its config by the account, not by HOME.
    world.install("ssh", &format!(r#"exec {ssh} -F "$HOME/client" "$@""#));
    world
        .run("strawpot create")
        .exits(1)
        .says("Cannot reach the Docker engine at ssh://far")
        .says("Permission denied");
    world.sh("cp ~/user.pub ~/authorized");
    works_remotely(&world, "", "ssh://far");
}

#[test]
fn an_engine_that_is_missing_or_too_old_is_an_error_and_no_fallback() {
    let Some(world) = DockerWorld::new("") else { return };
    let start =
        |socket: &str| world.run(&format!("DOCKER_HOST=unix://$HOME/{socket} strawpot start -- touch ran"));
    start("missing").exits(1).says("Cannot reach the Docker engine at unix://").says("Start Docker");
    world.run("DOCKER_HOST=carrier://pigeon strawpot create").exits(1).says("DOCKER_HOST must be like");

    let listener = UnixListener::bind(world.home.join("old")).unwrap();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        client.write_all(b"HTTP/1.1 200 OK\r\nApi-Version: 1.40\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    start("old").exits(1).says("is too old: its API is 1.40");
    assert_eq!(world.sh("git status --short; strawpot sessions --all --json"), "[]");
    world.assert_nothing_left();
}
