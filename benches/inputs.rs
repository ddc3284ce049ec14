//! The repositories and the image that are measured on.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const SOURCE: &str = "/usr/src/linux-source-6.1.tar.xz";
/// A real tree of 686 files. Agents edit it in the whole of Linux too.
const SMALL_TREE: &str = "drivers/iio";
const FILES_EDITED: usize = 20;
const COMMIT_ALL: &str =
    "git init -q -b main; git add -Af; git commit -qm import; git repack -adq --window=0; git tag import";

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    /// For homes and worktrees. It is emptied before and after.
    pub(crate) scratch: PathBuf,
    files: Vec<String>,
    edits: Cell<usize>,
}

impl Project {
    fn at(folder: &Path, name: &str) -> Self {
        let project = Self {
            root: folder.join(name),
            scratch: folder.join(format!("{name}.scratch")),
            files: Vec::new(),
            edits: Cell::new(0),
        };
        let _ = fs::remove_dir_all(&project.scratch);
        for folder in [&project.root, &project.scratch] {
            fs::create_dir_all(folder).expect("the benchmark's folder can be made");
        }
        let config =
            "[user]\nname = User\nemail = user@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        fs::write(project.scratch.join(".gitconfig"), config).expect("the folder was just made");
        project
    }

    fn ready(mut self, within: &str) -> Self {
        // A second on, so that git need not doubt the times in the index.
        self.run(
            "rm -rf .git/worktrees .git/strawpot; git reset -q --hard import; sleep 1; git status; sync",
        );
        self.run("git for-each-ref --format='delete %(refname)' | grep -v -e heads/main -e tags/import | git update-ref --stdin");
        self.files = self.run(&format!("git ls-files {within}")).lines().map(str::to_owned).collect();
        self
    }

    /// Made once, and reset for each run.
    pub(crate) fn linux(folder: &Path) -> Self {
        let project = Self::at(folder, "linux");
        if !project.root.join(".git/refs/tags/import").exists() {
            assert!(Path::new(SOURCE).exists(), "install Debian's linux-source-6.1");
            // Debian's .gitignore ends in a rule that hides the whole top level.
            project.run(&format!(
                r"tar -xf {SOURCE} --strip-components=1; sed -i '/^\/\*$/d' .gitignore; {COMMIT_ALL}"
            ));
        }
        project.ready(SMALL_TREE)
    }

    pub(crate) fn small(folder: &Path, name: &str) -> Self {
        let _ = fs::remove_dir_all(folder.join(name));
        let project = Self::at(folder, name);
        if !folder.join("tree").exists() {
            assert!(Path::new(SOURCE).exists(), "install Debian's linux-source-6.1");
            project.run(&format!(
                "tar -xf {SOURCE} --strip-components=2 linux-source-6.1/{SMALL_TREE}; mv * ../tree"
            ));
        }
        project.run(&format!("cp -R ../tree/. .; {COMMIT_ALL}"));
        project.ready(".")
    }

    /// This project's own sources, as a real Rust workspace.
    pub(crate) fn own_sources(folder: &Path) -> Self {
        let _ = fs::remove_dir_all(folder.join("crate"));
        let project = Self::at(folder, "crate");
        let top = env!("CARGO_MANIFEST_DIR");
        project.run(&format!("git -C '{top}' archive HEAD | tar -x; {COMMIT_ALL}"));
        project.ready(".")
    }

    /// A script in the project, with a HOME of its own and the strawpot that was just built.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_strawpot")).parent().expect("a program is in a folder");
        let path = format!("{}:{}", built.display(), std::env::var("PATH").unwrap_or_default());
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.root).stdin(Stdio::null());
        command.env_clear().env("HOME", &self.scratch).env("PATH", path);
        // So that cargo finds its toolchain and its crates.
        for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            let in_home = || std::env::home_dir().unwrap_or_default().join(usual).into();
            command.env(name, std::env::var_os(name).unwrap_or_else(in_home));
        }
        command
    }

    pub(crate) fn run(&self, script: &str) -> String {
        output_of(self.shell(script), script)
    }

    /// A script that adds a line to the next `count` files.
    pub(crate) fn edit_of(&self, count: usize) -> String {
        let first = self.edits.replace(self.edits.get() + count);
        let files: Vec<_> = self
            .files
            .iter()
            .cycle()
            .skip(first % self.files.len())
            .take(count)
            .map(String::as_str)
            .collect();
        format!("for file in {}; do echo edit {first} >> $file; done", files.join(" "))
    }

    /// Moves the target by one edit, and returns the next for an agent.
    pub(crate) fn move_on(&self) -> String {
        self.run(&format!("{}; git commit -qam user; sync", self.edit_of(FILES_EDITED)));
        self.edit_of(FILES_EDITED)
    }

    /// Fails unless the last session's edit has arrived, committed.
    pub(crate) fn assert_landed(&self) {
        let changed = self.run("git diff --name-only HEAD^ HEAD; git log -1 --format=%s");
        assert!(changed.lines().count() == FILES_EDITED + 1 && !changed.ends_with("user\n"), "{changed}");
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

/// An image of this machine's `sh`; `None` without a Docker engine.
pub(crate) fn image(project: &Project) -> Option<String> {
    let script = r#"programs="/bin/sh /bin/true /bin/sleep /bin/cat"
        tar -ch $programs $(ldd $programs | grep -o '/[^ :]*lib[^ ]*' | sort -u) | docker import - strawpot-bench"#;
    project.shell(script).output().ok()?.status.success().then(|| "strawpot-bench".to_owned())
}

/// What `command` prints. It must succeed, or else `script` is named as having failed.
pub(crate) fn output_of(mut command: Command, script: &str) -> String {
    let output = command.output().expect("sh runs");
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
