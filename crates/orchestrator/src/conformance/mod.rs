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
mod lifecycle;

use std::path::Path;

use self::bench::Bench;
use crate::{Builder, Protection};

type Verdict = Result<(), String>;

/// A case applies to the strategies that protect at least this much.
type Case = (&'static str, Protection, fn(&Bench) -> Verdict);

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    pub passed: Vec<&'static str>,
    /// Each with what went wrong.
    pub failed: Vec<(&'static str, String)>,
}

/// Runs each case that applies to the default strategy of `builder`, in a new folder below `folder`.
pub async fn run(builder: impl Fn() -> Builder + Send + 'static, folder: &Path) -> Report {
    let (folder, runtime) = (folder.to_owned(), tokio::runtime::Handle::current());
    let all = tokio::task::spawn_blocking(move || {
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

/// Fails the case unless the two are equal.
macro_rules! same {
    ($actual:expr, $expected:expr) => {
        match (&$actual, &$expected) {
            (actual, expected) if actual == expected => {}
            (actual, expected) => {
                return Err(format!("{}: expected {expected:?}, found {actual:?}", stringify!($actual)))
            }
        }
    };
}
use same;

macro_rules! cases {
    ($($needs:ident: $($case:ident),+;)+) => {
        pub(super) const CASES: &[super::Case] = &[$($((stringify!($case), crate::Protection::$needs, $case)),+),+];
    };
}
use cases;
