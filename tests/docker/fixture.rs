//! The test image, and a world whose sessions run in it.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use sha2::{Digest, Sha256};

use crate::support::proxy::Proxy;
use crate::support::{World, poll, skip};

pub(crate) const SOCKET: &str = "/var/run/docker.sock";

/// Makes the image `$1` from this host's own programs, and those named in `$2`. It lacks any that has a `-` there.
const MAKE_IMAGE: &str = r#"
    root=$(mktemp -d); trap 'rm -rf "$root"' EXIT; cd "$root"; chmod 755 .
    mkdir -p usr/bin usr/share/git-core/templates etc tmp; ln -s usr/bin bin; chmod 1777 tmp
    printf '%s\n' root:x:0:0::/root:/bin/sh dev:x:1500:1600::/home/dev:/bin/sh > etc/passwd
    for name in sh cat chmod cp cut echo env git grep head id ln ls mkdir mkfifo mv od rm sed seq setsid sleep sort \
        stty tail touch tr true wc whoami xargs $2; do
        case "$name $2 " in -* | *" -$name "*) continue ;; esac
    program=$(which $name); cp -L "$program" usr/bin/$name
        ldd "$program" 2> /dev/null | grep -o '/[^ ]*' || true
    done | sort -u | while read -r library; do mkdir -p ".${library%/*}"; cp -L "$library" ".$library"; done
    tar -c --owner=0 --group=0 . | docker import - "$1""#;

/// Runs the `docker` command on the default socket. `None` if it fails.
pub(super) fn docker(arguments: &[&str]) -> Option<String> {
    let output =
        Command::new("docker").arg(format!("--host=unix://{SOCKET}")).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// `None` skips the test.
pub(crate) fn test_image() -> Option<&'static str> {
    static IMAGE: OnceLock<Option<String>> = OnceLock::new();
    IMAGE.get_or_init(|| make_once("")).as_deref().or_else(no_engine)
}

/// The same, with curl and socat.
#[cfg(target_os = "linux")]
pub(crate) fn image_with_clients() -> Option<&'static str> {
    static IMAGE: OnceLock<Option<String>> = OnceLock::new();
    let has_clients = crate::support::has("curl") && crate::support::has("socat");
    has_clients.then(|| IMAGE.get_or_init(|| make_once("curl socat")).as_deref().or_else(no_engine))?
}

/// The same without `wc`. For want of that, the `copy` transfer uses archives, as it does where there is no git.
pub(crate) fn image_for_archives() -> Option<&'static str> {
    static IMAGE: OnceLock<Option<String>> = OnceLock::new();
    IMAGE.get_or_init(|| make_once("-wc")).as_deref().or_else(no_engine)
}

/// A way to the engine that can be cut, and its address.
pub(super) fn proxy() -> (Proxy, String) {
    let proxy = Proxy::start(SOCKET);
    let address = format!("tcp://127.0.0.1:{}", proxy.port);
    (proxy, address)
}

fn no_engine() -> Option<&'static str> {
    skip("Linux, and a Docker engine at the default socket");
    None
}

/// The image stays in the engine for later runs.
fn make_once(programs: &str) -> Option<String> {
    docker(&["version"]).filter(|_| cfg!(target_os = "linux"))?;
    let digest = Sha256::digest([MAKE_IMAGE, programs].concat());
    let name = format!("strawpot-test:{:02x}", u32::from_be_bytes(*digest.first_chunk()?));
    let is_missing = || docker(&["image", "inspect", &name]).is_none();
    if is_missing() {
        let alone = fs::File::create(format!("{}/docker-image.lock", env!("CARGO_TARGET_TMPDIR"))).unwrap();
        alone.lock().unwrap();
        if is_missing() {
            World::bare().spawn_with(MAKE_IMAGE, &[&name, programs]).finish().exits(0);
        }
    }
    Some(name)
}

/// What the strawpot homes below a folder have on the engine. It is removed when this is dropped.
pub(super) struct Litter(pub(super) PathBuf);

impl Litter {
    fn owners(&self) -> Vec<String> {
        let mut owners = Vec::new();
        let _ = strawpot_fs::walk(&self.0, |path, _| {
            if path.ends_with("store/docker/owner") {
                owners.extend(fs::read_to_string(path).map(|owner| owner.replace('"', "")));
            }
            Ok(!path.ends_with(".git"))
        });
        owners
    }

    /// Each of `filters` is tried in turn, since the engine would want all of them to match.
    fn list(command: &[&str], filters: impl Iterator<Item = String>) -> Vec<String> {
        let listed = filters.filter_map(|filter| docker(&[command, &["--filter", &filter]].concat()));
        listed.flat_map(|names| names.lines().map(str::to_owned).collect::<Vec<_>>()).collect()
    }

    fn labelled(&self, command: &[&str], name: &str) -> Vec<String> {
        let (owners, format) = (self.owners(), format!(r#"{{{{.Label "strawpot.owner"}}}} {{{{.{name}}}}}"#));
        let all = docker(&[command, &["--filter", "label=strawpot.owner", "--format", &format]].concat());
        let all = all.unwrap_or_default();
        let ours = all
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(owner, _)| owners.iter().any(|ours| ours == owner));
        ours.map(|(_, name)| name.to_owned()).collect()
    }

    fn containers(&self) -> Vec<String> {
        self.labelled(&["ps", "--all"], "Names")
    }

    fn volumes(&self) -> Vec<String> {
        self.labelled(&["volume", "ls"], "Name")
    }

    pub(super) fn images(&self) -> Vec<String> {
        let filters = self.owners().into_iter().map(|owner| format!("reference=strawpot-{owner}"));
        Self::list(&["images", "--format", "{{.Repository}}:{{.Tag}}"], filters)
    }

    pub(super) fn left(&self) -> Vec<String> {
        [self.containers(), self.volumes()].concat()
    }
}

impl Drop for Litter {
    fn drop(&mut self) {
        self.containers().iter().for_each(|name| drop(docker(&["rm", "--force", "--volumes", name])));
        self.volumes().iter().for_each(|name| drop(docker(&["volume", "rm", name])));
        self.images().iter().for_each(|name| drop(docker(&["rmi", name])));
    }
}

/// An image, volume or network that a test makes by name. It is removed when this is dropped.
pub(crate) struct Named {
    kind: &'static str,
    pub(crate) name: String,
}

impl Named {
    /// An image like the test image, with these programs of the host too.
    pub(crate) fn image_with(programs: &str) -> Self {
        let image = Self::new("image");
        World::bare().spawn_with(MAKE_IMAGE, &[&image.name, programs]).finish().exits(0);
        image
    }

    pub(crate) fn new(kind: &'static str) -> Self {
        Self::at(kind, "")
    }

    pub(super) fn at(kind: &'static str, prefix: &str) -> Self {
        Self { kind, name: format!("{prefix}strawpot-test-{:016x}", fastrand::u64(..)) }
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        docker(&[self.kind, "rm", &self.name]);
    }
}

/// A [`World`] whose sessions run in the test image, without a network, and merge.
pub(crate) struct DockerWorld {
    pub(super) litter: Litter,
    world: World,
    pub(crate) image: &'static str,
}

impl Deref for DockerWorld {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DockerWorld {
    /// `table` is more of `[docker]`, and may be followed by other tables.
    pub(crate) fn new(table: &str) -> Option<Self> {
        let (image, world) = (test_image()?, World::new());
        let world = Self { litter: Litter(world.root.clone()), world, image };
        world.set(table);
        Some(world)
    }

    /// One for each way in which the `copy` transfer works: by git objects, and by archives.
    pub(super) fn copying() -> impl Iterator<Item = Self> {
        let images = [test_image(), image_for_archives()].into_iter().flatten();
        images.filter_map(|image| Self::new(&format!("transfer = 'copy'\nimage = '{image}'")))
    }

    pub(crate) fn set(&self, table: &str) {
        let defaults = [("image", self.image), ("network", "none")];
        let unset =
            defaults.iter().filter(|(key, _)| !table.lines().any(|line| line.trim().starts_with(key)));
        let defaults: String = unset.map(|(key, value)| format!("{key} = '{value}'\n")).collect();
        self.configure(&format!(
            "isolation = 'docker'\nsession.merge_strategy = 'merge'\n[docker]\n{defaults}{table}"
        ));
    }

    /// Runs `script` in the session `s`, and returns what it printed.
    #[track_caller]
    pub(super) fn exec(&self, script: &str) -> String {
        World::exec(self, "s", script)
    }

    /// One of the facts that `show` has about the container of the session `s`.
    #[track_caller]
    pub(super) fn fact(&self, label: &str) -> String {
        self.show("s")["environment"][label].as_str().unwrap().to_owned()
    }

    pub(super) fn container(&self) -> String {
        self.fact("container").split(' ').next().unwrap().to_owned()
    }

    /// Starts the session `s`, and returns once its agent has written `work` and is waiting for nothing.
    pub(super) fn spawn_sleeper(&self) -> crate::support::Background {
        let session = self
            .spawn("--name s", "trap 'exit 0' TERM; echo half > work; echo waiting >&2; sleep 600 & wait");
        session.wait_until_it_says("waiting");
        self.wait_for_agent_of("s");
        session
    }

    #[track_caller]
    pub(crate) fn assert_nothing_left(&self) {
        self.world.assert_nothing_left();
        assert_eq!(self.litter.left(), [""; 0]);
        assert_eq!(
            self.sh("ls -d ~/.strawpot/projects/*/store/docker/environments/* 2> /dev/null || true"),
            ""
        );
    }
}

/// The port in the line of a server's log that has `before` just in front of it.
pub(crate) fn port_after(before: &str, log: &std::path::Path) -> u16 {
    let mut port = None;
    poll("the server to listen", || {
        let text = fs::read_to_string(log).unwrap_or_default();
        let rest = text.split_once(before).map(|(_, rest)| rest);
        port = rest.and_then(|rest| rest.split_once(|c: char| !c.is_ascii_digit())?.0.parse().ok());
        port.is_some()
    });
    port.unwrap()
}
