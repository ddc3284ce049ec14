//! The strategies that the program has registered.

use std::sync::Arc;

use super::isolation_strategy::IsolationStrategy;
use crate::config::{Catalog, StrategyFacts};
use crate::model::{Error, Result};

/// The registered strategies. The first is the default.
#[derive(Clone, Default)]
pub(crate) struct Strategies(Vec<Arc<dyn IsolationStrategy>>);

impl Strategies {
    pub(crate) fn add(&mut self, strategy: impl IsolationStrategy + 'static) {
        self.0.push(Arc::new(strategy));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &dyn IsolationStrategy> {
        self.0.iter().map(Arc::as_ref)
    }

    pub(crate) fn find(&self, name: &str) -> Result<&dyn IsolationStrategy> {
        self.find_shared(name).map(Arc::as_ref)
    }

    pub(crate) fn find_shared(&self, name: &str) -> Result<&Arc<dyn IsolationStrategy>> {
        self.0.iter().find(|strategy| strategy.name() == name).ok_or_else(|| Error::UnknownStrategy {
            name: name.to_owned(),
            known: self.iter().map(|strategy| strategy.name().to_owned()).collect(),
        })
    }

    /// Describes the strategies to `config`, which cannot name the trait.
    pub(crate) fn to_catalog(&self, automatic: Vec<&'static str>) -> Catalog {
        let describe = |strategy: Arc<dyn IsolationStrategy>| StrategyFacts {
            name: strategy.name(),
            protection: strategy.protection(),
            settings: strategy.settings(),
            obeys_files_of: Box::new(move |checkout| strategy.obeys_files_of(checkout)),
        };
        Catalog { strategies: self.0.iter().cloned().map(describe).collect(), automatic }
    }
}
