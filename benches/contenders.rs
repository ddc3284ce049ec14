//! One session, as each tool does it: an environment, an edit of 20 files, a merge, and cleaning up.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::inputs::Project;
use crate::measure::{self, STARTED, Sample, timed};

fn session(project: &Project, command: impl FnOnce(&str) -> Command) -> Sample {
    let sample = timed(command(&format!("echo {STARTED}; {}", project.move_on())));
    project.assert_landed();
    sample
}

pub(crate) struct Plain<'a>(pub(crate) &'a Project);

impl Plain<'_> {
    pub(crate) fn session(&self) -> Sample {
        session(self.0, |agent| {
            self.0.shell(&format!(
                "git worktree add -q -b plain ~/plain; (cd ~/plain; {agent}; git commit -qam work)
                git merge -q plain; git worktree remove ~/plain; git branch -qd plain"
            ))
        })
    }

    /// These never wait for each other, so they show how the machine itself bears a crowd.
    pub(crate) fn clones(&self, count: usize) -> Sample {
        self.0.run("sync");
        timed(self.0.shell(&format!(
            "seq {count} | xargs -P0 -I% git clone -q --shared . ~/clones/%
            seq {count} | xargs -P0 -I% rm -rf ~/clones/%"
        )))
    }
}

pub(crate) struct Worktrunk<'a>(&'a Project);

impl<'a> Worktrunk<'a> {
    pub(crate) fn find(project: &'a Project) -> Option<Self> {
        project.shell("wt --version").output().ok()?.status.success().then_some(Self(project))
    }

    pub(crate) fn session(&self) -> Sample {
        session(self.0, |agent| {
            self.0.shell(&format!(r#"wt switch --create trunk --yes; cd "$PWD.trunk"; {agent}; git commit -qam work; wt merge --yes"#))
        })
    }
}

pub(crate) struct Strawpot<'a> {
    project: &'a Project,
    home: PathBuf,
    flags: String,
}

impl<'a> Strawpot<'a> {
    pub(crate) fn new(project: &'a Project, home: &str, flags: &str, config: &str) -> Self {
        let home = project.scratch.join(home);
        fs::create_dir(&home)
            .and_then(|()| fs::write(home.join("config.toml"), config))
            .expect("the scratch folder is ours");
        Self { project, home, flags: flags.to_owned() }
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = self.project.shell(script);
        command.env("STRAWPOT_HOME", &self.home);
        command
    }

    pub(crate) fn start(&self, agent: &str) -> String {
        format!("strawpot start --merge-strategy merge {} -- sh -ec '{agent}'", self.flags)
    }

    pub(crate) fn works(&self) -> bool {
        self.shell(&self.start("true")).output().is_ok_and(|output| output.status.success())
    }

    pub(crate) fn session(&self) -> Sample {
        session(self.project, |agent| self.shell(&format!("exec {}", self.start(agent))))
    }

    /// How long `script` alone takes in a new session.
    pub(crate) fn inside(&self, script: &str) -> Sample {
        timed(self.shell(&self.start(&format!("echo {STARTED}; {script} > /dev/null; echo {STARTED}"))))
    }

    pub(crate) fn peak_memory(&self) -> f64 {
        measure::peak_memory(self.shell(&format!("exec {}", self.start(&self.project.move_on()))))
    }

    /// Each edits files of its own, so that all can land.
    pub(crate) fn at_once(&self, count: usize) -> Sample {
        let starts: String = (0..count)
            .map(|_| format!("{} & all=\"$all $!\"\n", self.start(&self.project.edit_of(2))))
            .collect();
        self.project.run("sync");
        fs::write(self.project.scratch.join("starts"), starts).expect("the scratch folder is ours");
        timed(self.shell(". ~/starts; for each in $all; do wait $each; done"))
    }

    /// The share of a core that `count` detached sessions use, while they wait behind one that sleeps.
    pub(crate) fn load_of_waiting(&self, count: usize) -> f64 {
        let run = |script: &str| {
            assert!(self.shell(script).output().is_ok_and(|ran| ran.status.success()), "{script}")
        };
        run("strawpot start --detach --name first -- sleep 600");
        run(&format!("strawpot start --detach --attempts {count} -- true"));
        let load = measure::load_of_children(Duration::from_secs(20));
        timed(self.shell("strawpot stop first"));
        load
    }

    /// Each has a commit and an uncommitted edit. Every fifth also edits one file that those all share.
    pub(crate) fn open_sessions(&self, count: usize) {
        for number in 0..count {
            let (committed, uncommitted) = (self.project.edit_of(10), self.project.edit_of(10));
            let shared =
                if number % 5 == 0 { format!("echo {number} >> trigger/Makefile") } else { String::new() };
            timed(self.shell(&format!(
                r#"cd "$(strawpot create)"; {committed}; git commit -qam work; {uncommitted}; {shared}"#
            )));
        }
        self.project.move_on();
    }

    /// All change one line of one file, and each begins at another commit.
    pub(crate) fn open_overlapping_sessions(&self, count: usize) {
        for number in 0..count {
            self.project.run(&format!("echo {number} > moved; git add moved; git commit -qm user"));
            let own = self.project.edit_of(2);
            timed(
                self.shell(&format!(r#"cd "$(strawpot create)"; {own}; echo {number} >> trigger/Makefile"#)),
            );
        }
    }

    /// Copies of one landed session's record, each with its own name and refs.
    pub(crate) fn fill_with_records(&self, count: usize) {
        self.session();
        let only_child = |folder: PathBuf| {
            fs::read_dir(folder).ok().and_then(|mut all| all.next()?.ok()).expect("a session ran").path()
        };
        let original = only_child(only_child(self.home.join("sessions")));
        let text = fs::read_to_string(original.join("session.json")).expect("it has a record");
        let record: serde_json::Value = serde_json::from_str(&text).expect("the record is JSON");
        let [id, uid, work] = ["id", "uid", "work"].map(|field| record[field].as_str().expect("it is text"));
        let mut refs = String::new();
        for number in 0..count {
            let (name, folder) = (format!("{number:012x}"), original.with_file_name(format!("old-{number}")));
            let copy = text.replace(id, &format!("old-{number}")).replace(uid, &name);
            fs::create_dir(&folder)
                .and_then(|()| fs::write(folder.join("session.json"), copy))
                .expect("the home is ours");
            refs.extend(
                ["base", "work", "landing-1"]
                    .map(|kind| format!("create refs/strawpot/sessions/{name}/{kind} {work}\n")),
            );
        }
        fs::write(self.project.scratch.join("refs"), refs).expect("the scratch folder is ours");
        self.project.run("git update-ref --stdin < ~/refs; sync");
    }
}
