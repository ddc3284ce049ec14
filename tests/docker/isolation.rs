//! What the agent can and cannot reach, as seen from inside the container.

use std::os::unix::fs::MetadataExt;

use super::fixture::{DockerWorld, Named, SOCKET, docker};
use crate::support::{has, skip};

#[test]
fn host_files_variables_and_the_network_are_absent() {
    let Some(world) = DockerWorld::new(
        "env = ['LISTED', 'FIXED=fixed-secret', 'UNSET']
        [agents.mine]\ncommand = ['sh']\nenv = ['OF_THE_AGENT']",
    ) else {
        return;
    };
    world.sh("echo private > ~/private; git remote add origin https://user:token@example.com/repository");
    let agent = r#"for path in "$@"; do if [ -e "$path" ]; then echo "sees $path"; fi; done
        env | cut -d= -f1 | grep -v -e '^STRAWPOT_' -e '^_$' -e SHLVL -e OLDPWD | sort | xargs
        echo $LISTED $FIXED $OF_THE_AGENT $STRAWPOT_WORKDIR; ls /sys/class/net | grep -e '^lo$' -e eth
        git remote; git config user.name; touch ~/writable"#;
    let start = r#"LISTED=listed-secret OF_THE_AGENT=key UNLISTED=no strawpot -vv start --name s --keep --agent mine -- \
        sh -ec "$1" sh ~/private ~/.gitconfig ~/.strawpot/config.toml "$PWD/f" "$PWD/.git/config" "$2""#;
    let ran = world.spawn_with(start, &[agent, SOCKET]).finish().exits(0);
    assert_eq!(
        ran.stdout,
        "FIXED HOME HOSTNAME LISTED OF_THE_AGENT PATH PWD\nlisted-secret fixed-secret key /workspace\nlo\nUser\n"
    );
    let stored = world.sh("cd ~/.strawpot; find projects sessions -type f ! -name output.log -exec cat {} +");
    let inspected = docker(&["inspect", &world.container()]).unwrap();
    assert!(![stored, inspected, ran.stderr].concat().contains("-secret"));
}

#[test]
fn privileges_are_dropped_and_limits_are_set() {
    let Some(world) = DockerWorld::new("cpus = 0.5\nmemory = '64m'") else { return };
    let agent = r#"grep -e CapEff -e CapBnd -e NoNewPrivs /proc/self/status | xargs; grep -c init /proc/1/comm
        cd /sys/fs/cgroup
        if [ -e pids.max ]; then cat pids.max memory.max cpu.max
        else cat pids/pids.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us; fi | xargs"#;
    assert_eq!(
        world.start("", agent).exits(0).stdout,
        "CapEff: 0000000000000000 CapBnd: 0000000000000000 NoNewPrivs: 1\n1\n4096 67108864 50000 100000\n"
    );
    world.assert_nothing_left();
}

#[test]
fn a_write_to_the_project_by_its_path_never_reaches_it() {
    let Some(world) = DockerWorld::new("[worktree]\nsymlink_directories = ['node_modules']") else { return };
    world.sh("mkdir node_modules; echo lib > node_modules/lib.js");
    let state = || (world.checkout(), world.sh("cat .git/config; ls .git/hooks .git/objects/info"));
    let before = state();
    let agent = r#"cd "$STRAWPOT_PROJECT_DIR"; cat /workspace/node_modules/lib.js
        for file in f new .git/config .git/hooks/pre-commit .git/refs/heads/main .git/reftable/tables.list; do (echo x > $file) || true; done
        for file in .git/objects/info/x node_modules/lib.js node_modules/new; do (echo x > $file) || echo refused; done"#;
    for transfer in ["bind", "copy"] {
        let start = format!(r#"STRAWPOT_DOCKER__TRANSFER={transfer} strawpot start -- sh -ec "$1""#);
        assert_eq!(
            world.spawn_with(&start, &[agent]).finish().exits(0).stdout,
            "lib\nrefused\nrefused\nrefused\n"
        );
        assert_eq!(state(), before);
    }
}

#[test]
fn git_settings_that_the_agent_writes_never_run_on_the_host() {
    let Some(world) = DockerWorld::new("") else { return };
    world.sh("echo staged > staged; git add staged");
    let index = world.sh("cksum < .git/index");
    let agent = r#"echo x > work; git add work; git commit -qm work; echo '* filter=x' > .gitattributes; echo y >> f
        git config core.fsmonitor "touch $STRAWPOT_PROJECT_DIR/ran"; git config filter.x.clean "touch $STRAWPOT_PROJECT_DIR/ran"
        mv .git /tmp/moved; echo "gitdir: $STRAWPOT_PROJECT_DIR/.git" > .git"#;
    world.start("--name s --merge-strategy branch", agent).exits(0);
    assert_eq!(world.sh("git diff --name-only main strawpot/s | xargs"), ".gitattributes f work");
    assert_eq!(world.sh("test ! -e ran; cksum < .git/index"), index);
}

#[test]
fn a_session_outlives_git_gc_and_the_deletion_of_other_branches() {
    let Some(world) = DockerWorld::new("") else { return };
    world.sh(
        "for name in base other; do git switch -qc $name main; echo $name > $name; git add .; git commit -qm $name; done
        git switch -q main; strawpot create --name s --base base --into main
        git branch -qD base other; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    assert_eq!(
        world.exec(
            "git fsck --no-dangling --no-progress 2>&1; git merge -q --no-edit other --; cat base other"
        ),
        "base\nother"
    );
    assert_eq!(world.sh("strawpot merge s > /dev/null; cat base other"), "base\nother");
    world.assert_nothing_left();
}

#[test]
fn a_user_who_is_not_root_owns_what_the_agent_makes() {
    let cache = Named::new("volume");
    let Some(world) = DockerWorld::new(&format!("mounts = ['{}:~/.cache/tool:rw']", cache.name)) else {
        return;
    };
    let (ids, become_them) = match nix::unistd::geteuid() {
        root if root.is_root() && has("setpriv") => {
            // The build folder may be closed to other users.
            world.sh(&format!(
                "cd {}; cp -L bin/strawpot copy; mv copy bin/strawpot; chown -R 4242:4243 .",
                world.root.display()
            ));
            let group = std::fs::metadata(SOCKET).unwrap().gid();
            ("4242 4243".to_owned(), format!("setpriv --reuid 4242 --regid 4243 --groups {group}"))
        }
        root if root.is_root() => return,
        user => (format!("{user} {}", nix::unistd::getegid()), String::new()),
    };
    let as_them =
        |script: &str| world.spawn_with(&format!(r#"{become_them} sh -ec "$1""#), &[script]).finish();
    for (round, transfer) in ["bind", "bind", "copy"].into_iter().enumerate() {
        let ran = as_them(&format!(
            r#"STRAWPOT_DOCKER__TRANSFER={transfer} strawpot start --name s{round} --merge-strategy ask -- sh -ec '
                whoami > /dev/null; echo $(id -u) $(id -g); touch ~/own ~/.cache/own; echo x >> ~/.cache/tool/runs
                mkdir made{round}; wc -l < ~/.cache/tool/runs > made{round}/file; git add .; git commit -qm made'
            find "$(strawpot path s{round})" -printf '%U %G\n' | sort -u
            strawpot merge s{round} > /dev/null; git log -1 --format='%s by %an'; cat made{round}/file"#
        ));
        assert_eq!(ran.exits(0).stdout, format!("{ids}\n{ids}\nmade by User\n{}\n", round + 1));
    }
    assert_eq!(
        as_them("ls -A ~/.strawpot/worktrees/*/; ls ~/.strawpot/projects/*/store/docker/environments")
            .exits(0)
            .stdout,
        ""
    );
    if become_them.is_empty() {
        return skip("root, to try a user who may not use the engine");
    }
    let outsider = world.run("setpriv --reuid 4242 --regid 4243 --clear-groups strawpot start -- true");
    outsider.exits(1).says("You have no permission to use the Docker engine").says("Join the group");
}

#[test]
fn another_user_gets_a_copy_that_is_theirs() {
    let Some(world) = DockerWorld::new("user = 'dev'") else { return };
    let agent = "whoami; id -g; touch ~/own; echo x >> f; git commit -qam by-dev";
    assert_eq!(world.start("", agent).exits(0).stdout, "dev\n1600\n");
    assert_eq!(world.sh("git log -1 --format=%s"), "by-dev");
    world.set("user = 'stranger'");
    world.start("", "true").exits(1).says("has no user named stranger");
    world.assert_nothing_left();
}

#[test]
fn mounts_are_read_only_unless_they_say_otherwise() {
    let modules = Named::new("volume");
    let Some(world) = DockerWorld::new("") else { return };
    world.sh("mkdir ~/data ~/out; echo data > ~/data/file; echo rc > ~/rc");
    for transfer in ["bind", "copy"] {
        world.set(&format!(
            "transfer = '{transfer}'\nmounts = ['~/data:/data', '~/out:/out:rw', '~/rc:~/.config/rc', '{}:/workspace/pkg/deps:rw']",
            modules.name
        ));
        let agent = format!(
            "cat /data/file ~/.config/rc; touch /data/new || echo refused; touch /out/{transfer} pkg/deps/{transfer} pkg/{transfer}; ls pkg/deps | wc -l"
        );
        let cached = if transfer == "bind" { 1 } else { 2 };
        assert_eq!(world.start("", &agent).exits(0).stdout, format!("data\nrc\nrefused\n{cached}\n"));
    }
    assert_eq!(world.sh("echo $(ls ~/out) / $(ls ~/data) / $(ls pkg)"), "bind copy / file / a b bind copy");
}

#[test]
fn folders_outside_the_cone_are_empty_and_read_only() {
    let Some(world) = DockerWorld::new("") else { return };
    for transfer in ["bind", "copy"] {
        world.set(&format!("transfer = '{transfer}'"));
        let agent = "ls pkg/b; touch pkg/b/new || echo refused; git status --short 2>&1; echo in >> pkg/a/file; git commit -qam in";
        assert_eq!(world.start("--sparse pkg/a", agent).exits(0).stdout, "refused\n");
    }
    assert_eq!(world.sh("cat pkg/a/file pkg/b/file | xargs"), "a in in b");
}

#[test]
fn ports_are_published_on_loopback_on_a_named_network() {
    let network = Named::new("network");
    let Some(world) = DockerWorld::new(&format!("network = '{}'\nports = [3000, '53/udp']", network.name))
    else {
        return;
    };
    world.run("strawpot create").exits(1).says(&format!("network {} not found", network.name));
    world.assert_nothing_left();
    docker(&["network", "create", &network.name]).unwrap();
    world.sh("strawpot create --name s");
    let container = world.container();
    let outside = |port| docker(&["port", &container, port]).unwrap();
    let ports = format!("{} -> 3000/tcp, {} -> 53/udp", outside("3000/tcp"), outside("53/udp"));
    assert_eq!(ports.matches("127.0.0.1:").count(), 2);
    assert!(world.sh("strawpot show s").contains(&ports));
    let networks = "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}";
    assert_eq!(docker(&["inspect", "--format", networks, &container]).unwrap(), network.name);
}

#[test]
fn input_and_arguments_arrive_byte_for_byte() {
    let Some(world) = DockerWorld::new("") else { return };
    world.sh("strawpot create --name s; head -c 3000000 /dev/urandom > ../noise");
    world.sh("strawpot exec s -- cat < ../noise | cmp - ../noise");
    let shown = world.sh(r#"cd pkg/a; strawpot exec s -- sh -c 'pwd; printf %s "$@" | od -An -tx1' sh "$(printf '\377\\c $x\n ')" ''"#);
    assert_eq!(shown, "/workspace/pkg/a\n ff 5c 63 20 24 78 0a 20");
    world.run("strawpot exec s -- sh -c 'exit 200'").exits(200);
    // One agent's time limit, or its `pkill sh`, leaves the container to the others.
    world.exec("sleep 600 > /dev/null 2>&1 & echo $! > /tmp/server; kill 1");
    world.run("strawpot exec s --timeout 200ms -- sleep 600").exits(4);
    world.exec("kill -0 $(cat /tmp/server)");
}

#[test]
fn settings_that_cannot_work_are_refused_before_anything_is_made() {
    let Some(world) = DockerWorld::new("") else { return };
    for (table, complaint) in [
        ("memory = 'lots'", "config.toml:6: `docker.memory` must be a size"),
        ("network = 'bridge'\nports = ['0.0.0.0:80:80']", "always on loopback"),
        ("ports = [80]", "`ports` cannot be published"),
        ("mounts = ['/data']", "takes \"SOURCE:TARGET\""),
        ("mounts = ['cache:/workspace']", "would hide the session's own files"),
        ("mounts = ['~/missing:/data']", "No such file"),
        ("mounts = ['./:/project:rw']", "could write to the project's git directory"),
        ("user = 1234567\ntransfer = 'bind'", "`user` is not the owner"),
        ("dockerfile = 'Dockerfile'", "are both set"),
    ] {
        world.set(table);
        world.start("", "true").exits(2).says(complaint);
    }
    world.set("");
    for setting in
        ["mounts = ['~:/host']", "env = ['TOKEN']", "network = 'host'", "image = 'theirs'", "user = 'root'"]
    {
        world.write(".strawpot/config.toml", format!("[docker]\n{setting}"));
        world.start("", "true").exits(2).says("strawpot trust");
    }
    world.assert_nothing_left();
}

#[test]
fn the_agents_commits_pass_the_projects_filters_and_the_users_ignore_rules() {
    let Some(world) = DockerWorld::new("") else { return };
    world.write(world.home.join(".config/git/ignore"), "*.private");
    world.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        echo '*.rot filter=rot' > .gitattributes; echo secret > old.rot; git add .; git commit -qm secret");
    let agent = "echo secret >> old.rot; for f in new.rot gone.rot k.private; do echo secret > $f; done
        git add -A; git commit -qm one
        git rm -qf gone.rot; touch two; git add -A; git commit -qm two";
    world.start("", agent).exits(0);
    assert_eq!(world.sh("git log -p main | grep -c '^+secret' || true"), "0");
    assert_eq!(
        world.sh("git log -2 --format=%s; cat *.rot; git status --short"),
        "two\none\nsecret\nsecret\nsecret"
    );
}

#[test]
fn a_worktree_in_the_container_or_a_new_history_holds_the_session() {
    let Some(world) = DockerWorld::new("") else { return };
    world.start("--name w", "git worktree add -q --detach /tmp/w; echo x > /tmp/w/x").exits(3).says("/tmp/w");
    let anew = "rm -rf .git; git init -q; touch x; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm all";
    world.start("--name s", anew).exits(3).says("shares no history with main");
    assert_eq!(world.sh("strawpot merge s --merge-strategy squash; git diff --name-only main^ main"), "x");
}

#[test]
fn live_processes_are_named_without_the_containers_own() {
    let Some(world) = DockerWorld::new("") else { return };
    crate::stopping::assert_names_a_stray(&world, &strawpot_strategy_docker::Docker::default());
}

#[test]
fn git_trusts_a_workspace_that_seems_to_be_someone_elses() {
    let env = "env = ['GIT_CONFIG_COUNT=1', 'GIT_CONFIG_KEY_0=my.key', 'GIT_CONFIG_VALUE_0=mine']";
    let Some(world) = DockerWorld::new(env) else { return };
    world.sh("strawpot create --name s");
    world.exec("git init -q nested; git config --global my.global kept");
    // Only root can give files away. For anyone else, git can pretend.
    let pretend = if nix::unistd::geteuid().is_root() {
        world.sh(r#"cd "$(strawpot path s)"; chown 4321 . .git nested nested/.git"#);
        ""
    } else {
        "export GIT_TEST_ASSUME_DIFFERENT_OWNER=1;"
    };
    let look = "git rev-parse --show-toplevel; git -C nested rev-parse --show-toplevel";
    // A git older than 2.38 takes the setting from files only; and a user can point git at other files.
    for without in ["unset GIT_CONFIG_COUNT", "export GIT_CONFIG_GLOBAL=/dev/null"] {
        assert_eq!(world.exec(&format!("{pretend} {without}; {look}")), "/workspace\n/workspace/nested");
    }
    assert_eq!(world.exec("git config my.key; git config my.global"), "mine\nkept");
}
