//! Receiving an archive and applying it to a folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use strawpot_fs::Result;
use tar::EntryType;

use super::apply::apply;
use super::ledger::{Folder, Ledger};
use super::receive::receive;

/// Each entry is a kind, a name that is taken as it is, and the content or the link's target.
fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, text) in [(EntryType::Directory, "workspace/", "")].iter().chain(entries) {
        let mut header = tar::Header::new_gnu();
        let content = if kind.is_file() { text } else { "" };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(if kind.is_file() { "" } else { text }).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o4644);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

struct Bench {
    root: tempfile::TempDir,
    ledger: Ledger,
}

impl Bench {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        ["top", "outside"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
        Self { root, ledger: Ledger::default() }
    }

    fn fetch(&mut self, mut archive: &[u8]) -> Result<Vec<PathBuf>> {
        let folder = Folder { top: self.root.path().join("top"), hidden: Vec::new() };
        let staging = tempfile::tempdir_in(self.root.path()).unwrap();
        apply(receive(&mut archive, &folder, staging.path())?, &folder, &mut self.ledger)
    }

    fn names(&self, folder: &str) -> String {
        let files = strawpot_fs::children(&self.root.path().join(folder)).unwrap();
        files.iter().map(|file| file.file_name().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn nothing_is_written_outside_the_folder() {
    use EntryType::{Char, Directory, Link, Regular, Symlink};
    let mut bench = Bench::new();
    let refused: [&[_]; 5] = [
        &[(Regular, "workspace/../outside/x", "x")],
        &[(Regular, "/outside/x", "x")],
        &[(Symlink, "workspace/link", "../outside"), (Regular, "workspace/link/x", "x")],
        &[(Directory, "workspace/link", ""), (Symlink, "workspace/link", "../outside")],
        &[(Link, "workspace/x", "../outside/x")],
    ];
    for entries in refused {
        assert!(bench.fetch(&archive(entries)).is_err(), "{entries:?}");
    }
    bench.fetch(&archive(&[(Symlink, "workspace/a", "../outside"), (Char, "workspace/device", "")])).unwrap();
    bench.fetch(&archive(&[(Directory, "workspace/a", ""), (Regular, "workspace/a/x", "x")])).unwrap();
    assert_eq!([bench.names("top"), bench.names("top/a"), bench.names("outside")], ["a", "x", ""]);
    assert_eq!(bench.root.path().join("top/a/x").metadata().unwrap().mode() & 0o7777, 0o644);
}

#[test]
fn an_archive_that_is_cut_anywhere_changes_nothing() {
    let mut bench = Bench::new();
    bench.fetch(&archive(&[(EntryType::Regular, "workspace/old", "old")])).unwrap();
    let whole = archive(&[
        (EntryType::Regular, "workspace/a", "aaa"),
        (EntryType::Link, "workspace/b", "workspace/a"),
    ]);
    for length in (0..whole.len()).step_by(128).chain([1025]) {
        assert!(bench.fetch(&whole[..length]).is_err(), "{length}");
        assert_eq!(bench.names("top"), "old");
    }
    bench.fetch(&whole).unwrap();
    assert_eq!(bench.names("top"), "a b");
    assert_eq!(fs::read(bench.root.path().join("top/b")).unwrap(), b"aaa");
}

#[test]
fn podman_names_the_top_folder_differently() {
    let (mut bench, entries) =
        (Bench::new(), [(EntryType::Directory, "/", ""), (EntryType::Regular, "/a", "a")]);
    bench.fetch(&archive(&entries)[512..]).unwrap();
    assert_eq!(bench.names("top"), "a");
}

#[test]
fn a_late_difference_in_a_large_file_is_found() {
    let mut bench = Bench::new();
    for ending in ["a", "b"] {
        let content = "x".repeat(200_000) + ending;
        bench.fetch(&archive(&[(EntryType::Regular, "workspace/big", &content)])).unwrap();
        assert!(fs::read_to_string(bench.root.path().join("top/big")).unwrap() == content);
    }
}

#[test]
fn a_second_write_within_one_second_is_not_taken_for_the_first() {
    for (there, conflicts) in [("old", 0), ("new", 1)] {
        let mut bench = Bench::new();
        bench.fetch(&archive(&[(EntryType::Regular, "workspace/a", "old")])).unwrap();
        fs::write(bench.root.path().join("top/a"), "mine").unwrap();
        assert_eq!(
            bench.fetch(&archive(&[(EntryType::Regular, "workspace/a", there)])).unwrap().len(),
            conflicts
        );
    }
}
