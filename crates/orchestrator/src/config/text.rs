//! Reading the text files that people write, however their editor saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use strawpot_fs::open_regular;

use super::limits::{self, LARGEST_FILE};
use crate::model::{ConfigProblem, Source};

/// The file's text with Unix line ends, or `None` if there is no such file. A pipe or a device is refused.
pub(super) fn read(path: &Path) -> Result<Option<String>, ConfigProblem> {
    read_opened(path, open_regular(path))
}

/// As [`read`], for a file with one value on each line.
pub(super) fn read_list(path: &Path) -> Result<Option<String>, ConfigProblem> {
    let text = read(path)?;
    for (number, line) in (1..).zip(text.iter().flat_map(|text| text.lines())) {
        limits::check_text(line)
            .map_err(|message| ConfigProblem::new(Source::file(path, Some(number)), message))?;
    }
    Ok(text)
}

/// As [`read`], for a file that the user has just named, and which may well be a pipe.
pub(crate) fn read_stream(path: &Path) -> Result<Option<String>, ConfigProblem> {
    read_opened(path, File::open(path))
}

fn read_opened(path: &Path, opened: io::Result<File>) -> Result<Option<String>, ConfigProblem> {
    let problem = |line, message: String| ConfigProblem::new(Source::file(path, line), message);
    let mut bytes = Vec::new();
    match opened.and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(error) => return Err(problem(None, format!("it cannot be read: {error}"))),
        Ok(size) if size > LARGEST_FILE => {
            return Err(problem(None, format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
        }
        Ok(_) => {}
    }
    // A byte order mark decides the encoding. Without one, the text must be UTF-8.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let is_wrong =
        |line: &str| line.contains('\0') || (is_malformed && line.contains(char::REPLACEMENT_CHARACTER));
    if let Some(index) = text.lines().position(is_wrong) {
        let message = "this is not UTF-8 or UTF-16 text; save the file as UTF-8";
        return Err(problem(Some(index + 1), message.to_owned()));
    }
    let text = text.replace("\r\n", "\n");
    Ok(Some(if text.contains('\n') { text } else { text.replace('\r', "\n") }))
}
