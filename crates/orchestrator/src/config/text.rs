//! Reading the text files that people write, however their editor saved them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use strawpot_fs::open_regular;

use super::limits::{self, LARGEST_FILE};
use crate::{ConfigProblem, Source};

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
    let text = decode(&bytes).map_err(|line| {
        problem(line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8".to_owned())
    })?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(Some(if text.contains('\n') { text } else { text.replace('\r', "\n") }))
}

/// The error is the line where decoding failed, if that is known.
fn decode(bytes: &[u8]) -> Result<String, Option<usize>> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => {
            let line = |offset| Some(1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count());
            let text = str::from_utf8(bytes).map_err(|error| line(error.valid_up_to()))?;
            return text.find('\0').map_or_else(|| Ok(text.to_owned()), |offset| Err(line(offset)));
        }
    };
    let (pairs, odd) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
    text.filter(|text| odd.is_empty() && !text.contains('\0')).ok_or(None)
}
