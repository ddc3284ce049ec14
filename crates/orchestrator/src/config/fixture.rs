//! What the unit tests of this folder start from.

use std::path::Path;

use super::catalog::{Catalog, StrategyFacts};
use super::layers::Layers;
use super::setting::{Sensitivity, Setting, SettingKind};
use super::sources::ConfigInputs;
use crate::model::Protection;

/// Three strategies: `worktree`, `none` and `box`. That last obeys the files of a checkout at `/obeyed`.
pub(super) fn inputs() -> ConfigInputs {
    let strategy = |name, protection, settings| StrategyFacts {
        name,
        protection,
        settings,
        obeys_files_of: Box::new(move |checkout| name == "box" && checkout == Path::new("/obeyed")),
    };
    let variables = Setting::new("env", SettingKind::Variables, Sensitivity::Always);
    let strategies = vec![
        strategy("worktree", Protection::Files, Vec::new()),
        strategy("none", Protection::Nothing, Vec::new()),
        strategy("box", Protection::Repository, vec![variables]),
    ];
    ConfigInputs { catalog: Catalog { strategies, automatic: Vec::new() }, ..ConfigInputs::default() }
}

/// The defaults, and over them a file of the user's own.
pub(super) fn users_layers<'a>(inputs: &'a ConfigInputs, toml: &str) -> Layers<'a> {
    let mut layers = Layers::defaults(inputs).unwrap();
    layers.add_toml(Path::new("user.toml"), toml).unwrap();
    layers
}
