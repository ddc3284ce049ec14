//! From files and flags to checked, trusted settings.

mod assignment;
mod claude;
mod document;
pub(crate) mod files;
pub(crate) mod frozen;
pub(crate) mod json_schema;
mod layers;
mod limits;
mod resolved;
mod roles;
mod schema;
pub(crate) mod secrets;
mod sources;
pub(crate) mod teams;
pub(crate) mod text;
pub(crate) mod trust;
mod validate;
mod values;

pub use document::read_json_settings;
pub(crate) use layers::Layers;
pub(crate) use resolved::{AgentConfig, Argument, Config};
pub(crate) use schema::{AUTO, Catalog, StrategyFacts};
pub use schema::{Sensitivity, Setting, SettingKind};
pub(crate) use sources::{ConfigInputs, ConfigSources};
pub use teams::TeamTask;
