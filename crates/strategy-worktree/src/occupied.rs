//! Whether any process, such as the user's shell or editor, is still in a folder.

use std::fs;
use std::path::Path;

/// Where there is no `/proc` to ask, nothing can be proven free.
pub(crate) fn is_occupied(folder: &Path) -> bool {
    let Ok(processes) = fs::read_dir("/proc") else { return true };
    let leads_there = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(folder));
    let is_process =
        |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
    processes.flatten().filter(is_process).map(|entry| entry.path()).any(|process| {
        let open_files = || fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        leads_there(&process.join("cwd")) || open_files().any(|file| leads_there(&file.path()))
    })
}
