//! Following one run of an agent: gathering what it reports, and keeping its entry up to date.

use std::sync::Arc;
use std::time::Duration;

use strawpot_fs::Context as _;

use super::knowledge::{Knowledge, SharedKnowledge};
use super::report_file::ReportFile;
use super::tally::Tally;
use super::terminal_watch::TerminalWatch;
use super::translator::Translator;
use super::typist::Typist;
use crate::environment::ProcessId;
use crate::model::{Activity, Exit, Report, Result, Terminal};
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::{Mailbox, Record};
use crate::strategy::AgentObserver;

/// Neither a file in a container nor a screen can wake us, so they are looked at this often.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What a look has found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum News {
    None,
    Changed,
    /// The agent has just come to need its user.
    AwaitsUser,
}

pub(crate) struct Follower {
    entry: AgentEntry,
    file: ReportFile,
    knowledge: SharedKnowledge,
    terminal: Option<TerminalWatch>,
    typist: Option<Typist>,
}

impl Follower {
    /// Creates the run's report file. `terminal` is the one that the agent gets, if that can be read.
    pub(super) fn new(
        record: &Record,
        entry: AgentEntry,
        observer: Option<Box<dyn AgentObserver>>,
        terminal: Option<Arc<dyn Terminal>>,
    ) -> Result<Self> {
        let path = entry.report_file(record);
        let typist =
            terminal.clone().filter(|_| !entry.is_guest).map(|it| Typist::new(it, Mailbox::of(record)));
        Ok(Self {
            file: ReportFile::create(&path).doing("create", &path)?,
            knowledge: SharedKnowledge::new(observer),
            terminal: entry.is_interactive.then(|| TerminalWatch::new(terminal)),
            typist,
            entry,
        })
    }

    pub(super) fn entry(&self) -> &AgentEntry {
        &self.entry
    }

    /// For the agent's stdout, if a driver can make sense of that.
    pub(super) fn translator(&self) -> Option<Translator> {
        self.knowledge.lock().observer.is_some().then(|| Translator::new(self.knowledge.clone()))
    }

    /// For an agent whose output would come again after a crash. A terminal's does not.
    pub(super) fn tally(&self, record: &Record) -> Result<Option<Tally>> {
        let (path, AgentEntry { is_guest, is_interactive, .. }) =
            (self.entry.tally_file(record), &self.entry);
        let is_needed = record.files.are_remote && !is_guest && !is_interactive;
        Ok(is_needed.then(|| Tally::open(&path).doing("create", &path)).transpose()?)
    }

    pub(super) fn begin(&mut self, record: &Record, process: ProcessId) -> Result<()> {
        self.entry.begin(record, process)
    }

    /// Takes in what is new, and types a message if the agent is ready for one.
    pub(super) fn look(&mut self) -> News {
        let was_awaiting = self.entry.awaits_user();
        let knowledge = self.knowledge.clone();
        let mut known = knowledge.lock();
        self.gather(&mut known);
        self.deliver(&mut known);
        let report = known.report.bounded();
        drop(known);
        if report == self.entry.report {
            return News::None;
        }
        self.entry.has_worked |= report.activity == Some(Activity::Working) || report.last_message.is_some();
        self.entry.report = report;
        // A full disk costs the status, and not the run. The run's end saves again, and says so.
        let _ = self.entry.save();
        if self.entry.awaits_user() && !was_awaiting { News::AwaitsUser } else { News::Changed }
    }

    /// For a run that is over, and whose output has been read. Returns its report, and whether that was saved.
    pub(super) fn end(mut self, exit: Option<Exit>) -> (Report, Result<()>) {
        let knowledge = self.knowledge.clone();
        let mut known = knowledge.lock();
        self.gather(&mut known);
        self.typist.iter_mut().for_each(Typist::end);
        self.entry.report = known.report.bounded();
        self.entry.exit = exit;
        let saved = self.entry.save();
        (self.entry.report, saved)
    }

    fn deliver(&mut self, known: &mut Knowledge) {
        let (Some(typist), Some(terminal)) = (&mut self.typist, &self.terminal) else { return };
        typist.check(known.report.activity);
        if terminal.is_safe_to_type(known)
            && typist.type_next()
            && known.report.activity == Some(Activity::Idle)
        {
            // The message begins a turn, which the next one waits for.
            known.report.activity = known.tells_when_idle().then_some(Activity::Working);
        }
    }

    fn gather(&mut self, known: &mut Knowledge) {
        self.file.read_new(|line| {
            known.report.take_line(line);
            known.observer.iter_mut().for_each(|observer| observer.hook(line, &mut known.report));
            self.entry.has_worked |= known.report.activity == Some(Activity::Working);
        });
        if let Some(terminal) = &mut self.terminal {
            terminal.look(known);
        }
    }
}

/// For recovery: takes in what agents have reported since their strawpot died.
pub(crate) fn gather_orphaned_reports(record: &Record) -> Result<()> {
    for mut entry in agent_runs::list(record) {
        if let Ok(mut file) = ReportFile::open(&entry.report_file(record)) {
            file.read_new(|line| entry.report.take_line(line));
            entry.report = entry.report.bounded();
            entry.save()?;
        }
    }
    Ok(())
}
