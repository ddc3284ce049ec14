//! Clusters as they are: full, strict, shared, or deaf to network policies.

use serde_json::json;

use super::fixture::PodWorld;
use crate::support::{column, poll};

impl PodWorld {
    #[track_caller]
    fn assert_refuses(&self, settings: &str, why: &str) {
        self.set(settings);
        self.start("", "echo x > work").exits(1).says(why);
        assert_eq!(self.sh("strawpot sessions --all --json"), "[]");
        self.assert_nothing_left();
    }
}

#[test]
fn a_full_quota_is_a_wait_and_resting_sessions_make_way() {
    let config = "session.setup = ['mkdir node_modules']\nsession.verify = ['test -d node_modules']";
    let Some(world) = PodWorld::new(config) else { return };
    world.namespace.limit_pods(1);
    let first = world.spawn_waiting("", "echo waiting >&2; await end; echo 1 > one; exit 1");
    world.sh(
        "strawpot start --name next --detach -- touch two; strawpot start --name dropped --detach -- true",
    );
    let detail = world.show("next")["detail"].as_str().unwrap().to_owned();
    assert!(world.state("next") == "queued" && detail.contains("the quota few allows pods=1"), "{detail}");
    world.sh("strawpot stop dropped");

    // One pod is enough for a kept session, another one, and that one's verify.
    world.allow("end");
    first.finish().exits(4);
    world.sh("strawpot wait next; strawpot resume s -- test -d node_modules -a -e one");
    assert_eq!(column(&world.run("strawpot sessions --all --json").json(), "state"), "landed landed skipped");
    world.sh("cat one two");
    world.assert_nothing_left();
}

#[test]
fn no_room_on_any_node_is_a_wait_that_can_be_ended() {
    let Some(world) = PodWorld::new("kubernetes.cpus = 1000") else { return };
    let session = world.spawn("--name s", "true");
    session.wait_until_it_says("It waits for a node with room: 0/2 nodes are available: 2 Insufficient cpu");
    assert_eq!(world.state("s"), "queued");
    session.signal(nix::sys::signal::Signal::SIGINT);
    session.finish().exits(130);
    world.assert_nothing_left();
}

#[test]
fn what_cannot_work_says_why_and_leaves_nothing() {
    let Some(world) = PodWorld::new("") else { return };
    let template = |text: &str| format!("kubernetes.pod_template = '{text}'");
    let never_pull = template("{spec: {containers: [{imagePullPolicy: Never}]}}");
    world.assert_refuses(
        "kubernetes.image = 'localhost/absent:1'",
        "The cluster cannot get the image localhost/absent:1",
    );
    world.assert_refuses(
        &format!("kubernetes.image = 'Not valid'\n{never_pull}"),
        "The cluster cannot get the image",
    );
    world.assert_refuses("kubernetes.image = 'localhost/pause:1'", "The image localhost/pause:1 has no git");
    world.assert_refuses("kubernetes.secrets = ['absent']", r#"secret "absent" not found"#);
    world.assert_refuses(&template("{spec: {hostNetwork: true}}"), "violates PodSecurity");
    world.assert_refuses(&template("{spec: {nodeSelecter: {}}}"), r#"unknown field "spec.nodeSelecter""#);
    world.run("strawpot doctor").exits(1).says_on_stdout("nodeSelecter");
    world.assert_refuses("kubernetes.context = 'absent'", "Set `kubernetes.context` to one of: test");
    world.assert_refuses("network.access = 'allowlist'", "cannot enforce an allow-list");

    world.set("");
    world.run("strawpot doctor").exits(0).says_on_stdout("ready, and configured");
    world.namespace.log_in("strangers");
    world.assert_refuses("", "You have no permission to create pods");
    world.run("strawpot doctor").exits(1).says_on_stdout("create pods/exec");
    world.namespace.write_kubeconfig(json!({ "token": "expired" }));
    world.assert_refuses("", "has expired, or is not accepted");
}

#[test]
fn a_login_comes_from_a_plug_in_and_a_session_stays_with_its_cluster() {
    let Some(world) = PodWorld::new("") else { return };
    let read = |name| std::fs::read_to_string(world.home.join(".kube").join(name)).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let status = json!({ "clientCertificateData": read("certificate"), "clientKeyData": read("key") });
    world.write(
        "../credential",
        json!({ "apiVersion": version, "kind": "ExecCredential", "status": status }).to_string(),
    );
    world.install(
        "log-in",
        &format!("cat {}/../credential || {{ echo hidden-token; exit 3; }}", world.project.display()),
    );
    world.namespace.write_kubeconfig(
        json!({ "exec": { "apiVersion": version, "command": "log-in", "interactiveMode": "Never" } }),
    );

    world.sh("mv ~/.kube/config ~/team; KUBECONFIG=$HOME/absent:$HOME/team strawpot create --name s");
    world.write(world.home.join(".kube/config"), "current-context: other");
    world.exec("echo x > work");

    let refused =
        world.run("mv ../credential ../away; strawpot discard s").says("The login plug-in for the namespace");
    assert!(!refused.status.success() && !refused.stderr.contains("hidden-token"));
    assert_eq!(world.sh("mv ../away ../credential; strawpot merge s > /dev/null; cat work"), "x");
}

#[test]
fn a_closed_network_is_only_promised_where_it_is_seen_to_hold() {
    let Some(world) = PodWorld::new("") else { return };
    world.assert_refuses("network.access = 'none'", "under a policy that forbids it, the pod still reaches");

    // The test does what a network plug-in would.
    let drop_all = r#"for net in $(ls /run/netns); do
        if ip -n $net -o address 2> /dev/null | grep -qF " $1/"; then ip netns exec $net iptables -A OUTPUT ! -o lo -j DROP; fi; done"#;
    let ask = |kind, field| {
        world.namespace.kubectl(&["get", kind, "-o", &format!("jsonpath={{.items[*].{field}}}")])
    };
    let enforce = || {
        poll("the policy and the pod", || {
            !ask("netpol", "metadata.uid").is_empty() && !ask("pods", "status.podIP").is_empty()
        });
        world.on_node(&world.namespace.objects()[0], drop_all);
        ask("netpol", "metadata.uid")
    };
    let created = world.spawn_with("strawpot create --name s", &[]);
    let policy = enforce();
    created.finish().exits(0);

    // A later pod may hold the agent's files from its start, and so is never without the policy.
    world.namespace.kubectl(&["delete", "pod", &world.pod(), "--force"]);
    let resumed = world.spawn_with("strawpot resume s -- touch work", &[]);
    assert_eq!(enforce(), policy);
    resumed.finish().exits(0).says("Landed");
    world.assert_nothing_left();

    let open = json!({ "podSelector": {}, "policyTypes": ["Egress"], "egress": [{}] });
    world.namespace.apply(json!({ "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": { "name": "open" }, "spec": open }));
    world.start("", "true").exits(1).says(r#"the network policy "open" lets traffic out"#);
}

#[test]
fn gc_frees_ours_and_only_ours() {
    let Some(world) = PodWorld::new("") else { return };
    let teammate = "mkdir ~/teammate; cp ~/.strawpot/config.toml ~/teammate; STRAWPOT_HOME=~/teammate strawpot create --name theirs
        rm -r ~/teammate";
    world.sh(&format!("{teammate}; for name in s unrecorded; do strawpot create --name $name; done"));
    let used = world.sh("ls ~/.strawpot/projects/*/store/kubernetes/environments");
    world.set(&world.add_volume());
    world.sh("strawpot create --name orphan; rm -r ~/.strawpot/sessions/*/orphan ~/.strawpot/sessions/*/unrecorded");
    world
        .spawn_with(
            r#"cd ~/.strawpot/projects/*/store/kubernetes/environments; ls | grep -vxF "$1" | xargs rm -r"#,
            &[&used],
        )
        .finish()
        .exits(0);

    let gc =
        |flag| column(&world.run(&format!("strawpot gc --json {flag}")).exits(0).json()["freed"], "what");
    assert_eq!((gc("--dry-run").as_str(), world.namespace.objects().len()), ("pod volume", 5));
    assert_eq!(gc(""), "pod volume");
    poll("the claim to go", || world.namespace.objects().len() == 3);
    assert!(world.sh("strawpot gc 2>&1").contains("has lost its record, and may hold work"));
    assert_eq!(world.exec("head -n 1 f"), "1");
}
