//! Random sessions, new and rewritten commits on the target, and user edits, against a model of the three-way merge.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::World;

const STRATEGIES: [&str; 9] =
    ["merge", "squash", "rebase", "local", "auto", "pr", "ask", "branch", "discard"];
const SEEDS_EACH: u64 = 12;

/// Three editable lines, far enough apart to merge, among enough others for a rename to be found.
#[derive(Clone, Debug, PartialEq)]
struct File {
    name: String,
    executable: bool,
    body: String,
    slots: [String; 3],
}

/// By identity, which a rename keeps.
type Tree = BTreeMap<usize, File>;

impl File {
    fn new(identity: usize, author: &str) -> Self {
        Self {
            name: format!("file {identity}"),
            executable: false,
            body: format!("{author} {identity}"),
            slots: Default::default(),
        }
    }

    fn text(&self) -> String {
        let filler =
            |slot: usize| (0..6).map(|line| format!("{} {slot} {line}\n", self.body)).collect::<String>();
        self.slots
            .iter()
            .enumerate()
            .map(|(slot, value)| format!("{} {slot}: {value}\n{}", self.body, filler(slot)))
            .collect()
    }
}

fn changed(tree: &Tree, author: &str, changes: usize, random: &mut fastrand::Rng) -> Tree {
    let mut tree = tree.clone();
    for _ in 0..changes {
        let identity = random.usize(..7);
        match (tree.get_mut(&identity), random.u8(..10)) {
            (None, _) if identity >= 5 => drop(tree.insert(identity, File::new(identity, author))),
            (None, _) => {}
            (Some(_), 0) => drop(tree.remove(&identity)),
            (Some(file), 1) => file.executable ^= true,
            // To git, a rename that is not staged is a deletion.
            (Some(file), 2) if author != "unstaged" && identity < 5 => {
                file.name = format!("moved by {author} {identity}")
            }
            (Some(file), _) => file.slots[random.usize(..3)] = author.to_owned(),
        }
    }
    tree
}

fn pick<T: PartialEq + Clone>(base: &T, ours: &T, theirs: &T) -> Option<T> {
    if ours == base { Some(theirs.clone()) } else { (theirs == base || ours == theirs).then(|| ours.clone()) }
}

/// `None` for a conflict.
fn merged(base: &Tree, ours: &Tree, theirs: &Tree) -> Option<Tree> {
    let mut tree = Tree::new();
    for identity in 0..7 {
        let file = match [base, ours, theirs].map(|side| side.get(&identity)) {
            [Some(base), Some(ours), Some(theirs)] if base.body == ours.body && base.body == theirs.body => {
                Some(File {
                    name: pick(&base.name, &ours.name, &theirs.name)?,
                    executable: pick(&base.executable, &ours.executable, &theirs.executable)?,
                    body: base.body.clone(),
                    slots: (0..3)
                        .map(|slot| pick(&base.slots[slot], &ours.slots[slot], &theirs.slots[slot]))
                        .collect::<Option<Vec<_>>>()?
                        .try_into()
                        .ok()?,
                })
            }
            [base, ours, theirs] => pick(&base, &ours, &theirs)?.cloned(),
        };
        tree.extend(file.map(|file| (identity, file)));
    }
    Some(tree)
}

fn write(folder: &Path, tree: &Tree) {
    for name in read(folder).keys() {
        fs::remove_file(folder.join(name)).unwrap();
    }
    for file in tree.values() {
        fs::write(folder.join(&file.name), file.text()).unwrap();
        fs::set_permissions(
            folder.join(&file.name),
            fs::Permissions::from_mode(if file.executable { 0o755 } else { 0o644 }),
        )
        .unwrap();
    }
}

type Listing = BTreeMap<String, (bool, String)>;

fn read(folder: &Path) -> Listing {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".git");
    let describe = |file: &fs::DirEntry| {
        (file.metadata().unwrap().permissions().mode() & 0o100 != 0, fs::read_to_string(file.path()).unwrap())
    };
    files.map(|file| (file.file_name().into_string().unwrap(), describe(&file))).collect()
}

fn listing(tree: &Tree) -> Listing {
    tree.values().map(|file| (file.name.clone(), (file.executable, file.text()))).collect()
}

fn stored(world: &World, revision: &str) -> Listing {
    read(Path::new(
        &world.sh(&format!("out=$(mktemp -d); git archive {revision} | tar -xf - -C $out; echo $out")),
    ))
}

/// What the user does to the target's two last commits while the session is open, and the tree that is left.
fn rewrite_history(world: &World, [first, second, base]: [&Tree; 3], random: &mut fastrand::Rng) -> Tree {
    let commit = |tree: &Tree, options: &str| {
        write(&world.project, tree);
        world.sh(&format!("git add -A; git commit -qm rewritten --allow-empty {options}"));
        tree.clone()
    };
    let reset = |how: &str| world.sh(&format!("git reset -q {how}"));
    match random.u8(..5) {
        0 => base.clone(),
        1 => commit(&changed(base, "amended", 2, random), "--amend"),
        2 => {
            reset("--hard HEAD~");
            second.clone()
        }
        3 => {
            reset("--soft HEAD~2");
            commit(base, "")
        }
        _ => {
            reset("--hard HEAD~2");
            let onto = commit(&changed(first, "upstream", 1, random), "");
            // As a rebase does, which drops a commit that it cannot replay if the user says `--skip`.
            let replayed = merged(first, &onto, second).map_or(onto, |tree| commit(&tree, ""));
            merged(second, &replayed, base).map_or(replayed, |tree| commit(&tree, ""))
        }
    }
}

/// Returns whether the model expected a conflict.
fn check(strategy: &str, seed: u64) -> bool {
    let (world, random) = (World::bare(), &mut fastrand::Rng::with_seed(seed));
    let first: Tree = (0..5).map(|identity| (identity, File::new(identity, "base"))).collect();
    let second = changed(&first, "second", 1, random);
    let base = changed(&second, "third", 1, random);
    let session =
        std::iter::repeat_with(|| changed(&base, "session", 3, random)).find(|tree| *tree != base).unwrap();

    world.sh("git init -q");
    for tree in [&first, &second, &base] {
        write(&world.project, tree);
        world.sh("git add -A; git commit -qm base --allow-empty");
    }
    if strategy == "pr" {
        world.sh("git init -q --bare ../remote; git remote add origin ../remote");
        world.install("gh", "");
    }
    let environment = world.sh("strawpot create --name s");
    write(environment.as_ref(), &session);
    if random.bool() {
        world.sh("strawpot exec s -- sh -c 'git add -A; git commit -qm session'");
    }
    let original = world.sh("git rev-list HEAD");
    let target = changed(
        &rewrite_history(&world, [&first, &second, &base], random),
        "target",
        random.usize(..3),
        random,
    );
    let staged = changed(&target, "staged", random.usize(..3), random);
    let files = changed(&staged, "unstaged", random.usize(..4), random);
    write(&world.project, &target);
    world.sh("git add -A; git commit -qm target --allow-empty");
    write(&world.project, &staged);
    world.sh("git add -A");
    write(&world.project, &files);

    let expected = match strategy {
        "merge" | "squash" | "rebase" => merged(&base, &target, &session).and_then(|head| {
            let index = merged(&target, &staged, &head)?;
            Some([head, index.clone(), merged(&staged, &files, &index)?])
        }),
        "local" | "auto" => {
            merged(&base, &files, &session).map(|files| [target.clone(), staged.clone(), files])
        }
        _ => Some([target, staged, files]),
    };
    let (before, history) = (world.checkout(), world.sh("git rev-list HEAD"));
    let ran = world.run(&format!("strawpot merge s --json --merge-strategy {strategy}"));
    let context = format!("{strategy}, seed {seed}: {}", ran.stderr);
    // Work that leaves as a branch is moved off the commits that the target no longer has.
    let is_moved = matches!(strategy, "pr" | "branch") && !history.ends_with(&original);
    let moved = is_moved.then(|| merged(&base, &expected.as_ref().unwrap()[0], &session));
    let expected = expected.filter(|_| moved != Some(None));
    let work = ran.json()[0]["work"].as_str().map_or("HEAD".to_owned(), str::to_owned);
    assert_eq!(stored(&world, &work), listing(&moved.flatten().unwrap_or(session)), "{context}");
    let now = world.sh("git rev-list HEAD");
    assert!(original.lines().all(|commit| history.contains(commit) == now.contains(commit)), "{context}");
    assert_eq!(ran.status.code(), Some(if expected.is_some() { 0 } else { 3 }), "{context}");
    match &expected {
        Some(trees) => assert_eq!(
            [stored(&world, "HEAD"), stored(&world, "$(git write-tree)"), read(&world.project)],
            trees.each_ref().map(listing),
            "{context}"
        ),
        None => assert_eq!(world.checkout(), before, "{context}"),
    }
    expected.is_none()
}

#[test]
fn the_result_is_the_three_way_merge_or_nothing_is_touched() {
    let seeds = std::env::var("PROPERTY_SEEDS").map_or(SEEDS_EACH, |count| count.parse().unwrap());
    for (number, strategy) in (0..).zip(STRATEGIES) {
        let lands = number < 5;
        let conflicts = (0..if lands { seeds } else { 2 })
            .filter(|seed| check(strategy, number * 100_000 + seed))
            .count() as u64;
        assert!(
            !lands || (1..seeds).contains(&conflicts),
            "{strategy} needs seeds of both kinds, and {conflicts} conflict"
        );
    }
}
