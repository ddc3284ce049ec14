//! The `[kubernetes]` table.

use serde_json::{Value, json};
use strawpot_orchestrator::{
    ConfigProblem, Sensitivity, Setting, SettingKind, Source, StrategyError, StrategyResult,
};

/// Debian with git, and no agent.
const DEFAULT_IMAGE: &str = "buildpack-deps:bookworm-scm";
const DEFAULT_HISTORY: u64 = 50;
const DEFAULT_STORAGE: &str = "10Gi";

pub(crate) fn keys() -> Vec<Setting> {
    use Sensitivity::{Always, IfOverriding, Never};
    use SettingKind::{Count, Text, Texts, Variables, Word};
    vec![
        Setting::new("context", Text, Always)
            .about("The context in your kubeconfig. By default, the current one."),
        Setting::new("namespace", Text, Always)
            .about("Where the pods go. By default, the context's namespace.")
            .checked_by(|text| check(text, name)),
        Setting::new("image", Text, Always)
            .about("The image to run. It needs sh and git.")
            .with_default(DEFAULT_IMAGE),
        Setting::new("cpus", Word, IfOverriding)
            .about("How many cores each pod gets, such as 2 or 500m.")
            .checked_by(|text| check(text, cpus)),
        Setting::new("memory", Word, IfOverriding)
            .about("How much memory each pod gets, such as 4Gi.")
            .checked_by(|text| check(text, size)),
        Setting::new("env", Variables, Always)
            .about("NAME passes your value on; NAME=value sets one. Neither appears in the pod's spec.")
            .with_default(json!([])),
        Setting::new("secrets", Texts, Always)
            .about("Secrets of the namespace, whose keys become variables.")
            .checked_by(|text| check(text, name))
            .with_default(json!([])),
        Setting::new("storage_class", Text, Always)
            .about("Gives each session a volume of this class, so that its work outlasts its pod.")
            .checked_by(|text| check(text, name)),
        Setting::new("storage", Word, IfOverriding)
            .about("The size of that volume.")
            .checked_by(|text| check(text, size))
            .with_default(DEFAULT_STORAGE),
        Setting::new("history", Count, Never)
            .about("How many commits of each branch are sent; 0 sends all.")
            .with_default(DEFAULT_HISTORY),
        Setting::new("pod_template", Text, Always)
            .about("A YAML or JSON file with more of the pod's metadata and spec, or that text itself."),
    ]
}

/// For settings that cannot be used.
pub(crate) fn unusable(message: impl Into<String>) -> StrategyError {
    ConfigProblem::new(Source::Flag("[kubernetes]"), message).into()
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) context: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) image: String,
    /// As the API writes quantities, like `memory` and `storage`.
    pub(crate) cpus: Option<String>,
    pub(crate) memory: Option<String>,
    /// `NAME` or `NAME=value`.
    pub(crate) env: Vec<String>,
    pub(crate) secrets: Vec<String>,
    pub(crate) storage_class: Option<String>,
    pub(crate) storage: String,
    /// `None` for all of it.
    pub(crate) history: Option<usize>,
    pub(crate) pod_template: Option<String>,
}

type Parse = fn(&str) -> Result<String, &'static str>;

impl Settings {
    pub(crate) fn read(table: &Value) -> StrategyResult<Self> {
        // Empty text unsets what an earlier file has set.
        let texts = |key: &str| {
            let values = table[key].as_array().map_or(std::slice::from_ref(&table[key]), Vec::as_slice);
            values.iter().filter_map(Value::as_str).filter(|text| !text.trim().is_empty())
        };
        let all = |key: &str, parse: Parse| {
            let values =
                texts(key).map(|text| parse(text.trim()).map_err(|must| unusable(format!("`{key}` {must}"))));
            values.collect::<StrategyResult<Vec<_>>>()
        };
        let one = |key, parse| all(key, parse).map(|mut values| values.pop());
        let as_it_is: Parse = |text| Ok(text.to_owned());
        let history = table["history"].as_u64().unwrap_or(DEFAULT_HISTORY);
        Ok(Self {
            context: one("context", as_it_is)?,
            namespace: one("namespace", name)?,
            image: one("image", as_it_is)?.unwrap_or(DEFAULT_IMAGE.to_owned()),
            cpus: one("cpus", cpus)?,
            memory: one("memory", size)?,
            env: texts("env").map(str::to_owned).collect(),
            secrets: all("secrets", name)?,
            storage_class: one("storage_class", name)?,
            storage: one("storage", size)?.unwrap_or(DEFAULT_STORAGE.to_owned()),
            history: usize::try_from(history).ok().filter(|count| *count > 0),
            // Its indentation counts.
            pod_template: texts("pod_template").next().map(str::to_owned),
        })
    }
}

fn check(text: &str, parse: Parse) -> Result<(), String> {
    if text.trim().is_empty() { Ok(()) } else { parse(text.trim()).map(drop).map_err(str::to_owned) }
}

/// It becomes part of an address.
pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    if is_plain
        && text.len() <= 253
        && text.starts_with(char::is_alphanumeric)
        && text.ends_with(char::is_alphanumeric)
    {
        return Ok(text.to_owned());
    }
    Err("must be a name of small letters, digits, dots and dashes")
}

/// A number greater than zero, and what follows it.
fn amount(text: &str) -> Option<(f64, &str)> {
    let (number, unit) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(text.len()));
    Some((number.parse().ok().filter(|number| *number > 0.0)?, unit.trim_start()))
}

fn cpus(text: &str) -> Result<String, &'static str> {
    match amount(text) {
        Some((cores, "")) if (0.001..1e6).contains(&cores) => Ok(cores.to_string()),
        Some((thousandths, "m")) if (1.0..1e9).contains(&thousandths) => Ok(format!("{thousandths}m")),
        _ => Err("must be a number of cores, such as 2, 0.5 or 500m"),
    }
}

/// Docker's units are taken too. To Kubernetes itself, `512m` would be half a byte.
fn size(text: &str) -> Result<String, &'static str> {
    let in_units = |(number, unit): (f64, &str)| {
        let unit = unit.to_ascii_lowercase();
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|known| *known == unit.trim_end_matches('b').trim_end_matches('i'))?;
        let kibibytes = (number * 1024_f64.powi(power as i32) / 1024.0).ceil();
        (1024.0..1e15).contains(&kibibytes).then_some(kibibytes as u64)
    };
    let kibibytes =
        amount(text).and_then(in_units).ok_or("must be a size of 1Mi or more, such as 512Mi or 4Gi")?;
    let units = [(1 << 20, "Gi"), (1 << 10, "Mi")].into_iter();
    let (factor, unit) = units.into_iter().find(|(factor, _)| kibibytes % factor == 0).unwrap_or((1, "Ki"));
    Ok(format!("{}{unit}", kibibytes / factor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_mean_what_their_writer_meant() {
        for (written, meant) in
            [("512m", "512Mi"), ("4g", "4Gi"), ("4Gi", "4Gi"), ("1.5 GB", "1536Mi"), ("2097152", "2Mi")]
        {
            assert_eq!(size(written).as_deref(), Ok(meant));
        }
        for (written, meant) in [("2", "2"), ("0.5", "0.5"), ("500m", "500m")] {
            assert_eq!(cpus(written).as_deref(), Ok(meant));
        }
        for wrong in ["0", "-1", "lots", "1e9", "1.2.3", "NaN", "4x", "99999999999999999999999t"] {
            assert!(size(wrong).is_err() && cpus(wrong).is_err(), "{wrong}");
        }
        assert!(size("512").is_err());
    }

    #[test]
    fn a_name_cannot_lead_to_another_address() {
        assert!(name("team-a.1").is_ok());
        for wrong in ["..", "a/b", "a?b", "A", "-a", "a b"] {
            assert!(name(wrong).is_err(), "{wrong}");
        }
    }
}
