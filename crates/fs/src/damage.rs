//! What a power cut makes of a file that had not reached the disk.

use std::fs::{File, Metadata};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Data is written out in whole pages, of this size or a multiple of it.
const PAGE: u64 = 4096;

/// Whether the file is empty, ends at a page's end, or has zeros where its data was never written.
/// A sound file can look like that too.
pub fn looks_cut_short(path: &Path, found: &Metadata) -> bool {
    ends_at_a_page(found) || (found.is_file() && has_unwritten_part(path, found))
}

/// The part of [`looks_cut_short`] that needs only the file's length.
pub fn ends_at_a_page(found: &Metadata) -> bool {
    found.is_file() && found.len().is_multiple_of(PAGE)
}

fn has_unwritten_part(path: &Path, found: &Metadata) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let mut last = [1];
    has_hole(&file, found) || (file.read_exact_at(&mut last, found.len() - 1).is_ok() && last == [0])
}

/// Whether part of the file's length has no data. This reads none.
pub fn has_hole(file: &File, found: &Metadata) -> bool {
    rustix::fs::seek(file, rustix::fs::SeekFrom::Hole(0)).is_ok_and(|hole| hole < found.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_damage_shows_and_plain_files_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let judge = |content: &[u8]| {
            let path = folder.path().join("file");
            std::fs::write(&path, content).unwrap();
            looks_cut_short(&path, &path.metadata().unwrap())
        };
        assert!(judge(b"") && judge(&[b'x'; 8192]) && judge(&[0; 20]));
        assert!(judge(&[&[b'x'; 4096][..], &[0; 7]].concat()) && judge(b"old text, and no new\0\0"));
        assert!(!judge(b"text\n") && !judge(&[b'x'; 5000]) && !judge(b"a \0 within"));
    }
}
