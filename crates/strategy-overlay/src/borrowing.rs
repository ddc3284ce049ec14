//! Leading a private repository to a project that has been moved.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use strawpot_fs::{Context, lstat_within, remove_within, rename};
use strawpot_orchestrator::StrategyResult;

/// Makes the repository at `git_dir` borrow its objects and config from `common_dir`.
pub(crate) fn mend(git_dir: &Path, common_dir: &Path) -> StrategyResult<()> {
    let common_dir = common_dir.as_os_str().as_bytes();
    edit_line(git_dir, "objects/info/alternates", b"/", &[common_dir, b"/objects\n"].concat())?;
    let quote = |byte: &u8| match byte {
        b'\n' => b"\\n".to_vec(),
        b'\\' | b'"' => vec![b'\\', *byte],
        _ => vec![*byte],
    };
    let (key, quoted) = (b"\tpath = \"", common_dir.iter().flat_map(quote).collect::<Vec<_>>());
    edit_line(git_dir, "config", key, &[key, &quoted[..], b"/config\"\n"].concat())
}

/// Replaces the first line that begins with `start`. An agent has had the file, so no link is followed.
fn edit_line(git_dir: &Path, name: &str, start: &[u8], line: &[u8]) -> StrategyResult<()> {
    if !lstat_within(git_dir, name.as_ref())?.is_some_and(|found| found.is_file()) {
        return Ok(());
    }
    let (file, draft) = (git_dir.join(name), git_dir.join("strawpot-draft"));
    let text = fs::read(&file).doing("read", &file)?;
    let mut lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').collect();
    if let Some(old) = lines.iter_mut().find(|old| old.starts_with(start)) {
        *old = line;
    }
    remove_within(git_dir, &draft)?;
    File::create_new(&draft)
        .and_then(|mut opened| opened.write_all(&lines.concat()).and_then(|()| opened.sync_data()))
        .doing("write", &draft)?;
    Ok(rename(&draft, &file)?)
}
