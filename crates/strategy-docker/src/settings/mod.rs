//! The `[docker]` table.

mod mount;
mod values;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strawpot_orchestrator::{
    ConfigProblem, Sensitivity, Setting, SettingKind, Source, StrategyError, StrategyResult,
};

pub(crate) use self::mount::{Mount, MountSource};
pub(crate) use self::values::{Cpus, Ids, ImageName, Memory, Network, Pids, Port, User};
use crate::engine::Address;

/// How the session's files get into the container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transfer {
    Bind,
    Copy,
}

pub(crate) fn keys() -> Vec<Setting> {
    use Sensitivity::{Always, IfOverriding, Unless};
    use SettingKind::{Choice, Text, Texts, Variables, Word, Words};

    /// Empty text unsets what an earlier file has set.
    fn valid<T: FromStr<Err = String>>(text: &str) -> Result<(), String> {
        parse::<T>(text).map(drop)
    }
    vec![
        Setting::new("host", Text, Always)
            .about("The engine's address, written like DOCKER_HOST.")
            .checked_by(valid::<Address>),
        Setting::new("image", Text, Always)
            .about("The image to run. It is pulled if the engine lacks it.")
            .checked_by(valid::<ImageName>),
        Setting::new("dockerfile", Text, Always).about("A Dockerfile to build, in place of an image."),
        Setting::new("context", Text, Always).about("The build context of the Dockerfile."),
        Setting::new("devcontainer", Text, IfOverriding).about("The devcontainer.json to read, or none."),
        Setting::new("network", Text, Unless(&["none"]))
            .about("bridge, none, or the name of a network.")
            .checked_by(valid::<Network>)
            .with_default("bridge"),
        Setting::new("env", Variables, Always)
            .about("NAME passes your value on; NAME=value sets one.")
            .with_default(json!([])),
        Setting::new("mounts", Texts, Always)
            .about("SOURCE:TARGET, read-only unless it ends in :rw.")
            .checked_by(valid::<Mount>)
            .with_default(json!([])),
        Setting::new("ports", Words, Always)
            .about("Ports to publish on loopback, such as 3000 or 8080:3000.")
            .checked_by(valid::<Port>)
            .with_default(json!([])),
        Setting::new("cpus", Word, IfOverriding)
            .about("How many cores it may use.")
            .checked_by(valid::<Cpus>),
        Setting::new("memory", Word, IfOverriding)
            .about("How much memory it may use, such as 4g.")
            .checked_by(valid::<Memory>),
        Setting::new("pids", Word, IfOverriding)
            .about("How many processes and threads it may have.")
            .checked_by(valid::<Pids>)
            .with_default(Pids::DEFAULT.0.to_string()),
        Setting::new("user", Word, Always)
            .about("A name from the image, UID or UID:GID. By default, you.")
            .checked_by(valid::<User>),
        Setting::new("transfer", Choice(vec!["auto", "bind", "copy"]), IfOverriding)
            .about("Whether the files are mounted, or copied into a volume.")
            .with_default("auto"),
    ]
}

fn parse<T: FromStr<Err = String>>(text: &str) -> Result<Option<T>, String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose()
}

/// For settings that are each valid, but cannot be used together or here.
pub(crate) fn unusable(message: impl Into<String>) -> StrategyError {
    ConfigProblem::new(Source::Flag("[docker]"), message).into()
}

pub(crate) struct Settings {
    pub(crate) host: Option<Address>,
    pub(crate) image: Option<ImageName>,
    pub(crate) dockerfile: Option<String>,
    pub(crate) context: Option<String>,
    pub(crate) devcontainer: Option<String>,
    pub(crate) network: Network,
    /// `NAME` or `NAME=value`.
    pub(crate) env: Vec<String>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) ports: Vec<Port>,
    pub(crate) cpus: Option<Cpus>,
    pub(crate) memory: Option<Memory>,
    pub(crate) pids: Pids,
    pub(crate) user: Option<User>,
    /// `None` for `auto`.
    pub(crate) transfer: Option<Transfer>,
}

impl Settings {
    pub(crate) fn read(table: &Value) -> StrategyResult<Self> {
        let text = |key| texts(table, key).map(str::trim).find(|text| !text.is_empty()).map(str::to_owned);
        let settings = Self {
            host: parsed(table, "host")?.pop(),
            image: parsed(table, "image")?.pop(),
            dockerfile: text("dockerfile"),
            context: text("context"),
            devcontainer: text("devcontainer"),
            network: parsed(table, "network")?.pop().unwrap_or_default(),
            env: texts(table, "env").map(str::to_owned).collect(),
            mounts: parsed(table, "mounts")?,
            ports: parsed(table, "ports")?,
            cpus: parsed(table, "cpus")?.pop(),
            memory: parsed(table, "memory")?.pop(),
            pids: parsed(table, "pids")?.pop().unwrap_or(Pids::DEFAULT),
            user: parsed(table, "user")?.pop(),
            transfer: Transfer::deserialize(&table["transfer"]).ok(),
        };
        if settings.image.is_some() && settings.dockerfile.is_some() {
            return Err(unusable("`image` and `dockerfile` are both set; set one of them to \"\""));
        }
        if !settings.ports.is_empty() && ["none", "host"].contains(&settings.network.0.as_str()) {
            return Err(unusable(format!(
                "`ports` cannot be published with `network = {:?}`",
                settings.network.0
            )));
        }
        Ok(settings)
    }
}

fn texts<'a>(table: &'a Value, key: &str) -> impl Iterator<Item = &'a str> {
    let value = &table[key];
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

fn parsed<T: FromStr<Err = String>>(table: &Value, key: &str) -> StrategyResult<Vec<T>> {
    let values = texts(table, key).filter_map(|text| parse(text).transpose());
    values.map(|value| value.map_err(|expected| unusable(format!("`{key}` {expected}")))).collect()
}
