//! One command in a container, as the engine sees it: its streams and its exit code.

use std::ffi::OsStr;
use std::io;
use std::time::{Duration, Instant};

use bollard::errors::Error as ApiError;
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use strawpot_fs::FileLock;
use strawpot_orchestrator::Stream;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, ReadHalf, WriteHalf};
use tokio::task::JoinSet;

use super::handle::Container;
use crate::engine::{ANSWER_LIMIT, found};
use crate::paths::WORKSPACE;

const LAUNCH: &str = include_str!("launch.sh");
const ANNOUNCEMENT: &[u8] = b"strawpot-launch:";
/// The engine always has some keys for detaching. Its own start with Ctrl-P, which agents use.
pub(crate) const DETACH_KEYS: &str = "ctrl-^,ctrl-],ctrl-^,ctrl-],ctrl-^,ctrl-]";
/// How long the engine may still call a process running after it has closed its streams.
const EXIT_LIMIT: Duration = Duration::from_secs(3);

pub(crate) type Input = WriteHalf<TokioIo<Upgraded>>;

/// Runs `command` in `folder` by way of launch.sh. The API carries only UTF-8, so other bytes are escaped.
pub(crate) fn launching(folder: &OsStr, command: &[&OsStr], terminal: bool) -> ExecConfig {
    let words = || std::iter::once(&folder).chain(command);
    let plain: Option<Vec<_>> = words().map(|word| word.to_str().map(str::to_owned)).collect();
    let flags = format!(
        "{} {}",
        if terminal { "terminal" } else { "" },
        if plain.is_none() { "escaped" } else { "" }
    );
    let escape = |byte: &u8| match byte {
        b'\\' | 0x80.. => format!("\\0{byte:03o}"),
        _ => char::from(*byte).to_string(),
    };
    let escaped = || words().map(|word| word.as_encoded_bytes().iter().map(escape).collect()).collect();
    let start = ["/bin/sh", "-c", LAUNCH, "sh", &flags].map(str::to_owned);
    ExecConfig {
        cmd: Some(start.into_iter().chain(plain.unwrap_or_else(escaped)).collect()),
        tty: Some(terminal),
        detach_keys: terminal.then(|| DETACH_KEYS.to_owned()),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    }
}

pub(crate) struct Exec {
    pub(crate) id: String,
    pub(crate) output: Output,
    pub(crate) input: Input,
}

impl Exec {
    pub(crate) async fn start(container: &Container, config: ExecConfig) -> Result<Self, ApiError> {
        let is_framed = config.tty != Some(true);
        // If there is no turn to be had, as on a full disk, nobody can pause it either.
        let turn = container.take_turn().await.ok().flatten();
        let id = container.engine.api.create_exec(&container.name, config).await?.id;
        let (reader, input) = tokio::io::split(container.engine.attach(&id, !is_framed).await?);
        Ok(Self { id, output: Output::new(reader, is_framed, turn), input })
    }

    /// Runs a command of our own to its end. Returns what it printed, and whether it succeeded.
    pub(crate) async fn run(container: &Container, command: &[&OsStr]) -> Result<(String, bool), ApiError> {
        let mut exec = Self::start(container, launching(WORKSPACE.as_ref(), command, false)).await?;
        let mut printed = match exec.output.launched().await? {
            Launched::Running { .. } => Vec::new(),
            Launched::Missing => return Ok((format!("the image has no {}", command[0].display()), false)),
            Launched::Failed(why) => return Ok((why, false)),
        };
        while let Some((_, bytes)) = exec.output.next().await?.filter(|_| printed.len() < 1 << 16) {
            printed.extend(bytes);
        }
        Ok((
            String::from_utf8_lossy(&printed).into_owned(),
            exit_code(container, &exec.id).await? == Ended::With(0),
        ))
    }
}

/// Gives the terminal of the exec `id` so many rows and columns.
pub(crate) async fn resize(container: &Container, id: &str, (rows, columns): (u16, u16)) {
    let _ =
        container.engine.api.resize_exec(id, ResizeExecOptions { h: rows.into(), w: columns.into() }).await;
}

#[derive(PartialEq, Eq)]
pub(crate) enum Ended {
    With(i32),
    NotYet,
    /// The engine no longer knows of it.
    Forgotten,
}

/// For an exec whose streams have ended.
pub(crate) async fn exit_code(container: &Container, id: &str) -> Result<Ended, ApiError> {
    let started = Instant::now();
    loop {
        let Some(exec) = found(container.engine.api.inspect_exec(id).await)? else {
            return Ok(Ended::Forgotten);
        };
        match exec.exit_code.filter(|_| exec.running != Some(true)) {
            Some(code) => return Ok(Ended::With(i32::try_from(code).unwrap_or(1))),
            None if started.elapsed() > EXIT_LIMIT => return Ok(Ended::NotYet),
            None => tokio::time::sleep(started.elapsed().min(Duration::from_millis(200))).await,
        }
    }
}

pub(crate) enum Launched {
    /// The id is the container's own.
    Running {
        pid: u32,
    },
    Missing,
    /// With what the engine or the shell said.
    Failed(String),
}

/// A terminal's bytes as they are, or else frames that each name their stream.
pub(crate) struct Output {
    reader: BufReader<ReadHalf<TokioIo<Upgraded>>>,
    is_framed: bool,
    /// The present frame, and how much of it is to come.
    frame: (Stream, usize),
    /// What was read while waiting for the announcement, and is the process's own.
    early: Vec<(Stream, Vec<u8>)>,
    /// Keeps the container from being paused before the announcement.
    turn: Option<FileLock>,
    /// How long the announcement may take.
    patience: Duration,
}

impl Output {
    fn new(reader: ReadHalf<TokioIo<Upgraded>>, is_framed: bool, turn: Option<FileLock>) -> Self {
        let reader = BufReader::with_capacity(1 << 16, reader);
        Self {
            reader,
            is_framed,
            frame: (Stream::Stdout, 0),
            early: Vec::new(),
            turn,
            patience: ANSWER_LIMIT,
        }
    }

    /// Reads up to the line in which launch.sh announces how it fared.
    pub(crate) async fn launched(&mut self) -> Result<Launched, ApiError> {
        let _turn = self.turn.take();
        let announced = tokio::time::timeout(self.patience, self.read_announcement()).await;
        Ok(announced.map_err(|_| ApiError::RequestTimeoutError)??)
    }

    async fn read_announcement(&mut self) -> io::Result<Launched> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        while let Some((stream, bytes)) = self.read().await?.filter(|_| stdout.len() < 1 << 16) {
            // The two streams are not in order, so the process's own stderr may come first.
            if stream == Stream::Stdout { &mut stdout } else { &mut stderr }.extend(bytes);
            let start = stdout.windows(ANNOUNCEMENT.len()).position(|window| window == ANNOUNCEMENT);
            let Some(rest) = start.map(|start| &stdout[start + ANNOUNCEMENT.len()..]) else { continue };
            let Some(end) = rest.iter().position(|byte| *byte == b'\n') else { continue };
            self.early = vec![(Stream::Stdout, rest[end + 1..].to_vec()), (Stream::Stderr, stderr)];
            let pid = String::from_utf8_lossy(&rest[..end]).trim().parse();
            return Ok(pid.map_or(Launched::Missing, |pid| Launched::Running { pid }));
        }
        Ok(Launched::Failed(String::from_utf8_lossy(&[stdout, stderr].concat()).trim().to_owned()))
    }

    /// Its stdout as a plain stream, with the task that feeds that.
    pub(crate) fn into_stdout(mut self) -> (DuplexStream, JoinSet<()>) {
        const BUFFER_SIZE: usize = 256 << 10;
        let (reader, mut writer) = tokio::io::duplex(BUFFER_SIZE);
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            while let Ok(Some((stream, bytes))) = self.next().await
                && (stream == Stream::Stderr || writer.write_all(&bytes).await.is_ok())
            {}
        });
        (reader, tasks)
    }

    pub(crate) async fn next(&mut self) -> io::Result<Option<(Stream, Vec<u8>)>> {
        match self.early.pop() {
            Some(early) => Ok(Some(early)),
            None => self.read().await,
        }
    }

    async fn read(&mut self) -> io::Result<Option<(Stream, Vec<u8>)>> {
        while self.is_framed && self.frame.1 == 0 && !self.reader.fill_buf().await?.is_empty() {
            let mut header = [0; 8];
            self.reader.read_exact(&mut header).await?;
            let [stream, _, _, _, length @ ..] = header;
            self.frame = (
                if stream == 1 { Stream::Stdout } else { Stream::Stderr },
                u32::from_be_bytes(length) as usize,
            );
        }
        let buffered = self.reader.fill_buf().await?;
        let count = if self.is_framed { buffered.len().min(self.frame.1) } else { buffered.len() };
        let bytes = buffered[..count].to_vec();
        self.reader.consume(count);
        self.frame.1 = self.frame.1.saturating_sub(count);
        Ok((count > 0).then_some((self.frame.0, bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Address, Endpoint, Engines};

    #[tokio::test]
    async fn a_command_that_the_engine_never_starts_is_given_up_with_its_turn() {
        let folder = tempfile::tempdir().unwrap();
        let (socket, turn) = (folder.path().join("socket"), folder.path().join("turn"));
        let listener = tokio::net::UnixListener::bind(&socket).unwrap();
        let accept_and_fall_silent = async {
            let (mut client, _) = listener.accept().await.unwrap();
            client.read_u8().await.unwrap();
            let answer = b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n";
            client.write_all(answer).await.unwrap();
            client
        };
        let engine = Engines::default().at(&Endpoint { address: Address::Unix(socket), tls: None }).unwrap();
        let (attached, _client) = tokio::join!(engine.attach("exec", false), accept_and_fall_silent);
        let (reader, _input) = tokio::io::split(attached.unwrap());
        let mut output = Output::new(reader, true, FileLock::try_acquire(&turn).unwrap());

        output.patience = Duration::from_millis(10);
        assert!(matches!(output.launched().await, Err(ApiError::RequestTimeoutError)));
        assert!(FileLock::try_acquire(&turn).unwrap().is_some());
    }
}
