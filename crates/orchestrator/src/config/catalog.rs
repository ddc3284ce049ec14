//! What config needs to know about the registered strategies.

use std::path::Path;

use super::setting::Setting;
use crate::model::Protection;

/// The value of `isolation` that takes the first strategy that the host can provide.
pub(crate) const AUTO: &str = "auto";

/// The registered strategies, without the trait.
#[derive(Default)]
pub(crate) struct Catalog {
    /// The first is the default.
    pub(crate) strategies: Vec<StrategyFacts>,
    /// The strategies that [`AUTO`] tries, in order.
    pub(crate) automatic: Vec<&'static str>,
}

/// The answers of one [`IsolationStrategy`](crate::IsolationStrategy) to its methods of the same names.
pub(crate) struct StrategyFacts {
    pub(crate) name: &'static str,
    pub(crate) protection: Protection,
    pub(crate) settings: Vec<Setting>,
    pub(crate) obeys_files_of: Box<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Catalog {
    pub(super) fn find(&self, name: &str) -> Option<&StrategyFacts> {
        self.strategies.iter().find(|strategy| strategy.name == name)
    }

    /// What an `isolation` setting promises: for `auto`, no more than its last resort.
    pub(crate) fn protection(&self, isolation: &str) -> Option<Protection> {
        let name = if isolation == AUTO { self.automatic.last()? } else { isolation };
        self.find(name).map(|strategy| strategy.protection)
    }
}
