//! One request: a script and its arguments go in, and frames come back. `scripts/common.sh` is the other end.
//!
//! Everything travels on the command's input, so no argument reaches a shell's parser or a server's audit log.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use strawpot_fs::Context as _;
use strawpot_orchestrator::StrategyError;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::link::{Channel, Contact, Fault, Link};

pub(crate) const WORDS: &str = include_str!("scripts/words.sh");
pub(crate) const COMMON: &str = include_str!("scripts/common.sh");
/// All of our own processes have this variable, so that stopping the session passes them over.
pub(crate) const AS_HELPER: [&str; 3] = ["env", "STRAWPOT_HELPER=1", "/bin/sh"];
/// The far side speaks at least every five seconds, so a longer silence is a dead connection.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// Of a frame that is read into memory.
const LONGEST_FRAME: u64 = 16 << 20;
const BUFFER_SIZE: usize = 256 << 10;

/// A script without its comments and indentation.
pub(crate) fn compact(parts: &[&str]) -> String {
    let lines = parts.iter().flat_map(|part| part.lines()).map(str::trim_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}

/// What `words.sh` reads.
pub(crate) fn encode(words: &[impl AsRef<OsStr>]) -> String {
    let mut text = format!("{}\n", words.len());
    for word in words {
        for byte in word.as_ref().as_encoded_bytes() {
            match byte {
                b'\n' => text += "\\n",
                b'\\' => text += "\\\\",
                b' '..=b'~' => text.push(char::from(*byte)),
                _ => text += &format!("\\0{byte:03o}"),
            }
        }
        text.push('\n');
    }
    text
}

pub(crate) struct Request {
    script: String,
    variables: Vec<OsString>,
    arguments: Vec<OsString>,
    upload: Option<PathBuf>,
}

impl Request {
    /// Between them, the `scripts` must define `main`.
    pub(crate) fn new(scripts: &[&str]) -> Self {
        let script = compact(&[&[COMMON], scripts, &[r#"shift; answer "$@""#]].concat());
        Self { script, variables: Vec::new(), arguments: Vec::new(), upload: None }
    }

    pub(crate) fn set(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push(OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_ref()]));
        self
    }

    pub(crate) fn arguments(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sends `file` after the arguments. The script gets its size as `$length`.
    pub(crate) fn upload(self, file: &Path, length: u64) -> Self {
        Self { upload: Some(file.to_owned()), ..self }.set("length", length.to_string())
    }

    pub(crate) async fn send(&self, link: &dyn Link) -> Result<Reply, Fault> {
        let start = ["-c".to_owned(), compact(&[WORDS, r#"eval "$1""#])];
        let command = Vec::from_iter(AS_HELPER.map(str::to_owned).into_iter().chain(start));
        let mut reply = Reply::open(link, &command).await?;
        let words =
            [&[self.script.clone().into()], &self.variables[..], &["--".into()], &self.arguments].concat();
        reply.write(encode(&words).as_bytes()).await?;
        if let Some(path) = &self.upload {
            let (mut file, mut buffer) =
                (tokio::fs::File::open(path).await.doing("read", path)?, vec![0; BUFFER_SIZE]);
            while let count @ 1.. = file.read(&mut buffer).await.doing("read", path)? {
                reply.write(&buffer[..count]).await?;
            }
        }
        Ok(reply)
    }

    /// For a script that does no harm if it runs twice, and that says little. Returns each frame's word and text.
    pub(crate) async fn ask(&self, link: &dyn Link) -> Result<Vec<(String, String)>, Fault> {
        let attempt = || async { self.send(link).await?.finish(None).await };
        link.contact().persist(attempt).await
    }

    /// The same, and a frame named `pack` goes into `file`.
    pub(crate) async fn download(
        &self,
        link: &dyn Link,
        file: &Path,
    ) -> Result<Vec<(String, String)>, Fault> {
        let attempt = || async { self.send(link).await?.finish(Some(file)).await };
        link.contact().persist(attempt).await
    }
}

/// Dropping it tells the far side that all has arrived.
pub(crate) struct Reply {
    input: Box<dyn AsyncWrite + Send + Unpin>,
    output: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    contact: Contact,
    /// How much of the present frame is to come.
    unread: u64,
    pub(crate) silence_limit: Duration,
    _keeps_open: Box<dyn FnMut(u16, u16) + Send>,
}

fn cut(why: impl std::fmt::Display) -> Fault {
    Fault::Cut(StrategyError::other(format!("The connection to the session's environment was lost: {why}")))
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> Result<T, Fault> {
    tokio::time::timeout(limit, work).await.map_err(|_| cut("it fell silent"))?.map_err(cut)
}

impl Reply {
    pub(crate) async fn open(link: &dyn Link, command: &[String]) -> Result<Self, Fault> {
        let Channel { input, output, resize: _keeps_open } = link.open(command, false).await?;
        let (output, contact) = (BufReader::with_capacity(BUFFER_SIZE, output), link.contact().clone());
        Ok(Self { input, output, contact, unread: 0, silence_limit: SILENCE_LIMIT, _keeps_open })
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let Self { input, output, .. } = self;
        let written = async { input.write_all(bytes).await.and(input.flush().await) };
        // Writing to a connection that has gone can hang, and only its output shows that at once.
        let hung_up = async {
            if !output.fill_buf().await?.is_empty() {
                std::future::pending::<()>().await;
            }
            Err(io::Error::other("it ended early"))
        };
        within(self.silence_limit, async {
            tokio::select! { biased; done = written => done, done = hung_up => done }
        })
        .await
    }

    /// The word of the next frame, whose content must then be read. `None` once the script has succeeded.
    pub(crate) async fn next(&mut self) -> Result<Option<String>, Fault> {
        loop {
            let mut line = Vec::new();
            within(self.silence_limit, (&mut self.output).take(500).read_until(b'\n', &mut line)).await?;
            let line = String::from_utf8_lossy(&line);
            let header = line.strip_suffix('\n').and_then(|line| line.split_once(' '));
            let Some((word, Ok(length))) = header.map(|(word, length)| (word, length.parse())) else {
                return Err(cut(if line.is_empty() { "it ended early" } else { line.trim() }));
            };
            self.contact.note();
            self.unread = length;
            match word {
                "beat" => {}
                "done" => return Ok(None),
                "error" => {
                    let why = format!("In the session's environment: {}", self.text().await?.trim());
                    return Err(StrategyError::other(why).into());
                }
                word => return Ok(Some(word.to_owned())),
            }
        }
    }

    /// The next part of the frame; empty at its end.
    async fn piece(&mut self) -> Result<Vec<u8>, Fault> {
        if self.unread == 0 {
            return Ok(Vec::new());
        }
        let buffered = within(self.silence_limit, self.output.fill_buf()).await?;
        let piece = buffered[..self.unread.min(buffered.len() as u64) as usize].to_vec();
        self.output.consume(piece.len());
        self.unread -= piece.len() as u64;
        self.contact.note();
        if piece.is_empty() {
            Err(cut(format_args!("{} bytes did not arrive", self.unread)))
        } else {
            Ok(piece)
        }
    }

    /// The whole frame.
    pub(crate) async fn bytes(&mut self) -> Result<Vec<u8>, Fault> {
        if self.unread > LONGEST_FRAME {
            return Err(cut("its answer is too long"));
        }
        let mut bytes = Vec::new();
        while self.unread > 0 {
            bytes.extend(self.piece().await?);
        }
        Ok(bytes)
    }

    pub(crate) async fn text(&mut self) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).into_owned())
    }

    async fn save(&mut self, path: &Path) -> Result<(), Fault> {
        let mut file = tokio::fs::File::create(path).await.doing("write", path)?;
        while self.unread > 0 {
            file.write_all(&self.piece().await?).await.doing("write", path)?;
        }
        Ok(file.flush().await.doing("write", path)?)
    }

    /// Each of the remaining frames, with its text. One named `pack` goes into that file.
    pub(crate) async fn finish(mut self, pack: Option<&Path>) -> Result<Vec<(String, String)>, Fault> {
        let mut frames = Vec::new();
        while let Some(word) = self.next().await? {
            let text = match pack.filter(|_| word == "pack") {
                Some(file) => self.save(file).await.map(|()| String::new())?,
                None => self.text().await?,
            };
            frames.push((word, text));
        }
        Ok(frames)
    }
}

/// The text of the frame named `word`, if there is one.
pub(crate) fn find<'a>(frames: &'a [(String, String)], word: &str) -> Option<&'a str> {
    frames.iter().find(|(name, _)| name == word).map(|(_, text)| text.as_str())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::ffi::OsStringExt;
    use std::process::{Command, Stdio};

    use super::*;

    fn through_a_shell(input: &str) -> std::process::Output {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &compact(&[WORDS, r#"printf '%s\0' "$@""#])])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        shell.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        shell.wait_with_output().unwrap()
    }

    #[test]
    fn every_word_arrives_as_it_is() {
        let every_byte = OsString::from_vec((1..=255).collect());
        let words = ["", " a\n\n", "$(exit) `exit` '\"", "\\c\\0101%s", "\u{1}7"].map(OsString::from);
        let words = [&words[..], &[every_byte]].concat();
        let expected =
            Vec::from_iter(words.iter().flat_map(|word| [word.as_encoded_bytes(), b"\0"].concat()));
        assert_eq!(through_a_shell(&encode(&words)).stdout, expected);
    }

    #[test]
    fn words_that_are_cut_short_run_nothing() {
        let whole = encode(&["one", "two"]);
        for length in 0..whole.len() {
            let output = through_a_shell(&whole[..length]);
            assert!(!output.status.success() && output.stdout.is_empty(), "{length}");
        }
    }

    fn reply(bytes: &'static [u8]) -> Reply {
        let output = BufReader::new(Box::new(bytes) as _);
        let (input, contact) = (Box::new(tokio::io::sink()), Contact::default());
        Reply {
            input,
            output,
            contact,
            unread: 0,
            silence_limit: SILENCE_LIMIT,
            _keeps_open: Box::new(|_, _| ()),
        }
    }

    #[tokio::test]
    async fn a_reply_that_lacks_any_of_its_end_is_cut() {
        let whole = b"beat 0\nstate 3\nabcdone 0\n";
        assert_eq!(reply(whole).finish(None).await.unwrap(), [("state".to_owned(), "abc".to_owned())]);
        for length in 0..whole.len() {
            assert!(matches!(reply(&whole[..length]).finish(None).await, Err(Fault::Cut(_))), "{length}");
        }
    }
}
