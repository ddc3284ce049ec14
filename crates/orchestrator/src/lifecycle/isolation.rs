//! Settling how a session is isolated, before anything of it exists.

use std::ffi::OsString;

use crate::context::{AUTO, Context};
use crate::session::Record;
use crate::{Notice, Protection, Result, StrategyError, host};

impl Context {
    /// Checks that the host can provide the strategy, resolving `auto` and `confine` on the way.
    pub(crate) fn choose_isolation(
        &self,
        record: &mut Record,
        program: Option<&OsString>,
    ) -> Result<Vec<Notice>> {
        let asked = record.config.isolation.clone();
        let candidates = if asked == AUTO { &self.automatic[..] } else { &[asked.as_str()] };
        let mut notices = Vec::new();
        for (position, name) in candidates.iter().enumerate() {
            record.config.isolation = (*name).to_owned();
            record.environment.settings = record.config.strategy_table();
            self.home.place(&mut record.environment, name);
            let environment = self.unsealed(record, &record.environment)?;
            let check = self.strategy(name)?.check(&self.project, &environment, program);
            // A check may be a long download, and makes nothing that needs undoing.
            let checked = self.block_on(async {
                tokio::select! {
                    biased;
                    () = self.interrupt.raised() => Err(crate::Error::Interrupted),
                    checked = check => Ok(checked),
                }
            })?;
            match (checked, candidates.get(position + 1)) {
                (Err(StrategyError::Unavailable { problem, remedy }), Some(next)) => {
                    let (chosen, cause) = ((*next).to_owned(), format!("{problem}. {remedy}"));
                    notices.push(Notice::AutoPassedOver { chosen, passed_over: (*name).to_owned(), cause });
                }
                (checked, _) => {
                    checked?;
                    break;
                }
            }
        }
        let strategy = self.strategy(&record.config.isolation)?;
        let can_gain = matches!(strategy.protection(), Protection::Files | Protection::Repository);
        if can_gain && record.config.confine.unwrap_or(strategy.confines_by_default()) {
            match self.block_on(host::require_confinement()) {
                Err(StrategyError::Unavailable { problem, remedy }) if record.config.confine.is_none() => {
                    notices.push(Notice::NotConfined(format!("{problem}. {remedy}")));
                }
                available => record.environment.confine = available.map(|()| true)?,
            }
        }
        record.private = record.environment.confine || strategy.protection() > Protection::Files;
        Ok(notices)
    }
}
