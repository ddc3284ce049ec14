//! Starting a process on the far side, where it owes nothing to the connection that started it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use strawpot_orchestrator::{ProcessSpec, StrategyError};

use super::run::Run;
use super::setting::variables;
use super::terminal::Terminal;
use crate::request::{AS_HELPER, COMMON, Request, WORDS, compact, encode};
use crate::{Channel, Fault, HOME, Link, WORKSPACE};

fn folder_of(run: &Run) -> String {
    format!("{HOME}/.strawpot-remote/runs/{}", run.id)
}

pub(super) struct Launch {
    program: OsString,
    request: Request,
}

impl Launch {
    /// `configured` are the strategy's variables.
    pub(super) fn new(
        run: &Run,
        process: &ProcessSpec,
        configured: &[String],
        has_input: bool,
    ) -> Result<Self, Fault> {
        let mut folder = PathBuf::from(WORKSPACE);
        folder.extend(&process.subfolder);
        let size = run.has_terminal().then(Terminal::size).map(|(rows, columns)| format!("{rows} {columns}"));
        let mut words = vec![folder.into_os_string(), size.unwrap_or_default().into()];
        let report = process.report.as_ref().map(|_| format!("{}/report", folder_of(run)));
        for (name, value) in variables(configured, process, report) {
            require_plain(&name)?;
            words.push(OsString::from_iter([&*name, "=".as_ref(), &value]));
        }
        words.extend(["--".into(), process.program.clone()].into_iter().chain(process.arguments.clone()));

        let mode = match (run.has_terminal(), has_input) {
            (true, _) => "terminal",
            (false, true) => "input",
            (false, false) => "pipes",
        };
        let become_ = ["{", WORDS, r#"} < "$STRAWPOT_RUN/command""#, include_str!("../scripts/become.sh")];
        let request = Request::new(&[include_str!("../scripts/launch.sh")])
            .set("id", &run.id)
            .set("mode", mode)
            .set("watch", compact(&[COMMON, include_str!("../scripts/watch.sh")]))
            .set("become", compact(&become_))
            .set("command", encode(&words));
        Ok(Self { program: process.program.clone(), request })
    }

    /// Returns the channel of its terminal, if the container's runtime has had to provide that.
    pub(super) async fn start(&self, link: &dyn Link, run: &Run) -> Result<Option<Channel>, Fault> {
        link.contact().persist(|| self.try_once(link, run)).await
    }

    async fn try_once(&self, link: &dyn Link, run: &Run) -> Result<Option<Channel>, Fault> {
        let (mut reply, mut terminal) = (self.request.send(link).await?, None);
        loop {
            match reply.next().await?.as_deref() {
                Some("running") => return Ok(terminal),
                Some("attach") => terminal = Some(attach(link, run).await?),
                _ => {
                    let (image, settings) = link.image();
                    return Err(Fault::Failed(StrategyError::Unavailable {
                        problem: format!("There is no program named {:?} in the image {image}", self.program),
                        remedy: format!(
                            "Use an image that has it ({settings}), or install it with `session.setup`."
                        ),
                    }));
                }
            }
        }
    }
}

async fn attach(link: &dyn Link, run: &Run) -> Result<Channel, Fault> {
    let folder = folder_of(run);
    let words = [format!("{folder}/watch"), folder, "attached".to_owned()];
    let mut channel =
        link.open(&Vec::from_iter(AS_HELPER.map(str::to_owned).into_iter().chain(words)), true).await?;
    let (rows, columns) = Terminal::size();
    (channel.resize)(rows, columns);
    Ok(channel)
}

fn require_plain(name: &OsStr) -> Result<(), StrategyError> {
    let bytes = name.as_encoded_bytes();
    let is_plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    if is_plain && bytes.first().is_some_and(|first| !first.is_ascii_digit()) {
        return Ok(());
    }
    Err(StrategyError::Unavailable {
        problem: format!("A shell cannot pass on a variable named {name:?}"),
        remedy: "Use only letters, digits and _ in its name, or take it out of `env`.".to_owned(),
    })
}
