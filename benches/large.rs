//! Sessions with very much work.

use std::cell::Cell;
use std::path::Path;

use crate::contenders::Strawpot;
use crate::inputs::Project;
use crate::measure::{alternate, rounds, timed};
use crate::report::Report;

const COMMITS: usize = 5000;

/// Each commit changes one of fifty files, and the target has changed one of those too.
pub(crate) fn rebase(folder: &Path, report: &mut Report) {
    let project = Project::small(folder, "rebase");
    project.run("mkdir many; for n in $(seq 0 49); do seq 20 > many/$n; done; git add many; git commit -qm many; git branch start");
    let lines = |last: usize| (1..20).chain([last]).map(|line| format!("{line}\n")).collect::<String>();
    let commit = |number: usize| {
        let (from, text) = (if number == 0 { "from refs/heads/start\n" } else { "" }, lines(100 + number));
        let head = format!(
            "commit refs/heads/long\ncommitter Agent <agent@example.com> {number} +0000\ndata 5\nwork\n{from}"
        );
        format!("{head}M 100644 inline many/{}\ndata {}\n{text}\n", number % 50, text.len())
    };
    std::fs::write(project.scratch.join("commits"), String::from_iter((0..COMMITS).map(commit)))
        .expect("the scratch folder is ours");
    project.run("git fast-import --quiet < ~/commits");

    // Another target each time, so that neither finds the other's objects.
    let moves = Cell::new(0);
    let move_target = || {
        let number = moves.replace(moves.get() + 1);
        project.run(&format!("sed -i '1s/$/ moved {number}/' many/0; git commit -qam user; sync"));
    };
    let all_arrived =
        format!("test $(git rev-list --count start..HEAD) = {}; git reset -q --hard start", COMMITS + 1);
    let strawpot = Strawpot::new(&project, "home", "", "");
    let ours = || {
        let agent = format!("git merge -q --ff-only long; git commit -q --amend -m {}", moves.get());
        timed(strawpot.shell(&format!("strawpot start --name s -- sh -ec '{agent}'")));
        move_target();
        let sample = timed(strawpot.shell("strawpot merge s --merge-strategy rebase"));
        project.run(&all_arrived);
        sample
    };
    let gits = || {
        project.run("git worktree add -q --detach ~/plain long");
        move_target();
        let sample = timed(
            project.shell("git -C ~/plain rebase -q main; git merge -q $(git -C ~/plain rev-parse HEAD)"),
        );
        project.run(&format!("git worktree remove ~/plain; {all_arrived}"));
        sample
    };
    let samples = alternate(rounds(3), &[&ours, &gits]);
    report.whole(
        "Landing 5,000 commits by `rebase`, against `git rebase`",
        &samples[0],
        &samples[1],
        Some(1.0),
    );
}

/// The files are new each time, in 500 folders.
pub(crate) fn capture(folder: &Path, report: &mut Report) {
    let batch = Cell::new(0);
    let write_files = |top: &Path| {
        let batch = batch.replace(batch.get() + 1);
        for number in 0..50_000 {
            let folder = top.join(format!("new/{}", number / 100));
            let text = format!("file {number} of batch {batch}\n").repeat(20);
            std::fs::create_dir_all(&folder)
                .and_then(|()| std::fs::write(folder.join(number.to_string()), text))
                .expect("the folder is ours");
        }
        nix::unistd::sync();
    };
    let ours = || {
        let project = Project::small(folder, "capture");
        let strawpot = Strawpot::new(&project, "home", "", "");
        let made = strawpot.shell("strawpot create --name s").output().expect("sh runs");
        write_files(String::from_utf8_lossy(&made.stdout).trim().as_ref());
        let sample = timed(strawpot.shell("strawpot stop s"));
        project.run("test $(git ls-tree -r strawpot/s new | wc -l) = 50000");
        sample
    };
    let gits = || {
        let project = Project::small(folder, "capture");
        write_files(&project.root);
        timed(project.shell("git add -A; git commit -qm work"))
    };
    let samples = alternate(rounds(3), &[&ours, &gits]);
    report.whole(
        "Capturing 50,000 new files, against `git add` and `commit`",
        &samples[0],
        &samples[1],
        Some(1.5),
    );
}
