//! Storing, packing and unpacking the objects that travel, under a config that no agent has written.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::object::Kind;
use strawpot_fs::{Context, read_if_exists};

use crate::{Entry, EntryKind, Oid, Repository, Result, objects};

/// A git directory of our own inside a private one. It has that one's objects, and nothing else of it.
pub struct Depot(Repository);

impl Depot {
    /// The files of a git directory that name commits which must not be lost: patterns, with spaces between them.
    pub const NAMING_FILES: &str = "HEAD ORIG_HEAD MERGE_HEAD CHERRY_PICK_HEAD REBASE_HEAD packed-refs refs \
                                    logs/HEAD logs/refs/stash worktrees/*/HEAD";

    /// `folder` must lie directly in a private repository of `project`.
    pub fn create(project: &Repository, folder: &Path) -> Result<Self> {
        let config = format!(
            "[core]\n\tbare = true\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {}\n",
            project.hash_kind()
        );
        let shallow = read_if_exists(&project.common_dir().join("shallow"))?;
        let make = || {
            fs::create_dir_all(folder.join("refs"))?;
            symlink("../objects", folder.join("objects"))?;
            shallow.iter().try_for_each(|shallow| fs::write(folder.join("shallow"), shallow))?;
            fs::write(folder.join("config"), config)?;
            fs::write(folder.join("HEAD"), "ref: refs/heads/none\n")
        };
        make().doing("create", folder)?;
        strawpot_fs::sync_trees(folder, &[folder.to_owned()])?;
        Self::open(folder)
    }

    /// Opens what [`Self::create`] has made.
    pub fn open(folder: &Path) -> Result<Self> {
        Repository::open(folder.to_owned(), None).map(Self)
    }

    /// For reading and making trees.
    pub fn repository(&self) -> &Repository {
        &self.0
    }

    /// The content of a blob.
    pub fn read(&self, blob: Oid) -> Result<Vec<u8>> {
        self.0.read_object(blob, "blob")
    }

    /// Stores `content` as a regular file's.
    pub fn store(&self, content: &[u8]) -> Result<Entry> {
        Ok(Entry { kind: EntryKind::File, id: objects::store_loose(&self.0, Kind::Blob, content)? })
    }

    /// Stores each file or link as it is, through no filter.
    pub fn store_files(&self, files: &[PathBuf]) -> Result<Vec<Entry>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let folder = self.0.common_dir();
        let mut script = tempfile::tempfile_in(folder).doing("write in", folder)?;
        let mut writer = BufWriter::new(&script);
        let kinds = files.iter().map(|file| Ok(write_blob(file, &mut writer).doing("read", file)?));
        let kinds = kinds.collect::<Result<Vec<_>>>()?;
        writer.flush().doing("write in", folder)?;
        drop(writer);
        script.rewind().doing("write in", folder)?;

        let mut git = self.0.git("fast-import --quiet --depth=0").config("pack.compression=1");
        let output = git.spawn(script.into())?.wait()?;
        if !output.status.success() {
            return Err(git.failure(&output));
        }
        output.stdout.lines().zip(kinds).map(|(id, kind)| Ok(Entry { kind, id: Oid::parse(id)? })).collect()
    }

    /// A commit whose id depends on nothing else, so that both sides can make the same one.
    pub fn commit(&self, tree: Oid, parent: Option<Oid>) -> Result<Oid> {
        let parent = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let signature = "strawpot <strawpot> 1000000000 +0000";
        let text = format!("tree {tree}\n{parent}author {signature}\ncommitter {signature}\n\n");
        objects::store_loose(&self.0, Kind::Commit, text.as_bytes())
    }

    /// What the refs and reflogs name in `tree`, which holds the files of a git directory.
    pub fn commits_named_in(&self, tree: Oid) -> Result<Vec<Oid>> {
        let git = self.0.git("grep --no-color --no-line-number --no-column -h -o -E [0-9a-f]{40,64}");
        let found =
            git.oid(tree).arg("--").args(Self::NAMING_FILES.split(' ')).run_optional()?.unwrap_or_default();
        let ids = found.lines().filter_map(|id| Oid::parse(id).ok());
        Ok(ids.filter(|id| id.0.kind() == self.0.hash_kind() && self.0.has_object(*id)).collect())
    }

    /// Writes all that `wanted` needs beyond `known` to `file`. History ends at the `shallow` commits.
    pub fn pack(&self, wanted: &[Oid], known: &[Oid], shallow: &[Oid], file: &Path) -> Result<()> {
        let lines = [("--shallow ", shallow), ("", wanted), ("^", known)];
        let lines = lines.iter().flat_map(|(start, ids)| ids.iter().map(move |id| format!("{start}{id}\n")));
        // A partial clone lacks the files of old commits.
        let git = self.0.git("pack-objects --quiet --revs --delta-base-offset --missing=allow-any --stdout");
        git.input(String::from_iter(lines).into_bytes()).run_into(File::create(file).doing("create", file)?)
    }

    /// Takes in a pack, which may be thin. It fails unless the pack's checksum is right.
    pub fn unpack(&self, file: &Path) -> Result<()> {
        self.0.git("index-pack --stdin --fix-thin").run_on(File::open(file).doing("read", file)?)
    }
}

/// Writes the commands by which `git fast-import` stores `file` and prints its id.
fn write_blob(file: &Path, script: &mut impl Write) -> io::Result<EntryKind> {
    let (kind, size, content): (_, _, Box<dyn Read>) = if file.is_symlink() {
        let target = fs::read_link(file)?.as_os_str().as_bytes().to_vec();
        (EntryKind::Symlink, target.len() as u64, Box::new(io::Cursor::new(target)))
    } else {
        let opened = strawpot_fs::open_regular(file)?;
        let found = opened.metadata()?;
        let kind = if found.mode() & 0o100 == 0 { EntryKind::File } else { EntryKind::Executable };
        (kind, found.len(), Box::new(opened))
    };
    write!(script, "blob\nmark :1\ndata {size}\n")?;
    if io::copy(&mut content.take(size), script)? != size {
        return Err(io::Error::other("it was changed meanwhile"));
    }
    script.write_all(b"\nget-mark :1\n").map(|()| kind)
}
