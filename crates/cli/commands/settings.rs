//! `config` and `trust`.

use serde_json::{Value, json};
use strawpot_orchestrator::{ConfigValue, Orchestrator};

use crate::failure::Outcome;
use crate::outcome::Code;
use crate::text::{clipped, one_line, padded, setting, source};
use crate::ui::{self, DIM, Ui};

/// Sources line up after values that are no longer than this.
const VALUE_COLUMN: usize = 52;

/// An object with an entry for each dotted key.
fn to_json(values: &[ConfigValue]) -> Value {
    values
        .iter()
        .map(|value| (value.key.clone(), json!({ "value": value.value, "source": value.source.to_string() })))
        .collect()
}

pub(super) async fn config(strawpot: &Orchestrator, ui: &Ui, role: Option<&str>) -> Outcome {
    let values = strawpot.config(role).await?;
    if ui.json {
        ui::print_json(&to_json(&values));
        return Ok(Code::Done);
    }
    for ConfigValue { key, value, source: origin, .. } in &values {
        let shown = value
            .as_str()
            .filter(|_| key.ends_with(".prompt"))
            .map_or_else(|| value.clone(), |prompt| clipped(prompt, 60).into());
        ui::answer(&format!(
            "{}  {DIM}# {}{DIM:#}",
            padded(&one_line(&format!("{key} = {shown}")), VALUE_COLUMN),
            source(origin)
        ));
    }
    Ok(Code::Done)
}

pub(super) fn schema(strawpot: &Orchestrator) -> Outcome {
    ui::print_json(&strawpot.config_schema());
    Ok(Code::Done)
}

pub(super) async fn trust(strawpot: &Orchestrator, ui: &Ui, trusted: bool) -> Outcome {
    let settings = strawpot.set_trust(trusted).await?;
    if ui.json {
        ui::print_json(&json!({ "trusted": trusted, "settings": to_json(&settings) }));
    } else if !trusted {
        ui::answer("This repository's settings are no longer trusted.");
    } else if settings.is_empty() {
        ui::answer("This repository has no settings that need trust.");
    } else {
        ui::answer(&format!(
            "Trusted, until they change:{}",
            settings.iter().map(|value| format!("\n  {}", setting(value))).collect::<String>()
        ));
    }
    Ok(Code::Done)
}
