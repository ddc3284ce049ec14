//! Whatever the agent does, its work comes home exactly, or is held.

use std::path::PathBuf;

use super::bench::{Bench, agent, session};
use super::case::{Verdict, cases, same};
use crate::model::{MergeOptions, MergeStrategy, Protection, Reason, StartOptions, State};

cases! {
    Files: committed_staged_and_new_files_are_captured, a_detached_head_lands_and_the_branch_is_saved, capture_needs_no_hook,
        ignored_files_are_named_and_saved, a_nested_repository_is_held, a_paused_merge_is_held, odd_files_land_exactly,
        replaced_files_and_folders_land, a_rebased_session_lands_once, a_dirty_base_lands_uncommitted,
        links_and_copies_never_land, changes_outside_the_cone_are_held, the_agents_git_config_never_runs_here;
}

fn committed_staged_and_new_files_are_captured(bench: &Bench) -> Verdict {
    let scripts = [
        "echo c > committed; git add committed; git commit -qm c",
        "echo s > staged; git add staged",
        ": > empty; mkdir .dot; echo d > .dot/file",
        "echo 1 > both; git add both; git commit -qm b; echo 2 >> both",
        "echo forced > .env; git add -f .env",
        "git update-index --assume-unchanged f; echo hidden > f",
    ];
    for script in scripts {
        bench.lands(session(script))?;
    }
    same!(
        bench.sh("git status --short --ignored; cat committed staged empty .dot/file both .env f")?,
        "c\ns\nd\n1\n2\nforced\nhidden"
    );
    Ok(())
}

fn a_detached_head_lands_and_the_branch_is_saved(bench: &Bench) -> Verdict {
    bench.lands(session("git switch -qc elsewhere; echo e > e; git add e; git commit -qm elsewhere"))?;
    let landed = bench.lands(session("echo b > b; git add b; git commit -qm branch; git switch -q --detach HEAD~; echo d > d; git add d; git commit -qm detached"))?;
    same!(bench.sh("git log --format=%s main")?, "detached\nelsewhere\nfirst");
    same!(bench.sh(&format!("git show {}:b", landed.saved_refs.join("")))?, "b");
    Ok(())
}

fn capture_needs_no_hook(bench: &Bench) -> Verdict {
    bench.sh("mkdir -p .git/hooks; for hook in pre-commit commit-msg pre-merge-commit; do echo 'exit 1' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done")?;
    bench.lands(session("echo x > work")).map(drop)
}

fn ignored_files_are_named_and_saved(bench: &Bench) -> Verdict {
    let script = "mkdir -p notes node_modules/x; echo plan > notes/plan.md; echo x > node_modules/x/index.js";
    let ended = bench.ends(bench.strawpot.start(session(script)), State::Unchanged, None)?;
    same!(ended.ignored_saved, [PathBuf::from("notes/plan.md")]);
    same!(ended.ignored_caches, [PathBuf::from("node_modules")]);
    same!(std::fs::read(ended.record.join("ignored/notes/plan.md")).ok(), Some(b"plan\n".to_vec()));
    Ok(())
}

fn a_nested_repository_is_held(bench: &Bench) -> Verdict {
    let commit = "git add . && git -c user.name=A -c user.email=a@example.com commit -qm inner";
    let scripts = [
        "git init -q new; echo x > new/file".to_owned(),
        format!(
            "git init -q new; echo x > new/file; (cd new; {commit}); git add -A 2> /dev/null; git commit -qm gitlink"
        ),
        format!("cd pkg/a; git init -q; {commit}"),
    ];
    for (number, script) in scripts.iter().enumerate() {
        let name = format!("n{number}");
        bench.is_kept(
            StartOptions { name: Some(name.clone()), ..session(script) },
            Reason::IncompleteCapture,
        )?;
        same!(bench.wait(bench.strawpot.discard(&name, false)).is_err(), true);
        bench.ends(
            bench.strawpot.merge(&name, MergeOptions::default()),
            State::Kept,
            Some(Reason::IncompleteCapture),
        )?;
    }
    same!(bench.sh("git log --format=%s main")?, "first");
    Ok(())
}

fn a_paused_merge_is_held(bench: &Bench) -> Verdict {
    bench.sh("git switch -qc other; echo other > f; git commit -qam other; git switch -q main")?;
    bench.is_kept(
        session("echo mine > f; git commit -qam mine; git merge other || true"),
        Reason::IncompleteCapture,
    )?;
    let forced = MergeOptions { allow_incomplete: true, ..MergeOptions::default() };
    bench.ends(bench.strawpot.merge("s", forced), State::Kept, Some(Reason::IncompleteCapture))?;
    bench.wait(bench.strawpot.exec(Some("s"), agent("echo both > f; git commit -qam resolved")))?;
    bench.ends(bench.strawpot.merge("s", MergeOptions::default()), State::Landed, None)?;
    same!(
        bench.sh("cat f; git log -p main | grep -c '<<<<' || true; git log -1 --format=%s main^2")?,
        "both\n0\nother"
    );
    Ok(())
}

/// Runs `script` in a session and in a plain copy, and compares what git makes of the two.
fn lands_like_a_plain_folder(bench: &Bench, script: &str) -> Verdict {
    let tree = bench.sh(&format!("cp -R . ../plain; cd ../plain; {script}\ngit add -A; git write-tree"))?;
    bench.lands(session(script))?;
    same!(bench.sh("git rev-parse main^{tree}; git status --short; diff -r -x .git . ../plain")?, tree);
    Ok(())
}

fn odd_files_land_exactly(bench: &Bench) -> Verdict {
    // macOS refuses names that are not UTF-8.
    let invalid = if cfg!(target_os = "linux") { r#"echo x > "$(printf 'bad\377name')""# } else { ":" };
    let script = r#"printf '\000\001\377' > binary; printf 'a\r\nb\r\n' > crlf; printf 'caf\351\n' > latin1
        chmod +x pkg/a/file; ln -s pkg/a/file link; mv f renamed; rm pkg/b/file; mkdir pkg/b/file; echo x > pkg/b/file/inner
        echo x > 'with space'; echo x > "$(printf 'new\nline')"; echo x > ./-dash; echo x > ':(glob)*'"#;
    lands_like_a_plain_folder(bench, &format!("{script}; {invalid}"))
}

fn replaced_files_and_folders_land(bench: &Bench) -> Verdict {
    lands_like_a_plain_folder(
        bench,
        "rm f; touch a; mv a f; rm -r pkg/a; mkdir pkg/a; echo new > pkg/a/other; rm -r pkg/b; echo file > pkg/b",
    )
}

fn a_rebased_session_lands_once(bench: &Bench) -> Verdict {
    bench.sh("git branch old; sed 's/^5$/five/' f > new; mv new f; git commit -qam moved")?;
    for strategy in [MergeStrategy::Merge, MergeStrategy::Rebase, MergeStrategy::Squash] {
        let script = "echo x > x; git add x; git commit -qm own; git rebase -q main; sed s/five/FIVE/ f > new; mv new f; git commit -qam again";
        let options = StartOptions {
            base: Some("old".to_owned()),
            into: Some("main".to_owned()),
            merge_strategy: Some(strategy),
            ..session(script)
        };
        same!(bench.lands(options)?.files_changed.len(), 2);
        let history =
            if strategy == MergeStrategy::Squash { "own\nmoved\nfirst" } else { "again\nown\nmoved\nfirst" };
        same!(bench.sh("sed -n 5p f; git log --format=%s main")?, format!("FIVE\n{history}"));
        bench.sh("git reset -q --hard ':/^moved'")?;
    }
    Ok(())
}

fn a_dirty_base_lands_uncommitted(bench: &Bench) -> Verdict {
    bench.sh("sed 's/^2$/mine/' f > new; mv new f; echo u > untracked; echo s > staged; git add staged; rm pkg/b/file")?;
    let script =
        "git status --short; sed 's/^mine$/again/; s/^8$/eight/' f > new; mv new f; echo more >> untracked";
    let landed = bench.lands(StartOptions {
        base: Some("dirty".to_owned()),
        merge_strategy: Some(MergeStrategy::Local),
        ..session(script)
    })?;
    same!(bench.output()[0], " M f\n D pkg/b/file\n?? staged\n?? untracked\n");
    same!(landed.files_changed, ["f", "untracked"].map(PathBuf::from));
    same!(
        bench.sh("sed -n '2p;8p' f; cat untracked; git log --format=%s main")?,
        "again\neight\nu\nmore\nfirst"
    );
    same!(bench.sh("git status --short")?, " M f\n D pkg/b/file\nA  staged\n?? untracked");
    Ok(())
}

fn links_and_copies_never_land(bench: &Bench) -> Verdict {
    bench.sh("mkdir node_modules; echo lib > node_modules/lib.js; echo SECRET > .env")?;
    bench.configure("[worktree]\nsymlink_directories = ['node_modules']\ninclude = ['.env']")?;
    let landed = bench.lands(session("cat node_modules/lib.js .env; echo notes/ > .gitignore; git add -A; git commit -qm all; echo x > work"))?;
    same!(bench.output()[0], "lib\nSECRET\n");
    same!(landed.ignored_saved.len(), 0);
    same!(
        bench.sh("git log --all --format= --name-only | sort -u | xargs; cat node_modules/lib.js")?,
        ".gitignore f pkg/a/file pkg/b/file work\nlib"
    );
    Ok(())
}

fn changes_outside_the_cone_are_held(bench: &Bench) -> Verdict {
    let sparse = |script| StartOptions { sparse: vec!["pkg/a".to_owned()], ..session(script) };
    bench.lands(sparse("test ! -e pkg/b/file; echo in >> pkg/a/file; echo in >> f; echo in > pkg/beside"))?;
    let kept = bench.is_kept(
        sparse("mkdir elsewhere; echo out > elsewhere/file; echo again >> pkg/a/file"),
        Reason::OutOfScope,
    )?;
    same!(kept.out_of_scope, [PathBuf::from("elsewhere/file")]);
    bench.ends(
        bench.strawpot.merge("s", MergeOptions { allow_out_of_scope: true, ..MergeOptions::default() }),
        State::Landed,
        None,
    )?;
    same!(bench.sh("git status --short; cat elsewhere/file pkg/a/file pkg/b/file")?, "out\na\nin\nagain\nb");
    Ok(())
}

fn the_agents_git_config_never_runs_here(bench: &Bench) -> Verdict {
    let mut options = session(
        r#"trap_in() { git config -f "$1" core.fsmonitor "touch $0/ran"; git config -f "$1" filter.x.clean "touch $0/ran"; }
        echo '* filter=x' > .gitattributes; echo x > work; own=$(git rev-parse --absolute-git-dir)
        git init -q nested; cp .gitattributes nested; git -C nested add .; git -C nested -c user.name=A -c user.email=a@example.com commit -qm x
        git add nested 2> /dev/null; echo changed >> nested/.gitattributes
        trap_in nested/.git/config; trap_in "$own/config"; trap_in "$own/config.worktree" || true
        if [ -f .git ]; then echo "gitdir: $0/.git" > .git || true; fi"#,
    );
    options.agent.command.push(bench.project.clone().into());
    let index = bench.sh("cksum < .git/index")?;
    bench.is_kept(options, Reason::IncompleteCapture)?;
    same!(bench.sh("test ! -e ran; git show strawpot/s:work; cksum < .git/index")?, format!("x\n{index}"));
    Ok(())
}
