//! Where the image comes from: the engine, a registry, a Dockerfile or a devcontainer.json.

use nix::sys::signal::Signal;

use super::fixture::{DockerWorld, Named, docker, port_after};
use crate::support::{Background, has, poll};

/// Starts a registry on loopback, and returns its address with a slash.
fn registry(world: &DockerWorld, auth: &str) -> (Background, String) {
    let storage = world.home.join("registry");
    let config = format!(
        "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {storage:?}}}}}\nhttp: {{addr: '127.0.0.1:0'}}\n{auth}"
    );
    world.write(world.home.join("registry.yml"), config);
    let server = world.spawn_with("cd; exec docker-registry serve registry.yml > registry.log 2>&1", &[]);
    (
        server,
        format!("127.0.0.1:{}/", port_after("listening on 127.0.0.1:", &world.home.join("registry.log"))),
    )
}

/// Leaves `image` in the registry only.
fn publish(world: &DockerWorld, image: &str) {
    world.sh(&format!(
        "printf 'FROM {}\\nENV ORIGIN={image}' | docker build -q -t {image} -; docker push -q {image}; docker rmi {image}",
        world.image
    ));
}

#[test]
fn a_missing_image_is_pulled_once() {
    let Some(world) = DockerWorld::new("").filter(|_| has("docker-registry")) else { return };
    let (_server, address) = registry(&world, "");
    let image = Named::at("image", &address);
    world.set(&format!("image = '{}'", image.name));
    world.start("", "true").exits(1).says(&format!("has no image {}:latest, and cannot pull it", image.name));
    world.assert_nothing_left();

    publish(&world, &image.name);
    let pulled = world.start("", "echo $ORIGIN").exits(0).says(&format!("Pulling {}", image.name));
    assert_eq!(pulled.stdout.trim(), image.name);
    assert!(!world.start("", "true").exits(0).stderr.contains("Pulling"));
}

#[test]
fn a_private_image_is_pulled_with_the_users_login() {
    let Some(world) = DockerWorld::new("").filter(|_| has("docker-registry")) else { return };
    // The password is `test`.
    world.write(
        world.home.join("users"),
        "user:$2b$04$cUoZHR1J5J/ocDAK..aiIe0B9QmkOqeePwVH7NJVZo88ccfGKorEG\n",
    );
    let (_server, address) = registry(&world, "auth: {htpasswd: {realm: test, path: users}}");
    let image = Named::at("image", &address);
    world.sh(&format!("echo test | docker login --username user --password-stdin {address}"));
    publish(&world, &image.name);
    world.set(&format!("image = '{}'", image.name));
    world.run("DOCKER_CONFIG=~/logged-out strawpot start -- true").exits(1).says("docker login");
    assert_eq!(world.start("", "echo $ORIGIN").exits(0).stdout.trim(), image.name);
}

#[test]
fn a_dockerfile_is_built_again_only_when_its_inputs_change() {
    let Some(world) = DockerWorld::new("image = ''\ndockerfile = 'pkg/Dockerfile'") else { return };
    world.write("pkg/Dockerfile", format!("FROM {}\nCOPY pkg/a /baked\n", world.image));
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (change, builds, baked) in [
        (":", true, "a\n"),
        ("touch pkg/a/file; echo x >> f", false, "a\n"),
        ("echo new > pkg/a/file", true, "new\n"),
    ] {
        // The engine tells an image's age in seconds.
        let before = now();
        poll("the next second", || now() > before);
        world.sh(change);
        let ran = world.start("", "cat /baked/file").exits(0);
        assert_eq!((ran.stderr.contains("Building pkg/Dockerfile"), ran.stdout.as_str()), (builds, baked));
    }
    assert_eq!(world.litter.images().len(), 2);
    world.sh("strawpot gc");
    assert_eq!(world.litter.images().len(), 1);
    assert!(!world.start("", "true").exits(0).stderr.contains("Building"));

    world
        .write("pkg/Dockerfile", format!("FROM {}\nRUN echo the-$((6 * 7))nd-reason; exit 3\n", world.image));
    world.start("", "true").exits(1).says("cannot be built from pkg/Dockerfile").says("the-42nd-reason");
    world.assert_nothing_left();
}

#[test]
fn a_signal_ends_a_build() {
    let Some(world) = DockerWorld::new("image = ''\ndockerfile = 'Dockerfile'") else { return };
    world.write("Dockerfile", format!("FROM {}\nRUN sleep 600\n", world.image));
    let session = world.spawn("", "true");
    session.wait_until_it_says("Building");
    session.signal(Signal::SIGINT);
    session.finish().exits(130);
    world.assert_nothing_left();
}

#[test]
fn a_devcontainer_gives_its_image_or_build_and_the_rest_is_named() {
    let Some(world) = DockerWorld::new("image = ''") else { return };
    let file = ".devcontainer/devcontainer.json";
    let image = world.image;
    world.write(file, format!("\u{feff}// Ours\r\n{{ \"name\": \"x\", /* pinned */ \"image\": \"{image}\", \"runArgs\": [\"--privileged\"], \"features\": {{}}, }}"));
    let ran = world.start("", "grep -c 'CapEff.*0000000000000000' /proc/self/status").exits(0);
    assert_eq!(ran.says("features").says("runArgs").stdout, "1\n");

    world.write(
        ".devcontainer/Dockerfile",
        format!(
            "FROM {image} AS dev\nARG WORD\nENV WORD=$WORD\nCOPY f /baked\nFROM dev\nENV WORD=wrong-stage\n"
        ),
    );
    let build = r#""dockerfile": "Dockerfile", "target": "dev", "args": { "WORD": "${localEnv:TOKEN:default}" }, "options": []"#;
    world.write(file, format!(r#"{{ "build": {{ {build}, "context": ".." }} }}"#));
    let ran = world.run("TOKEN=secret strawpot start -- sh -c 'echo $WORD; head -n 1 /baked'");
    assert_eq!(ran.exits(0).says("passed over: build.options.").stdout, "default\n1\n");

    for (content, complaint) in [
        (format!(r#"{{ "build": {{ {build}, "context": "../.." }} }}"#), "is outside the checkout"),
        (r#"{ "dockerComposeFile": "compose.yml" }"#.to_owned(), "Compose files are not read"),
        (r#"{ "image": 7 }"#.to_owned(), "`image` must be text"),
        ("{\n\"image\": }".to_owned(), "devcontainer.json:2: this is not valid JSON"),
    ] {
        world.write(file, content);
        world.start("", "true").exits(2).says(complaint);
    }
}

#[test]
fn an_image_needs_a_shell_and_the_program_but_no_git() {
    let (bare, empty) = (Named::new("image"), Named::new("image"));
    let Some(world) = DockerWorld::new("") else { return };
    world.sh(&format!(
        r#"printf 'FROM {}\nRUN rm /usr/bin/*t /usr/bin/sleep\nENTRYPOINT ["false"]\nVOLUME /data' | docker build -q --network none -t {} -
        tar -c f | docker import - {}"#,
        world.image, bare.name, empty.name
    ));
    for transfer in ["bind", "copy"] {
        world.set(&format!("image = '{}'\ntransfer = '{transfer}'", bare.name));
        world.start("", &format!("echo x > {transfer}")).exits(0);
    }
    assert_eq!(world.sh("cat bind copy"), "x\nx");
    world
        .run("strawpot start -- git status")
        .exits(1)
        .says(&format!("no program named \"git\" in the image {}", bare.name));
    world.set(&format!("image = '{}'", empty.name));
    world.start("", "true").exits(1).says("has no /bin/sh");
    assert_eq!(
        docker(&["ps", "--all", "--quiet", "--filter", &format!("ancestor={}", bare.name)]).unwrap(),
        ""
    );
    world.assert_nothing_left();
}

#[test]
fn a_build_file_that_is_a_pipe_or_huge_is_refused() {
    let Some(world) = DockerWorld::new("image = ''") else { return };
    let refused = |message| crate::bad_input::refused_briefly(&world, "start -- true", message);
    let huge = "k".repeat(3_000_000);
    world.write(".devcontainer.json", format!(r#"{{"image": "{huge}"}}"#));
    refused("a value is longer");
    world.sh("rm .devcontainer.json; mkfifo .devcontainer.json Dockerfile .dockerignore");
    refused(".devcontainer.json: it cannot be read: it is not a regular file");
    world.set("image = ''\ndockerfile = 'Dockerfile'");
    refused("which is no file");
    world.sh(&format!("rm Dockerfile; echo FROM {} > Dockerfile", world.image));
    refused(".dockerignore: it cannot be read: it is not a regular file");
    world.sh("rm .dockerignore");
    world.write("Dockerfile", format!("# Ours\nFROM {huge}"));
    refused("Dockerfile:2: the line is longer");
}

#[test]
fn what_a_base_image_copies_on_build_is_sent_and_watched() {
    let base = Named::new("image");
    let Some(world) = DockerWorld::new("image = ''\ndockerfile = 'Dockerfile'") else { return };
    let triggers = format!("FROM {} AS early\nONBUILD COPY pkg/a /baked\n", world.image);
    world.spawn_with(r#"echo "$1" | docker build -q -t "$2" -"#, &[&triggers, &base.name]).finish().exits(0);
    let name = &base.name;
    for dockerfile in
        [format!("FROM {name}"), format!("ARG BASE=\"{name}\"\nfrom ${{BASE}} as x"), triggers + "FROM early"]
    {
        world.write("Dockerfile", &dockerfile);
        for (change, builds, baked) in [
            ("echo 1 > pkg/a/file", true, "1\n"),
            ("echo x >> f", false, "1\n"),
            ("echo 2 > pkg/a/file", true, "2\n"),
        ] {
            world.sh(change);
            let ran = world.start("", "cat /baked/file").exits(0);
            assert_eq!(
                (ran.stderr.contains("Building"), ran.stdout.as_str()),
                (builds, baked),
                "{dockerfile}"
            );
        }
    }
}

#[test]
fn a_base_image_that_copies_on_build_is_pulled_first() {
    let Some(world) = DockerWorld::new("").filter(|_| has("docker-registry")) else { return };
    let (_server, address) = registry(&world, "");
    let base = Named::at("image", &address);
    let (image, name) = (world.image, &base.name);
    world.sh(&format!(
        "printf 'FROM {image}\\nLABEL name={name}\\nONBUILD COPY pkg/a /baked' | docker build -q -t {name} -
        docker push -q {name}; docker rmi {name}; echo FROM {name} > Dockerfile"
    ));
    world.set("image = ''\ndockerfile = 'Dockerfile'");
    assert_eq!(world.start("", "cat /baked/file").exits(0).stdout, "a\n");
    assert!(!world.start("", "true").exits(0).stderr.contains("Building"));
}
