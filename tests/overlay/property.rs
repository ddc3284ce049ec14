//! Random file operations give the same tree in an overlay as in a worktree.

use super::lab::{Lab, without_root};

const SEEDS: u64 = 2;
/// Each round lands, so later ones run on layers that hold the earlier ones' differences.
const ROUNDS: usize = 6;
const OPERATIONS: usize = 25;

/// Every name with its kind and mode, and every file's content.
const LISTING: &str = r#"find . -path ./.git -prune -o ! -type d -printf '%p %y %m %l\n' | sort
    find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0 cksum"#;

/// Few names, so that operations keep meeting each other's results.
fn path(random: &mut fastrand::Rng) -> String {
    let mut names = vec![*random.choice(&["pkg", "pkg", "pkg", "f", "new", "notes"]).unwrap()];
    for choices in [["a", "b", "a", "c d"], ["file", "file", "a", ".hidden"]] {
        if random.u8(..4) == 0 {
            break;
        }
        names.push(random.choice(choices).unwrap());
    }
    format!("'{}'", names.join("/"))
}

/// `remove PATH` and `move PATH FREE-NAME`, as they are.
const PLAIN: &str = r#"remove() { rm -rf "$1"; }; move() { mv -T "$1" "$2"; }"#;
/// Once something has been renamed to a name, fuse-overlayfs forgets that the name hides a lower
/// file, which comes back when the name goes. The manual says so, and to delete it again.
const DELETING_AGAIN: &str =
    r#"remove() { rm -rf "$1"; rm -rf "$1"; }; move() { mv -T "$1" "$2" && rm -rf "$1"; }"#;

/// Many fail, as a write below a file does, and must then fail alike.
fn operation(random: &mut fastrand::Rng) -> String {
    let (path, other, text) = (path(random), path(random), random.u32(10..99));
    match random.u8(..17) {
        0..3 => format!(r#"mkdir -p "$(dirname {path})"; echo {text} > {path}"#),
        3 => format!("echo {text} >> {path}"),
        4 => format!("test -f {path} && sed -i s/^/{text}/ {path}"),
        5 => format!("remove {path}"),
        6 => format!("remove {path}; mkdir {path}; echo {text} > {path}/file"),
        7 => format!("remove {path}; echo {text} > {path}"),
        // Only to a free name: between filesystems, `mv` clears its way before it finds out that it cannot go on.
        8 | 9 => format!("move {path} aside && remove {other}; mv -T aside {other}; rm -rf aside"),
        10 => format!("remove {path}; touch spare; mv -T spare {path}"),
        11 => format!("test -f {path} && chmod {} {path}", random.choice(["+x", "-x"]).unwrap()),
        12 => format!("ln -sfT nowhere/{text} {path}"),
        13 => format!("cp -RT {path} aside && remove {other}; mv -T aside {other}; rm -rf aside"),
        14 => format!("truncate -s {} {path}", random.u8(..4)),
        15 => "git add -A; git commit -qm step >&2".to_owned(),
        _ => "git reset -q --hard".to_owned(),
    }
}

fn check(driver: &'static str) {
    let seeds = std::env::var("PROPERTY_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (Some(lab), random) = (Lab::on(driver), &mut fastrand::Rng::with_seed(seed)) else { return };
        for round in 0..ROUNDS {
            let operations: Vec<_> = (0..OPERATIONS).map(|_| operation(random)).collect();
            let script = format!(
                "{}\n{}",
                if driver == "fuse" { DELETING_AGAIN } else { PLAIN },
                operations.join("\n")
            );
            let agent = format!(
                "{LISTING}; git status --short\nset +e; exec 2> /dev/null\n{script}\necho {round} > round; {LISTING}"
            );
            let [overlay, worktree] =
                [("overlay", "discard"), ("worktree", "merge")].map(|(isolation, strategy)| {
                    let flags =
                        format!("--isolation {isolation} --name {isolation} --merge-strategy {strategy}");
                    let seen = lab.start(&flags, &agent).exits(0).stdout;
                    let session = lab.show(isolation);
                    let tree = lab.sh(&format!("git ls-tree -r {}", session["work"].as_str().unwrap()));
                    (seen, tree, session["ignored_saved"].clone())
                });
            assert_eq!(overlay, worktree, "{driver}, seed {seed}, round {round}:\n{script}");
        }
    }
}

#[test]
fn the_kernels_overlay_captures_what_a_worktree_does() {
    check("kernel");
}

#[test]
fn fuse_captures_what_a_worktree_does_without_root() {
    without_root(|| check("fuse"));
}
