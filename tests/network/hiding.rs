//! `hide`, and the user's sockets.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{host_and_container, overlay, worktree};
use crate::overlay::lab::without_root;
use crate::support::{World, has};

#[test]
fn hidden_paths_cannot_be_read_by_any_name() {
    without_root(|| {
        for (venue, sandbox) in [(worktree(), "confine = true"), (overlay(), "network.access = 'none'")] {
            let Some(venue) = venue else { continue };
            venue.sh("mkdir -p ~/.ssh ~/.config/git ~/real; ln -s real ~/linked; ln -s .ssh ~/shortcut; echo seen > ~/open
                for file in ~/.ssh/id ~/.netrc ~/.config/git/credentials ~/real/key .env; do echo secret > $file; done");
            let hide =
                "hide = ['~/.ssh/id', '~/.ssh/', '~/.netrc', '~/.config', '~/linked', '~/absent', '.env']";
            venue.also_configure(&format!("{sandbox}\n{hide}\nworktree.include = ['.env']"));
            let agent = r#"grep -Rsh secret ~/.ssh ~/shortcut/ ~/.netrc ~/.config ~/real .env $STRAWPOT_PROJECT_DIR/.env \
                    /proc/*/root/$HOME/.ssh || :
                if umount ~/.ssh || : > ~/.netrc; then echo undone; fi 2> /dev/null | cat; cat ~/open
                echo x > x; git add x; git commit -qm x"#;
            assert_eq!(venue.start("", agent).exits(0).says("Landed").stdout, "seen\n");
            assert_eq!(venue.sh("cat ~/.ssh/id ~/.netrc"), "secret\nsecret");
        }
    });
}

#[test]
fn no_link_or_copy_shows_what_is_hidden() {
    for venue in host_and_container() {
        venue.sh("mkdir ~/vault linked settings; ln -s ~/vault/env .env; echo seen > settings/open
            printf 'linked\\nsettings\\n.env\\n' >> .git/info/exclude
            for file in ~/vault/env linked/key settings/key; do echo secret > $file; done");
        venue.also_configure(
            "network.access = 'none'\nhide = ['~/vault', 'linked', 'settings/key']
            worktree = { include = ['settings', '.env'], symlink_directories = ['linked'] }",
        );
        let agent = "cat .env settings/* linked/* $STRAWPOT_PROJECT_DIR/linked/key 2> /dev/null || :";
        assert_eq!(venue.start("", agent).exits(0).says("would show what is hidden").stdout, "seen\n");
    }
}

#[test]
fn a_path_in_the_checkout_stays_hidden_when_the_project_moves() {
    let Some(venue) = worktree() else { return };
    venue.also_configure("confine = true\nhide = ['key']");
    venue.sh("echo secret > key; echo seen > open; strawpot create --name s");
    let read = "strawpot exec s -- sh -c 'cd $STRAWPOT_PROJECT_DIR; cat key open 2> /dev/null; :'";
    assert_eq!(venue.sh(&format!("mv $PWD $PWD-moved; cd $PWD-moved; {read}")), "seen");
}

#[test]
fn a_whole_home_can_be_hidden_and_the_work_still_lands() {
    let Some(venue) = worktree() else { return };
    venue.also_configure("network.access = 'none'\nhide = ['~', '.']");
    venue.sh("git config user.name Agent; git config user.email agent@example.com");
    let ran =
        venue.start("", "ls -A ~ $STRAWPOT_PROJECT_DIR | grep -v :; echo x > x; git add x; git commit -qm x");
    assert_eq!(ran.exits(0).says("Landed").stdout, ".strawpot\n\n.git\n");
}

#[test]
fn hiding_that_would_do_nothing_is_refused_or_announced() {
    let world = World::new();
    for path in ["$HOME/.ssh", "~/.ssh/*", "~root/.ssh", ""] {
        world.configure(&format!("hide = ['{path}']"));
        world.start("", "true").exits(2).says("config.toml:1: `hide` takes paths");
    }
    world.configure("hide = '~/.ssh'");
    world.start("", "true").exits(0).says("Nothing is hidden");
}

/// `knock ADDRESS...` names those at which someone listens.
const KNOCK: &str =
    r#"for address; do socat -u /dev/null "$address" 2> /dev/null && echo "${address##*/}"; done; :"#;

#[test]
fn the_users_sockets_are_out_of_reach_only_under_a_closed_network() {
    let Some(venue) = worktree().filter(|_| has("tmux")) else { return };
    venue.install("knock", KNOCK);
    let (home, name) = (&venue.home, format!("{}/bus", venue.root.display()));
    let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    // As ssh does it, so that the kernel's table has another name.
    let _agent = UnixListener::bind(home.join("draft")).unwrap();
    std::fs::rename(home.join("draft"), home.join("agent")).unwrap();
    venue.sh("strawpot start --detach --interactive --name other -- await never");

    let knock = format!(
        "knock UNIX:$HOME/agent ABSTRACT:{name}; cd ~/.strawpot/sessions/*/other && knock UNIX:./terminal"
    );
    assert_eq!(venue.start("--confine", &knock).exits(0).stdout, "agent\nbus\nterminal\n");
    // Covered, so that it holds on a kernel without Landlock too.
    let closed = format!("test ! -S ~/agent; ls -A /run; ({knock}) 2> /dev/null || :");
    assert_eq!(venue.start("--allow-host a.test", &closed).exits(0).stdout, "");
    venue.sh("strawpot stop other");
}

#[test]
fn a_socket_that_appears_later_is_out_of_reach_too() {
    let Some(venue) = worktree() else { return };
    venue.install("knock", KNOCK);
    let tmux = venue.root.join(format!("tmp/tmux-{}", nix::unistd::getuid()));
    let agent =
        format!("signal started; await listening; knock UNIX:{}/default UNIX:$HOME/late", tmux.display());
    let session = venue
        .spawn_with(r#"TMUX_TMPDIR=$TMPDIR strawpot start --allow-host a.test -- sh -c "$1""#, &[&agent]);
    venue.wait_for("started");
    let _late = [tmux.join("default"), venue.home.join("late")].map(|path| UnixListener::bind(path).unwrap());
    venue.signal("listening");
    // An older kernel leaves one that lies anywhere else within reach, as the manual says.
    let version = "import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1))";
    let has_landlock =
        has("python3") && venue.sh(&format!("python3 -c '{version}'")).parse::<i32>().unwrap() >= 9;
    assert_eq!(session.finish().exits(0).stdout, if has_landlock { "" } else { "late\n" });
}
