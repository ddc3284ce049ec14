//! What stands between a new user and a first session: a missing key, a devcontainer's features, and `doctor`.

use serde_json::{Value, json};

use super::{assert_all_gone, host_and_container, worktree};
use crate::docker::fixture::DockerWorld;
use crate::support::World;

#[test]
fn a_missing_key_is_named_before_anything_is_made() {
    let Some(world) = DockerWorld::new("") else { return };
    world.install("claude", "echo ran");
    let mount = format!("mounts = ['{}/bin/claude:/usr/bin/claude']", world.root.display());
    world.set(&mount);
    let start = |variables: &str, agent: &str| {
        world.run(&format!("{variables} strawpot start --agent {agent} --task Go"))
    };
    let refused = start("ANTHROPIC_API_KEY=", "claude").exits(1);
    refused.says("set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN").says("claude setup-token");
    start("", "codex").exits(1).says("set CODEX_API_KEY.").says("API keys are made at");
    assert_eq!(world.sh("strawpot sessions --all --json"), "[]");
    world.assert_nothing_left();

    assert_eq!(start("CLAUDE_CODE_OAUTH_TOKEN=t", "claude").exits(0).stdout, "ran\n");
    world.set(&format!("{mount}\nenv = ['CLAUDE_CODE_USE_BEDROCK=1']"));
    assert_eq!(start("", "claude").exits(0).says("has no key").stdout, "ran\n");
    world.set(&format!("{mount}\n[agents.claude]\nkeys = []"));
    assert!(!start("", "claude").exits(0).stderr.contains("has no key"));
}

/// Stands in for the real one. It notes what it was shown, and bakes that into the image.
const DEVCONTAINER: &str = r#"[ "$1 $2 $4 $6" = 'build --workspace-folder --config --image-name' ]
    cd "$3"; find . -type f | sort >> "$SIGNALS/files"; cp "$5" "$SIGNALS/config"
    if grep -q broken "$5"; then echo 'no such feature' >&2; exit 1; fi
    printf 'FROM %s\nCOPY .devcontainer/tool /tool\n' "$(jq -r .image "$5")" > Dockerfile
    docker build --force-rm --tag "$7" ."#;

#[test]
fn a_devcontainers_features_are_added_by_its_program_or_else_named() {
    let Some(world) = DockerWorld::new("image = ''").filter(|_| crate::support::has("jq")) else { return };
    let write = |base: &str, version: &str| {
        let features = json!({ "./tool": {}, "example.test/node:1": { "version": version } });
        let file = format!(r#"{{ {base}, "initializeCommand": "signal obeyed", "features": {features} }}"#);
        world.write(".devcontainer/devcontainer.json", file);
    };
    let named = format!(r#""image": "{}""#, world.image);
    write(&named, "${localEnv:TOKEN:22}");
    world.sh("mkdir .devcontainer/tool; echo one > .devcontainer/tool/install.sh; ln -s ~/.gitconfig .devcontainer/tool/out");
    let start = || world.run("TOKEN=secret strawpot start -- cat /tool/install.sh");
    if world.run("command -v devcontainer").stdout.is_empty() {
        start()
            .exits(4)
            .says("`devcontainer` program that adds them is not installed")
            .says("example.test/node:1");
    }

    world.install("devcontainer", DEVCONTAINER);
    assert_eq!([start().exits(0).stdout, start().exits(0).stdout], ["one\n"; 2]);
    assert_eq!(world.noted("files"), "./.devcontainer/devcontainer.json\n./.devcontainer/tool/install.sh\n");
    let features = json!({ "./tool": {}, "example.test/node:1": { "version": "22" } });
    let shown: Value = serde_json::from_str(&world.noted("config")).unwrap();
    assert_eq!(shown, json!({ "image": world.image, "features": features }));

    world.write(".devcontainer/tool/install.sh", "two\n");
    world.write(".devcontainer/Dockerfile", format!("FROM {}\nENV BUILT=yes\n", world.image));
    write(r#""build": { "dockerfile": "Dockerfile" }"#, "22");
    assert_eq!(world.start("", "echo $BUILT; cat /tool/install.sh").exits(0).stdout, "yes\ntwo\n");
    world.write(".devcontainer/Dockerfile", format!("FROM {}\nCOPY . /copied\n", world.image));
    let without_features =
        || world.start("", "test ! -e /tool").exits(0).says("would see files of your checkout");
    without_features();
    world.write(".devcontainer/devcontainer.json", format!(r#"{{ {named}, "features": {{ "./": {{}} }} }}"#));
    without_features();
    write(&named, "${localEnv:A:$}{localEnv:TOKEN}");
    start().exits(2).says("cannot be filled in");
    write(&named, "broken");
    start().exits(1).says("no such feature");
}

fn network_check(world: &World, code: i32) -> Value {
    let checks =
        world.run("HTTPS_PROXY=127.0.0.1:1 strawpot doctor --json").exits(code).json()["checks"].clone();
    checks.as_array().unwrap().iter().find(|check| check["name"] == "network").unwrap().clone()
}

#[test]
fn doctor_tries_the_policy_and_leaves_nothing_behind() {
    for venue in host_and_container() {
        venue.also_configure("network.access = 'allowlist'");
        network_check(&venue, 0);
        // As one that was killed leaves it.
        venue.sh("cd ~/.strawpot/projects/*/gateways; mkdir -p trial-killed/files");
        let check = network_check(&venue, 0);
        assert!(check["detail"].as_str().unwrap().contains("let a listed server through"), "{check}");
        assert_all_gone(&venue);
        // A container's relay is kept for the next one, until `gc` finds that there is none.
        let relays =
            || venue.sh("find ~/.strawpot -path '*/relay/strawpot' | wc -l").parse::<usize>().unwrap();
        let (kept, freed) = (relays(), venue.run("strawpot gc --json").exits(0).json()["freed"].clone());
        let freed: Vec<_> = freed.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect();
        assert_eq!((freed, relays()), (vec!["relay"; kept], 0));
    }
}

#[test]
fn doctor_notices_a_sandbox_that_does_not_hold_and_gives_the_fix_for_apparmor() {
    let Some(venue) = worktree() else { return };
    let real = venue.sh("command -v bwrap");
    venue.also_configure("network.access = 'allowlist'");
    let leaky = format!(
        r#"for word; do shift; [ "$word" = --unshare-net ] || set -- "$@" "$word"; done; exec {real} "$@""#
    );
    venue.install("bwrap", &leaky);
    let check = network_check(&venue, 1);
    assert!(check["detail"].as_str().unwrap().contains("no net namespace"), "{check}");

    venue.install("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    let check = network_check(&venue, 1);
    assert!(check["fix"].as_str().unwrap().contains("sudo tee /etc/apparmor.d/bwrap"), "{check}");
    venue.also_configure("");
    assert_eq!(network_check(&venue, 0)["status"], "note");
    assert_all_gone(&venue);
}
