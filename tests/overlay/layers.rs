//! Layers are shared, cost only their difference, follow their source, and go when unused.

use super::lab::Lab;

/// Shows whether the files are exactly those of HEAD.
const DIFFERENCES: &str =
    r#"copy=$(mktemp -d); git archive HEAD | tar -xC "$copy"; diff -r -x .git . "$copy"; git status --short"#;

fn commit(lab: &Lab, script: &str) {
    lab.sh(&format!("{script}; git add -A; git commit -qm moved"));
}

#[test]
fn sessions_that_start_together_build_one_layer_and_all_land() {
    for lab in Lab::on_each_driver() {
        commit(&lab, "echo 'f filter=count' > .gitattributes");
        lab.sh(r#"git config filter.count.smudge 'echo >> "$SIGNALS/written"; cat'"#);
        let agent = "signal $STRAWPOT_SESSION_ID; await go; echo x > $STRAWPOT_SESSION_ID";
        let names = ["s1", "s2", "s3", "s4", "s5", "s6"];
        let sessions = names.map(|name| lab.spawn(&format!("--name {name}"), agent));
        names.iter().for_each(|name| lab.wait_for(name));
        assert_eq!((lab.layer_sizes(), lab.sh(r#"wc -l < "$SIGNALS/written""#)), ("5".into(), "1".into()));
        lab.signal("go");
        sessions.into_iter().for_each(|session| drop(session.finish().exits(0)));
        assert_eq!(lab.sh("git ls-files 's?' | wc -l; git status --short"), "6");
        lab.assert_all_gone();
    }
}

#[test]
fn a_newer_base_costs_its_difference_until_it_drifts_too_far() {
    for lab in Lab::on_each_driver() {
        for (change, layers) in [
            ("mkdir many; for n in $(seq 96); do echo $n > many/$n; done", "100"),
            // A file, and the mark that a folder is gone.
            ("echo more >> f; rm -r pkg/a", "2 100"),
            ("echo more >> pkg/b/file", "1 2 100"),
            ("mkdir pkg/a; echo again > pkg/a/other", "1 2 4 100"),
            ("for n in $(seq 30); do echo changed > many/$n; done", "4 34 100"),
            ("for n in $(seq 100 350); do echo $n > many/$n; done", "34 100 351"),
        ] {
            commit(&lab, change);
            assert_eq!(lab.start("", DIFFERENCES).exits(0).stdout, "", "{change}");
            assert_eq!(lab.layer_sizes(), layers, "{change}");
        }
    }
}

#[test]
fn new_rules_for_writing_files_get_a_new_checkout() {
    let Some(lab) = Lab::new() else { return };
    let endings = || lab.start("", "cat pkg/a/file pkg/b/file; stat -c %a f").exits(0).stdout;
    assert_eq!(endings(), "a\nb\n644\n");
    commit(&lab, "echo 'pkg/a/* eol=crlf' > .gitattributes");
    assert_eq!(endings(), "a\r\nb\n644\n");
    lab.sh("git config core.autocrlf true");
    assert_eq!(endings(), "a\r\nb\r\n644\n");
    assert_eq!(lab.sh("umask 077; strawpot start -- stat -c %a f"), "600");
}

#[test]
fn a_sparse_session_follows_its_branch_too() {
    let Some(lab) = Lab::new() else { return };
    let files =
        || lab.start("--sparse pkg/a", "git status --short; find * -type f | sort | xargs").exits(0).stdout;
    assert_eq!(files(), "f pkg/a/file\n");
    commit(&lab, "rm f; mkdir f; echo x > f/outside; echo x > pkg/a/new; echo x > pkg/b/new");
    assert_eq!(files(), "pkg/a/file pkg/a/new\n");
    assert_eq!(lab.layer_sizes(), "2 3");
}

#[test]
fn gc_frees_the_layers_that_no_session_stands_on() {
    let Some(lab) = Lab::new() else { return };
    lab.keep("s", "echo x > work");
    commit(&lab, "echo more >> f");
    lab.start("", "true").exits(0);
    let planned = lab.run("strawpot gc --dry-run --json").exits(0).json();
    assert_eq!(
        (planned["freed"].as_array().unwrap().len(), &planned["freed"][0]["what"]),
        (1, &"layer".into())
    );
    assert_eq!(lab.layer_sizes(), "1 4");
    lab.sh("strawpot gc");
    assert_eq!(lab.layer_sizes(), "4");
    lab.sh("strawpot merge s; strawpot gc");
    assert_eq!(lab.layer_sizes(), "");
}

#[test]
fn included_folders_are_shared_private_and_kept_fresh() {
    for lab in Lab::on_each_driver() {
        lab.also_configure("worktree.include = ['node_modules', '.env']");
        lab.sh("mkdir -p node_modules/lib pkg/a/node_modules; echo secret > .env; echo inner > pkg/a/node_modules/x
            for n in 1 2 3 4 5; do echo $n > node_modules/lib/$n; done; ln -s lib/1 node_modules/link
            strawpot create --name one; strawpot create --name two");
        assert_eq!(lab.layer_sizes(), "1 4 6");
        lab.exec("one", "echo mine > node_modules/lib/1; rm node_modules/lib/2; echo x > work");
        let read = "cat node_modules/link node_modules/lib/2 pkg/a/node_modules/x .env";
        assert_eq!([lab.exec("two", read), lab.sh(read)], ["1\n2\ninner\nsecret"; 2]);
        assert_eq!(lab.sh("strawpot merge one; strawpot discard two; git diff --name-only HEAD~"), "work");

        let inode = "stat -c %i ~/.strawpot/projects/*/store/overlay/layers/*/files/node_modules/lib/3";
        let before = lab.sh(inode);
        lab.sh("echo 9 > node_modules/lib/2; rm node_modules/lib/4 node_modules/lib/5");
        assert_eq!(lab.start("", "cat node_modules/lib/*").exits(0).stdout, "1\n9\n3\n");
        assert_eq!(lab.sh(inode), before, "an unchanged file is not copied again");
    }
}

#[test]
fn output_built_from_other_sources_never_looks_up_to_date() {
    let Some(lab) = Lab::new() else { return };
    lab.also_configure("worktree.include = ['notes']");
    lab.start("", "true").exits(0);
    lab.sh("echo uncommitted > f; mkdir notes; cp f notes/built");
    lab.start("", "test ! notes/built -nt f").exits(0);
}

#[test]
fn the_first_git_status_reads_no_unchanged_file_again() {
    for lab in Lab::on_each_driver() {
        commit(&lab, "echo '* filter=watch' > .gitattributes");
        lab.sh(r#"git config filter.watch.clean '[ -z "$STRAWPOT_SESSION_ID" ] || [ %f = f ] || signal read; cat'"#);
        lab.start("", "true").exits(0);
        commit(&lab, "echo more >> f");
        lab.start("", "true").exits(0);
        // git doubts any file from the same second as its index.
        lab.sh(
            "now=$(date +%s); until touch ../clock; [ $(stat -c %Y ../clock) -gt $now ]; do sleep 0.05; done",
        );
        assert_eq!(lab.start("", "git status --short").exits(0).stdout, "");
        assert!(!lab.signalled("read"));
    }
}
