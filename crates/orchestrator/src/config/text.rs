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
    let problem = |message: String| ConfigProblem::new(Source::file(path, None), message);
    let mut bytes = Vec::new();
    match opened.and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(problem(format!("it cannot be read: {error}"))),
        Ok(size) if size > LARGEST_FILE => {
            Err(problem(format!("it is larger than {} MiB", LARGEST_FILE >> 20)))
        }
        Ok(_) => decode(path, &bytes).map(Some),
    }
}

/// A byte order mark decides the encoding. Without one, the text must be UTF-8.
fn decode(path: &Path, bytes: &[u8]) -> Result<String, ConfigProblem> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_wrong =
        |line: &str| line.contains('\0') || (is_malformed && line.contains(char::REPLACEMENT_CHARACTER));
    match text.lines().position(is_wrong) {
        Some(index) => Err(ConfigProblem::new(
            Source::file(path, Some(index + 1)),
            "this is not UTF-8 or UTF-16 text; save the file as UTF-8",
        )),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_decides_and_nothing_is_guessed() {
        let decoded = |bytes| decode(Path::new("f"), bytes).map_err(|problem| problem.origin.to_string());
        for bytes in
            [&b"\xc3\xa9\n"[..], b"\xef\xbb\xbf\xc3\xa9\r\n", b"\xff\xfe\xe9\0\r\0", b"\xfe\xff\0\xe9\0\n"]
        {
            assert_eq!(decoded(bytes).unwrap(), "é\n");
        }
        assert_eq!(decoded(b"latin-1\n\xe9\n").unwrap_err(), "f:2");
        assert_eq!(decoded(b"n\0o\0 \0m\0a\0r\0k\0").unwrap_err(), "f:1");
    }
}
