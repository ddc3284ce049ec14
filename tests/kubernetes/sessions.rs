//! What works under every isolation works in a pod.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::fixture::PodWorld;
use crate::support::proxy::Way;
use crate::support::{column, poll};

#[test]
fn a_pod_has_its_settings_and_no_token_or_secret_of_the_users() {
    let settings =
        "kubernetes.env = ['PASSED', 'SET=hidden-one']\nkubernetes.secrets = ['team']\nkubernetes.history = 2
        kubernetes.cpus = 0.5\nkubernetes.memory = '256m'\nkubernetes.pod_template = 'pod.yaml'";
    let Some(world) = PodWorld::new(settings) else { return };
    world.namespace.kubectl(&["create", "secret", "generic", "team", "--from-literal=SHARED=three"]);
    world.write(
        "pod.yaml",
        "metadata:\n  labels: {team: a}\nspec:\n  nodeSelector: {kubernetes.io/hostname: node2}\n",
    );
    world.sh("git tag old; for n in 2 3; do git commit -qm $n --allow-empty; done; git tag new; strawpot create --name s");

    let script = "echo ${SET#*-} ${PASSED#*-} $SHARED; git log --format=%s; git tag; test ! -e /var/run/secrets; ! grep -s hidde[n]- $(find ~ -type f) /proc/*/cmdline";
    let ran = world.spawn_with(r#"PASSED=hidden-two strawpot exec s -- sh -ec "$1""#, &[script]);
    assert_eq!(ran.finish().exits(0).stdout, "one two three\n3\n2\nnew\n");

    let text = world.namespace.kubectl(&["get", "pod", &world.pod(), "-o", "json"]);
    let pod: Value = serde_json::from_str(&text).unwrap();
    assert!(!text.contains("hidden-") && world.sh("grep -rl hidden- ~/.strawpot/*/ || true").is_empty());
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"],
        json!({ "cpu": "500m", "memory": "256Mi" })
    );
    assert_eq!(
        (&pod["metadata"]["labels"]["team"], &world.show("s")["environment"]["node"]),
        (&json!("a"), &json!("node2"))
    );
}

#[test]
fn only_the_change_comes_home_and_edits_here_go_there() {
    let Some(world) =
        PodWorld::new("session.setup = ['mkdir notes; head -c 2000000 /dev/urandom > notes/built']")
    else {
        return;
    };
    world.sh("head -c 3000000 /dev/urandom > large; git add large; git commit -qm large");
    world.sh("strawpot create --name s");
    world.exec("echo more >> large; git commit -qam more; echo x > work; echo plan > notes/plan");
    assert_eq!(world.sh("strawpot diff s --name-only"), "large\nwork");
    assert!(world.namespace.proxy.take_count(Way::ToClient) < 300_000);
    assert_eq!(world.sh("cd ~/.strawpot/worktrees/*/s; echo * notes/*"), "large notes work notes/plan");

    // The forecast sees what is not committed.
    world.sh("echo mine > work; git add work; git commit -qm mine");
    assert_eq!(world.run("strawpot sessions --json").json()[0]["conflicts_with_target"], json!(["work"]));

    world.sh(r#"cd "$(strawpot path s)"; rm -r work pkg/b; echo edited >> f"#);
    let piped = world.sh("seq 100000 | strawpot exec s -- sh -c 'wc -l; tail -n 1 f; ls pkg'");
    assert_eq!(piped, "100000\nedited\na");
    assert_eq!(world.sh("cd pkg/a; strawpot exec s -- pwd"), "/workspace/pkg/a");
    world.sh("strawpot merge s");
    assert_eq!(world.sh("git diff --name-status main^1 main | xargs"), "M f M large D pkg/b/file");
    world.assert_nothing_left();
}

#[test]
fn any_number_of_changes_comes_home_and_no_other_file_is_taken_for_deleted() {
    let Some(world) = PodWorld::new("") else { return };
    world.start("", "mkdir many; for n in $(seq 600); do echo $n > many/$n; done; rm pkg/a/file").exits(0);
    assert_eq!(world.sh("git diff --name-status main~ main | cut -c1 | sort | uniq -c | xargs"), "600 A 1 D");

    let ran = world.start("--name s", "mkdir notes; head -c 110000000 /dev/zero > notes/huge");
    ran.exits(3).says("notes/huge");
    assert_eq!(world.state("s"), "kept/incomplete_capture");
}

#[test]
fn what_git_ignores_in_the_pod_never_lands_and_all_else_does() {
    let settings = "session.setup = ['mkdir out; echo \\* > out/.gitignore']";
    let Some(world) = PodWorld::new(settings) else { return };
    let agent = "echo x > out/log; mkdir \u{e9}.git; echo x > \u{e9}.git/file
        mkdir -p .venv/lib; echo \\* > .venv/.gitignore; head -c 110000000 /dev/zero > .venv/lib/huge";
    world.start("", agent).exits(0).says("out/log");
    assert_eq!(world.sh("git -c core.quotePath=false diff --name-only main~ main"), "\u{e9}.git/file");

    // The second pod gets that file from here, and its deletion has to come back.
    world
        .start("--name s --merge-strategy discard", "mkdir notes; echo x > notes/old; echo x > work")
        .exits(0);
    world.sh("strawpot resume s --merge-strategy merge -- sh -ec 'rm notes/old; : > .gitignore'");
    assert_eq!(world.sh("git diff --name-only main^1 main | xargs"), ".gitignore work");
}

#[test]
fn submodules_are_there_and_their_changes_are_held() {
    let Some(world) = PodWorld::new("") else { return };
    world.sh("git init -q ../inner; cd ../inner; echo inner > file; git add .; git commit -qm inner
        cd ../project; git submodule -q add ../inner inner; git commit -qm submodule");
    world.start("", "test -z \"$(git status --short)\"; cp inner/file copy").exits(0);
    assert_eq!(world.sh("git diff --name-status main~ main | xargs; cat copy"), "A copy\ninner");

    world.start("--name s", "echo changed > inner/file").exits(3);
    assert_eq!(world.state("s"), "kept/incomplete_capture");
    world.sh("strawpot resume s -- git rm -qf inner");
    assert_eq!(world.sh("git ls-tree --name-only main | xargs"), ".gitignore .gitmodules copy f pkg");
}

#[test]
fn a_conflict_and_a_failed_verify_go_back_to_the_agent() {
    let Some(world) = PodWorld::new(
        "kubernetes.history = 1\nsession.fix_attempts = 2\nsession.verify = ['test -e checked']",
    ) else {
        return;
    };
    // What is merged in forks from below the history that was sent.
    world.sh("git switch -qc side; echo side > side; git add side; git commit -qm side; git switch -q main
        git commit -qm second --allow-empty; git branch old; git merge -q --no-edit side; git branch -qD side
        echo user > f; git commit -qam user");
    let agent = r#"case $STRAWPOT_FIX in
        conflict) git log --all > /dev/null; git fsck 2> /dev/null; grep -v '^[<=>]' f > new; mv new f ;;
        verify_failed) cp side checked ;;
        *) echo agent > f ;; esac"#;
    world.start("--base old --into main", agent).exits(0);
    assert_eq!(world.sh("cat f checked"), "agent\nuser\nside");
    world.assert_nothing_left();
}

#[test]
fn a_conversation_goes_on_in_a_new_pod() {
    let agent = r#"mkdir -p ~/talk; echo "$0" >> ~/talk/$1; cp ~/talk/$1 heard
        echo "{\"conversation\": \"$1\", \"last_message\": \"heard $0\"}" > "$STRAWPOT_REPORT""#;
    let command = |conversation| format!("['sh', '-ec', '''{agent}''', '{{task}}', '{conversation}']");
    let config = format!(
        "agent = 'talker'\nagents.talker.conversation_files = ['talk']\nagents.talker.task_command = {}\nagents.talker.resume_task_command = {}",
        command("first"),
        command("{conversation}")
    );
    let Some(world) = PodWorld::new(&config) else { return };
    world.sh("strawpot start --name s --task one; strawpot send s two; strawpot wait s");
    assert_eq!(
        (world.sh("cat heard"), &world.show("s")["last_message"]),
        ("one\ntwo".into(), &json!("heard two"))
    );
}

#[test]
fn attempts_and_teams_run_side_by_side() {
    let team = "teams.pair.tasks = [{ name = 'a', command = ['touch', 'a'] }, { name = 'b', command = ['cp', 'a', 'b'], after = ['a'] }]";
    let Some(world) = PodWorld::new(team) else { return };
    world.sh("strawpot team pair; strawpot start --name try --attempts 2 -- sh -c 'hostname > where'");
    let attempts = world.run("strawpot sessions --json").json();
    assert_eq!(column(&attempts, "state"), "kept kept");
    world.sh(&format!("strawpot pick {}", attempts[0]["id"].as_str().unwrap()));
    assert!(world.sh("cat a b where").starts_with("strawpot-"));
    world.assert_nothing_left();
}

#[test]
fn its_ports_lead_into_the_pod() {
    let Some(world) = PodWorld::new("") else { return };
    let server = "echo served > ~/index.html; httpd -h ~ -p 127.0.0.1:$((STRAWPOT_PORT + 9)); echo waiting >&2; await end";
    let session = world.spawn_waiting("", server);
    let port = u16::try_from(world.show("s")["port"].as_u64().unwrap()).unwrap() + 9;
    let mut connection = None;
    poll("the port", || connection.insert(TcpStream::connect(("127.0.0.1", port))).is_ok());
    let (mut connection, mut answer) = (connection.unwrap().unwrap(), String::new());
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with("served\n"), "{answer}");
    world.allow("end");
    session.finish().exits(0).says("httpd");
}
