//! The suite that every [`IsolationStrategy`](crate::IsolationStrategy) must pass.
//!
//! It runs real sessions on real repositories, so the strategy's environments need `sh`, the usual
//! POSIX tools, `setsid` and `git`.
//!
//! ```no_run
//! # use strawpot_orchestrator::{IsolationStrategy, Orchestrator, conformance};
//! # async fn check(mine: impl IsolationStrategy + Clone + 'static, folder: &std::path::Path) {
//! let report = conformance::run(move || Orchestrator::builder().strategy(mine.clone()), folder).await;
//! assert!(report.failed.is_empty(), "{:#?}", report.failed);
//! # }
//! ```

mod bench;
mod capture;
mod case;
mod lifecycle;

use std::path::Path;

use self::bench::Bench;
use crate::api::Builder;
use crate::model::on_own_thread;

/// How a strategy did. Cases that need more protection than it offers are in neither list.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The names of the cases that passed.
    pub passed: Vec<&'static str>,
    /// The names of the cases that failed, each with what went wrong.
    pub failed: Vec<(&'static str, String)>,
}

/// Runs each case that applies to the default strategy of `builder`, in a new folder below `folder`.
pub async fn run(builder: impl Fn() -> Builder + Send + 'static, folder: &Path) -> Report {
    let (folder, runtime) = (folder.to_owned(), tokio::runtime::Handle::current());
    let all = on_own_thread(move || {
        let mut report = Report::default();
        for (name, needs, case) in lifecycle::CASES.iter().chain(capture::CASES) {
            let outcome = Bench::new(builder(), &folder.join(name), runtime.clone()).and_then(|bench| {
                if bench.protection()? >= *needs {
                    case(&bench).and(bench.clean_up()).map(|()| true)
                } else {
                    Ok(false)
                }
            });
            match outcome {
                Ok(ran) => report.passed.extend(ran.then_some(*name)),
                Err(problem) => report.failed.push((name, problem)),
            }
        }
        report
    });
    all.await
        .unwrap_or_else(|error| Report { passed: Vec::new(), failed: vec![("suite", error.to_string())] })
}
