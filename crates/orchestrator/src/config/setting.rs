//! How a config key is described: what values it takes, and when they need trust.

use serde_json::Value;

/// One config key.
#[derive(Clone, Debug)]
pub struct Setting {
    /// `*` stands for a name of the user's choosing.
    pub(super) path: Vec<&'static str>,
    pub(super) kind: SettingKind,
    pub(super) sensitivity: Sensitivity,
    pub(super) default: Option<Value>,
    pub(super) check: Option<Check>,
    pub(super) about: &'static str,
}

type Check = fn(&str) -> Result<(), String>;

/// What values a key takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingKind {
    /// True or false.
    Flag,
    /// A whole number, zero or more.
    Count,
    /// One text.
    Text,
    /// One of these words, in any case.
    Choice(Vec<&'static str>),
    /// Such as `90s` or `1h 30m`; a bare number means seconds.
    Duration,
    /// A list of texts. One text stands for a list of one.
    Texts,
    /// Text or a number, which becomes text.
    Word,
    /// A list of [`Self::Word`]s.
    Words,
    /// Paths inside the repository.
    Folders,
    /// Text that may hold these placeholders and no others.
    Template(&'static [&'static str]),
    /// A command line or argument list that may hold these placeholders.
    Command(&'static [&'static str]),
    /// An agent's argument list, in which a nested list is optional.
    Arguments,
    /// `NAME` or `NAME=value` entries, or a table. The values are never stored or shown.
    Variables,
    /// A team's tasks.
    Tasks,
    /// A whole number, one or more.
    PositiveCount,
}

/// When a value that comes from the repository needs the user's trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sensitivity {
    /// The value is harmless.
    Never,
    /// Unless it is empty and overrides nothing of the user's.
    Always,
    /// If it is one of these.
    OneOf(&'static [&'static str]),
    /// If it is none of these.
    Unless(&'static [&'static str]),
    /// If the user configured something else.
    IfOverriding,
    /// If it is lower than what the user configured.
    IfLowered,
    /// If one of its tasks has a command, or an agent as in [`Self::IfExposingKeys`].
    IfCommands,
    /// If it is false.
    IfOff,
    /// If it names a strategy that protects nothing, or less than the user's, or that would obey the repository.
    IfLessIsolated,
    /// If it is a choice that comes before the user's own, among choices that get stricter.
    IfLooser,
    /// If its list has an entry that the user's own lacks.
    IfAdding,
    /// If its list lacks an entry that the user's own has.
    IfDropping,
    /// If it names an agent that would get real keys in spite of the user's allow-list.
    IfExposingKeys,
    /// If it is higher than what the user configured, or else than the default. True is higher than false.
    IfRaised,
}

impl Setting {
    /// `key` is dotted, and for a strategy relative to its table.
    pub fn new(key: &'static str, kind: SettingKind, sensitivity: Sensitivity) -> Self {
        Self { path: key.split('.').collect(), kind, sensitivity, default: None, check: None, about: "" }
    }

    /// `check` sees the text, or each text of a list. Its error follows the key's name, as in "must be a size".
    pub fn checked_by(self, check: fn(&str) -> Result<(), String>) -> Self {
        Self { check: Some(check), ..self }
    }

    /// A sentence for the JSON schema, which editors show.
    pub fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    /// The value that the key has where nobody sets it.
    pub fn with_default(self, default: impl Into<Value>) -> Self {
        Self { default: Some(default.into()), ..self }
    }

    /// The same setting, as a key of `table`.
    pub(super) fn under(&self, table: &[&'static str]) -> Self {
        Self { path: [table, &self.path].concat(), ..self.clone() }
    }
}
