//! The images that a Dockerfile starts from, whose `ONBUILD` instructions run as part of its build.

use std::collections::{BTreeMap, BTreeSet};

use strawpot_orchestrator::{Project, StrategyResult};

use super::pull;
use crate::engine::{Engine, found};
use crate::settings::ImageName;

/// What follows each `FROM`, other than earlier stages. `arguments` are the build's, as `NAME=value`.
pub(super) fn named_in(instructions: &str, arguments: &[String]) -> BTreeSet<String> {
    let given: BTreeMap<_, _> = arguments.iter().filter_map(|argument| argument.split_once('=')).collect();
    let (mut values, mut bases) = (BTreeMap::new(), BTreeSet::new());
    let (mut stages, mut in_a_stage) = (BTreeSet::from(["scratch".to_owned()]), false);
    for line in instructions.lines() {
        let mut words = line.split_whitespace().filter(|word| !word.starts_with("--"));
        match words.next().unwrap_or_default().to_ascii_uppercase().as_str() {
            "ARG" if !in_a_stage => {
                for word in words {
                    let (name, default) = word.split_once('=').unwrap_or((word, ""));
                    let value =
                        given.get(name).map_or_else(|| expand(default, &values), |value| (*value).to_owned());
                    values.insert(name, value);
                }
            }
            "FROM" => {
                let base = expand(words.next().unwrap_or_default(), &values);
                bases.extend((!stages.contains(&base.to_lowercase())).then_some(base));
                stages.extend(words.nth(1).map(str::to_lowercase));
                in_a_stage = true;
            }
            _ => {}
        }
    }
    bases
}

/// Fills in `$NAME`, `${NAME}` and `${NAME:-default}`. Anything else keeps its `$`, and so names no image.
fn expand(word: &str, values: &BTreeMap<&str, String>) -> String {
    /// Longer than any image's name. It keeps variables that double each other from filling the memory.
    const LONGEST: usize = 1024;
    let mut parts = word.trim_matches(['"', '\'']).split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
        let (variable, rest) = braced.unwrap_or_else(|| part.split_at(end));
        let (name, default) =
            variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
        let value =
            values.get(name).map(String::as_str).filter(|value| !value.is_empty() || default.is_none());
        expanded.extend([value.or(default).filter(|_| expanded.len() < LONGEST).unwrap_or("$"), rest]);
    }
    expanded
}

/// The `ONBUILD` instructions of a Dockerfile's bases.
#[derive(Default)]
pub(super) struct Triggers {
    pub(super) instructions: Vec<String>,
    /// The bases that the engine does not have, and whose instructions are therefore missing.
    pub(super) unknown: Vec<String>,
}

impl Triggers {
    pub(super) async fn of(bases: &BTreeSet<String>, engine: &Engine) -> StrategyResult<Self> {
        let mut triggers = Self::default();
        for base in bases {
            let image = match base.parse::<ImageName>() {
                Ok(name) => found(engine.api.inspect_image(&name.0).await)
                    .map_err(|error| engine.failed(&format!("look for the image {base}"), &error))?,
                Err(_) => None,
            };
            match image {
                Some(image) => triggers
                    .instructions
                    .extend(image.config.and_then(|config| config.on_build).unwrap_or_default()),
                None => triggers.unknown.push(base.clone()),
            }
        }
        Ok(triggers)
    }

    /// A failure is left to the build, which may not need that base, or may get it another way.
    pub(super) async fn pull_unknown(&self, engine: &Engine, project: &Project) {
        for name in self.unknown.iter().filter_map(|base| base.parse::<ImageName>().ok()) {
            let _ = pull::pull(engine, project, &name.tagged()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn bases_are_found_behind_variables_and_told_from_stages() {
        let dockerfile =
            "ARG A=a B\nARG C=\"$A-c\"\nFROM --platform=x $A:${B} AS One\nARG A=late\nFROM one\nFROM scratch
            from ${C}/${D:-d}\nFROM x$TARGETARCH";
        let bases = super::named_in(dockerfile, &["B=given".to_owned()]);
        assert_eq!(Vec::from_iter(bases), ["a-c/d", "a:given", "x$"]);
    }
}
