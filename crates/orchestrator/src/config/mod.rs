//! From files and flags to checked, trusted settings.
//!
//! `files` reads each file as `Layers`, checked against the `schema`. `trust` asks about those that came with
//! the repository. The layers resolve to a `Config`, of which a session's record holds a `frozen` copy.

mod assignment;
mod bounds;
mod catalog;
mod claude;
mod document;
pub(crate) mod files;
#[cfg(test)]
mod fixture;
pub(crate) mod frozen;
pub(crate) mod json_schema;
mod layers;
mod limits;
mod normalize;
mod real_keys;
mod resolved;
mod role_file;
mod roles;
mod schema;
pub(crate) mod secrets;
mod sensitive;
mod setting;
mod sources;
mod team_task;
pub(crate) mod teams;
pub(crate) mod text;
mod trust;
mod validate;
mod values;

pub(crate) use catalog::{AUTO, Catalog, StrategyFacts};
pub use document::read_json_settings;
pub(crate) use layers::Layers;
pub(crate) use real_keys::RealKeys;
pub(crate) use resolved::{AgentConfig, Argument, Config, NetworkConfig, Pace, ProviderConfig};
pub use setting::{Sensitivity, Setting, SettingKind};
pub(crate) use sources::{ConfigInputs, ConfigSources};
pub use team_task::TeamTask;
pub(crate) use trust::Trust;
