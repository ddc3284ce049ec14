use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::watchdog::Watchdog;
use super::{Background, Ran, poll, provided, skip};

/// Well beyond the longest that a test goes without starting a command.
const HANG: Duration = Duration::from_secs(600);

/// Linux's `ST_NOEXEC`.
const NO_EXEC: u64 = 8;

/// Maintenance stays in the foreground, or its lock could outlast the `git commit` that started it.
const GIT_CONFIG: &str = r#"[user]
name = User
email = user@example.com
[init]
defaultBranch = main
[protocol "file"]
allow = always
[maintenance]
autoDetach = false
"#;

/// The oldest git that [`World::with_recent_git`] accepts.
const RECENT_GIT: [u32; 2] = [2, 54];

/// Shell functions for the tests' scripts and their agents.
const TOOLS: &[(&str, &str)] = &[
    // set-line FILE NUMBER TEXT
    ("set-line", r#"sed "$2s/.*/$3/" "$1" > "$1.new" && cat "$1.new" > "$1" && rm "$1.new""#),
    // await NAME: until the test, or another agent, has run `signal NAME`. It gives up once the test is over.
    ("await", r#"until [ -e "$SIGNALS/$1" ]; do [ -d "$SIGNALS" ] || exit 1; sleep 0.02; done"#),
    ("signal", r#"touch "$SIGNALS/$1""#),
    // report JSON...: as an agent tells about itself.
    ("report", r#"printf '%s\n' "$@" >> "$STRAWPOT_REPORT""#),
];

/// With `TEST_REF_FORMAT=reftable`, every repository that is made in a world has that format.
fn ref_format() -> Option<String> {
    std::env::var("TEST_REF_FORMAT").ok()
}

/// A HOME and a project, in a temporary folder. Scripts run in the project, with `strawpot` on PATH.
pub(crate) struct World {
    _folder: tempfile::TempDir,
    pub(crate) root: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    commands: AtomicUsize,
    /// A folder whose git comes before the one that the tests were started with.
    git_folder: OnceLock<PathBuf>,
    /// Only in CI. Elsewhere, someone can look at a hang while it lasts.
    watchdog: Option<Watchdog>,
}

impl World {
    /// The project is an empty folder.
    pub(crate) fn bare() -> Self {
        Self::inside(tempfile::tempdir().unwrap())
    }

    /// As [`Self::new`], but on a RAM disk if there is one. For tests that make hundreds of worlds.
    pub(crate) fn in_memory() -> Self {
        let world = Self::bare_in_memory();
        world.init("");
        world
    }

    pub(crate) fn bare_in_memory() -> Self {
        let memory = Path::new("/dev/shm");
        let runs_programs = |disk: rustix::fs::StatVfs| disk.f_flag.bits() & NO_EXEC == 0;
        let folder =
            rustix::fs::statvfs(memory).is_ok_and(runs_programs).then(|| tempfile::tempdir_in(memory).ok());
        folder.flatten().map_or_else(Self::bare, Self::inside)
    }

    fn inside(folder: tempfile::TempDir) -> Self {
        let root = folder.path().canonicalize().unwrap();
        let (home, project) = (root.join("disk/home"), root.join("disk/project"));
        for folder in [&root.join("bin"), &root.join("logs"), &root.join("signals"), &root.join("tmp")] {
            fs::create_dir(folder).unwrap();
        }
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_strawpot"), root.join("bin/strawpot")).unwrap();
        let world = Self {
            _folder: folder,
            root,
            home,
            project,
            commands: AtomicUsize::new(0),
            git_folder: OnceLock::new(),
            watchdog: std::env::var_os("CI").map(|_| Watchdog::start(HANG)),
        };
        world.make_folders();
        TOOLS.iter().for_each(|(name, script)| world.install(name, script));
        world
    }

    pub(crate) fn make_folders(&self) {
        fs::create_dir_all(&self.home).unwrap();
        fs::create_dir_all(&self.project).unwrap();
        let format = ref_format().map(|format| format!("[init]\ndefaultRefFormat = {format}\n"));
        fs::write(self.home.join(".gitconfig"), GIT_CONFIG.to_owned() + &format.unwrap_or_default()).unwrap();
    }

    /// The project is a repository whose `main` has the ten-line file `f`.
    pub(crate) fn new() -> Self {
        let world = Self::bare();
        world.init("");
        world
    }

    pub(crate) fn init(&self, options: &str) {
        self.sh(&format!(
            "git init -q {options}; seq 10 > f; mkdir -p pkg/a pkg/b; echo a > pkg/a/file; echo b > pkg/b/file
            printf '%s\\n' notes/ node_modules/ .venv/ .env > .gitignore; git add -A; git commit -qm first"
        ));
        if let Some(format) = ref_format().filter(|_| !options.contains("--ref-format")) {
            assert_eq!(self.sh("git rev-parse --show-ref-format"), format, "TEST_REF_FORMAT needs git 2.47");
        }
    }

    /// Gives this world git 2.54 or newer: the one on PATH, or else the one from `.ci/install-tools`.
    /// With neither, the test is reported as skipped. Call it before [`Self::around_git`].
    pub(crate) fn with_recent_git(&self) -> bool {
        if self.git_version() < RECENT_GIT {
            self.git_folder.get_or_init(|| provided("recent-git"));
        }
        let is_recent = self.git_version() >= RECENT_GIT;
        if !is_recent {
            skip(&format!("git {}.{} (run .ci/install-tools)", RECENT_GIT[0], RECENT_GIT[1]));
        }
        is_recent
    }

    pub(crate) fn uses_reftable(&self) -> bool {
        self.project.join(".git/reftable").exists()
    }

    /// The major and minor version of this world's git.
    pub(crate) fn git_version(&self) -> [u32; 2] {
        let version = self.sh("git --version");
        let mut numbers = version.trim_start_matches("git version ").split('.');
        [(); 2].map(|()| numbers.next().unwrap().parse().unwrap())
    }

    /// Puts a shell script on PATH. A child process writes it: a file that one of our threads has
    /// open while another forks cannot be run.
    pub(crate) fn install(&self, name: &str, script: &str) {
        let mut writer = Command::new("sh");
        writer
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#])
            .arg(self.root.join("bin").join(name))
            .arg(script);
        assert!(writer.status().unwrap().success());
    }

    /// Runs `before` and `after` around the first git whose `FOLDER:ARGUMENTS` fit the shell `pattern`,
    /// and signals `intercepted`. An `after` that ends in `false` makes that git fail.
    pub(crate) fn around_git(&self, pattern: &str, before: &str, after: &str) {
        let git = self.sh("command -v git");
        let script = format!(
            r#"case "$PWD:$*" in {pattern}) ;; *) exec {git} "$@";; esac
            mkdir "$SIGNALS/intercepted" 2> /dev/null || exec {git} "$@"
            as_user() {{ (unset $({git} rev-parse --local-env-vars); eval "$1") < /dev/null >&2; }}
            before() {{ {before}; }}; after() {{ {after}; }}
            as_user before; {git} "$@"; code=$?; as_user after && exit $code"#
        );
        self.install("git", &script);
    }

    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let inherited = std::env::var_os("PATH").unwrap();
        let own = [self.root.join("bin")].into_iter().chain(self.git_folder.get().cloned());
        let path = std::env::join_paths(own.chain(std::env::split_paths(&inherited))).unwrap();
        let mut command = Command::new(program);
        command
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path)
            .env("HOME", &self.home);
        command
            .env("SIGNALS", self.root.join("signals"))
            .env("TMPDIR", self.root.join("tmp"))
            .env("LC_ALL", "C");
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", &self.root);
        command
    }

    /// Starts `script`, with `arguments` as `$1` and on.
    pub(crate) fn spawn_with(&self, script: &str, arguments: &[&str]) -> Background {
        let number = self.commands.fetch_add(1, Ordering::Relaxed);
        if let Some(watchdog) = &self.watchdog {
            watchdog.note(&format!("{script} {arguments:?}"));
        }
        let mut command = self.command("sh");
        command.args(["-ec", script, "sh"]).args(arguments);
        Background::spawn(
            command,
            ["out", "err"].map(|stream| self.root.join(format!("logs/{number}.{stream}"))),
        )
    }

    pub(crate) fn run(&self, script: &str) -> Ran {
        self.spawn_with(script, &[]).finish()
    }

    /// Runs a script that must succeed, and returns its stdout without the last newline.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim_end().to_owned()
    }

    /// Starts `strawpot start FLAGS`, with the shell script `agent` as the agent.
    pub(crate) fn spawn(&self, flags: &str, agent: &str) -> Background {
        self.spawn_with(&format!(r#"exec strawpot start {flags} -- sh -ec "$1""#), &[agent])
    }

    pub(crate) fn start(&self, flags: &str, agent: &str) -> Ran {
        self.spawn(flags, agent).finish()
    }

    /// Runs `script` in the session `name`, and returns what it printed.
    #[track_caller]
    pub(crate) fn exec(&self, name: &str, script: &str) -> String {
        let ran = self.spawn_with(r#"strawpot exec "$1" -- sh -ec "$2""#, &[name, script]).finish();
        ran.exits(0).stdout.trim_end().to_owned()
    }

    /// Leaves the session `name` kept, with what `agent` did.
    #[track_caller]
    pub(crate) fn keep(&self, name: &str, agent: &str) {
        self.start(&format!("--name {name} --merge-strategy ask"), agent).exits(0);
    }

    #[track_caller]
    pub(crate) fn show(&self, name: &str) -> Value {
        self.run(&format!("strawpot show {name} --json")).exits(0).json()
    }

    /// As in `kept/conflict` or `landed`.
    #[track_caller]
    pub(crate) fn state(&self, name: &str) -> String {
        let session = self.show(name);
        [&session["state"], &session["reason"]]
            .iter()
            .filter_map(|part| part.as_str())
            .collect::<Vec<_>>()
            .join("/")
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Sets the user's own config.
    pub(crate) fn configure(&self, toml: &str) {
        self.write(self.home.join(".strawpot/config.toml"), toml);
    }

    pub(crate) fn signal(&self, name: &str) {
        fs::write(self.root.join("signals").join(name), "").unwrap();
    }

    pub(crate) fn signalled(&self, name: &str) -> bool {
        self.root.join("signals").join(name).exists()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str) {
        poll(name, || self.signalled(name));
    }

    /// What has been written to the signal `name`; nothing if there is no such signal.
    pub(crate) fn noted(&self, name: &str) -> String {
        fs::read_to_string(self.root.join("signals").join(name)).unwrap_or_default()
    }

    /// Waits until the session's JSON has `value` under `key`.
    #[track_caller]
    pub(crate) fn wait_until(&self, name: &str, key: &str, value: impl Into<Value>) {
        let value = value.into();
        poll(&format!("{key} to be {value}"), || self.show(name)[key] == value);
    }

    /// An agent runs for a moment before its record is written. Until then, it would not outlive strawpot.
    #[track_caller]
    pub(crate) fn wait_for_agent_of(&self, name: &str) {
        poll("the agent to be recorded", || self.show(name)["agents"][0]["running"] == true);
    }

    /// Everything about the user's checkout: HEAD, the index, and each file's kind, mode and bytes.
    pub(crate) fn checkout(&self) -> String {
        let mut state = self.sh("git rev-parse HEAD --symbolic-full-name HEAD; git ls-files --stage -v");
        strawpot_fs::walk(&self.project, |path, metadata| {
            let content = if metadata.is_file() {
                fs::read(path).unwrap()
            } else {
                fs::read_link(path).unwrap_or_default().into_os_string().into_encoded_bytes()
            };
            let mode = std::os::unix::fs::MetadataExt::mode(metadata);
            state += &format!(
                "\n{:?} {mode:o} {}",
                path.strip_prefix(&self.project).unwrap(),
                content.escape_ascii()
            );
            Ok(!path.ends_with(".git"))
        })
        .unwrap();
        state
    }

    /// No branch but `strawpot/latest`, no environment, no lock, and a sound repository.
    #[track_caller]
    pub(crate) fn assert_nothing_left(&self) {
        let left = self.sh(
            r#"git for-each-ref --format='%(refname)' refs/heads/strawpot | grep -v /latest || true
            git worktree list --porcelain | grep '^worktree.*strawpot' || true
            common=$(git rev-parse --git-common-dir); find "$common" -name '*.lock' -o -path "$common/strawpot*" ! -name strawpot
            ls -d ~/.strawpot/worktrees/*/* ~/.strawpot/projects/*/locks/* ~/.strawpot/ports/* 2> /dev/null || true
            git fsck --no-dangling --no-progress 2>&1"#,
        );
        assert_eq!(left, "");
    }
}

/// A tmpfs that is unmounted when dropped.
pub(crate) struct Tmpfs(PathBuf);

impl Tmpfs {
    /// `None`, and the test is reported as skipped, where mounting is not allowed.
    pub(crate) fn mount(folder: &Path) -> Option<Self> {
        let mounted =
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m", "tmpfs"]).arg(folder).output();
        if !mounted.is_ok_and(|output| output.status.success()) {
            skip("the right to mount a tmpfs");
            return None;
        }
        Some(Self(folder.to_owned()))
    }

    pub(crate) fn leave_free(&self, pages: u64) {
        let stats = rustix::fs::statvfs(&self.0).unwrap();
        let size = (stats.f_blocks - stats.f_bfree + pages) * stats.f_frsize;
        assert!(
            Command::new("mount")
                .args(["-o", &format!("remount,size={size}")])
                .arg(&self.0)
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}
