//! The `image` or `build`, and the `features`, of a devcontainer.json.
//!
//! The file can be used without being trusted, so nothing in it may reach outside the checkout.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use strawpot_orchestrator::{ConfigProblem, Source, StrategyError, StrategyResult, read_json_settings};

use super::recipe::{Build, Features, Recipe};
use super::{features, inputs};
use crate::paths::WORKSPACE;
use crate::settings::unusable;

const USED: &[&str] = &["image", "build", "dockerFile", "context", "name", "$schema"];
const FOR_FEATURES: &[&str] = &["features", "overrideFeatureInstallOrder", "containerUser", "remoteUser"];
const USED_IN_BUILD: &[&str] = &["dockerfile", "dockerFile", "context", "args", "target"];

/// `chosen` is the `devcontainer` setting. A Dockerfile is built with no network if the session is `offline`.
pub(super) fn read(
    top: &Path,
    chosen: Option<&str>,
    offline: bool,
    notices: &mut Vec<String>,
) -> StrategyResult<Option<Recipe>> {
    let Some(path) = find(top, chosen)? else { return Ok(None) };
    let Some(Value::Object(keys)) = read_json_settings(&path)? else {
        return Err(unusable(format!("`devcontainer` names {}, which is no file", path.display())));
    };
    let file = File { top, path: &path };
    let build = match keys.get("build") {
        None | Some(Value::Null) => &Map::new(),
        Some(Value::Object(build)) => build,
        Some(_) => return Err(file.problem("`build` must be an object")),
    };
    let places = |key| [build.get(key), keys.get(key)].into_iter().flatten();
    let dockerfile = file.text("dockerfile", build.get("dockerfile").or(places("dockerFile").next()))?;
    let recipe = match (dockerfile, file.text("image", keys.get("image"))?) {
        (Some(dockerfile), _) => Recipe::Build(Build {
            dockerfile: file.inside(&dockerfile, Path::is_file)?,
            context: file
                .inside(&file.text("context", places("context").next())?.unwrap_or_default(), Path::is_dir)?,
            arguments: file.arguments(build.get("args"))?,
            target: file.text("target", build.get("target"))?,
            offline,
        }),
        (None, Some(image)) => {
            Recipe::Named(image.parse().map_err(|expected| file.problem(format!("`image` {expected}")))?)
        }
        (None, None) => {
            let compose =
                if keys.contains_key("dockerComposeFile") { " (Compose files are not read)" } else { "" };
            return Err(file.problem(format!(
                "it has no `image` and no `build.dockerfile`{compose}; set `docker.image` or `docker.dockerfile`"
            )));
        }
    };
    let builds = matches!(recipe, Recipe::Build(_));
    let has_features = !feature_names(&keys).is_empty();
    let is_for_features = |key: &str| has_features && FOR_FEATURES.contains(&key);
    let is_unused = |key: &&String| {
        !(USED.contains(&key.as_str()) || is_for_features(key))
            || *key == if builds { "image" } else { "build" }
    };
    let in_build = build.keys().filter(|key| builds && !USED_IN_BUILD.contains(&key.as_str()));
    let passed_over: Vec<_> =
        keys.keys().filter(is_unused).cloned().chain(in_build.map(|key| format!("build.{key}"))).collect();
    let mut notice = format!("The image comes from {}.", path.strip_prefix(top).unwrap_or(&path).display());
    if !passed_over.is_empty() {
        notice += &format!(" Its other keys are passed over: {}.", passed_over.join(", "));
    }
    notices.push(notice);
    file.add_features(recipe, &keys, offline, notices).map(Some)
}

fn feature_names(keys: &Map<String, Value>) -> Vec<&str> {
    let features = keys.get("features").and_then(Value::as_object);
    features.into_iter().flat_map(Map::keys).map(String::as_str).collect()
}

/// Whether features on top of `base` would see more than the `local` ones' own folders.
fn shows_checkout(base: &Recipe, local: &[PathBuf]) -> StrategyResult<bool> {
    let is_own_folder = |folder: &PathBuf| folder.parent().is_some_and(|it| it.starts_with(".devcontainer"));
    let copies_files = matches!(base, Recipe::Build(build) if inputs::needs_context(build, &[])?);
    Ok(copies_files || !local.iter().all(is_own_folder))
}

/// The places that the specification names, in its order.
fn find(top: &Path, chosen: Option<&str>) -> StrategyResult<Option<PathBuf>> {
    if let Some(chosen) = chosen {
        return Ok((chosen != "none").then(|| top.join(chosen)));
    }
    // A pipe counts, so that it is refused and not passed over.
    let is_there = |file: &Path| file.exists() && !file.is_dir();
    let usual = [".devcontainer/devcontainer.json", ".devcontainer.json"].map(|name| top.join(name));
    if let Some(file) = usual.into_iter().find(|file| is_there(file)) {
        return Ok(Some(file));
    }
    let folders = strawpot_fs::children(&top.join(".devcontainer"))?;
    let mut files: Vec<_> =
        folders.iter().map(|folder| folder.join("devcontainer.json")).filter(|file| is_there(file)).collect();
    if files.len() > 1 {
        let names: Vec<_> =
            files.iter().map(|file| file.strip_prefix(top).unwrap_or(file).to_string_lossy()).collect();
        return Err(unusable(format!("set `devcontainer` to one of {}", names.join(", "))));
    }
    Ok(files.pop())
}

struct File<'a> {
    top: &'a Path,
    path: &'a Path,
}

impl File<'_> {
    fn problem(&self, message: impl Into<String>) -> StrategyError {
        ConfigProblem::new(Source::file(self.path, None), message).into()
    }

    /// `base`, with the features among the file's `keys` if they can be added here.
    fn add_features(
        &self,
        base: Recipe,
        keys: &Map<String, Value>,
        offline: bool,
        notices: &mut Vec<String>,
    ) -> StrategyResult<Recipe> {
        let names = feature_names(keys);
        if names.is_empty() {
            return Ok(base);
        }
        if which::which(features::PROGRAM).is_err() {
            notices.push(format!(
                "The image lacks its `features`, since the `devcontainer` program that adds them is not installed \
                (`npm install -g @devcontainers/cli`): {}.",
                names.join(", ")
            ));
            return Ok(base);
        }
        let within = |path: &Path| Some(path.canonicalize().ok()?.strip_prefix(self.top).ok()?.to_owned());
        let mut local = Vec::new();
        for name in names.iter().filter(|name| name.starts_with(['.', '/'])) {
            local.extend(within(&self.inside(name, Path::is_dir)?));
        }
        if offline && shows_checkout(&base, &local)? {
            notices.push(format!(
                "The image lacks its `features`, since they are added with an open network and would see files of \
                your checkout: {}. If you trust them, run `devcontainer build --image-name NAME`, and set `docker.image`.",
                names.join(", ")
            ));
            return Ok(base);
        }
        let file = within(self.path).unwrap_or_else(|| ".devcontainer/devcontainer.json".into());
        let lock = format!("{}-lock.json", file.file_stem().unwrap_or_default().display());
        local.extend(within(&self.path.with_file_name(lock)));

        let mut keys = keys.clone();
        keys.retain(|key, _| FOR_FEATURES.contains(&key.as_str()));
        keys.values_mut().try_for_each(|value| self.expand_all(value))?;
        Ok(Recipe::WithFeatures(Box::new(base), Features { top: self.top.to_owned(), file, keys, local }))
    }

    /// Leaves nothing that another program would expand.
    fn expand_all(&self, value: &mut Value) -> StrategyResult<()> {
        match value {
            Value::String(text) => {
                *text = self.expand(text)?;
                if text.contains("${") {
                    Err(self.problem(format!("{text:?} cannot be filled in")))
                } else {
                    Ok(())
                }
            }
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand_all(item)),
            Value::Object(table) => table.values_mut().try_for_each(|item| self.expand_all(item)),
            _ => Ok(()),
        }
    }

    fn text(&self, key: &str, value: Option<&Value>) -> StrategyResult<Option<String>> {
        match value {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(self.expand(text.trim())?).filter(|text| !text.is_empty())),
            Some(_) => Err(self.problem(format!("`{key}` must be text in quotes"))),
        }
    }

    /// `${localEnv:NAME:default}` becomes its default: the file is not shown the user's variables.
    fn expand(&self, text: &str) -> StrategyResult<String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, (variable, after))) =
            rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            expanded += before;
            expanded += &match variable.splitn(3, ':').collect::<Vec<_>>()[..] {
                ["localWorkspaceFolder"] => self.top.to_string_lossy(),
                ["localWorkspaceFolderBasename"] => {
                    self.top.file_name().unwrap_or_default().to_string_lossy()
                }
                ["containerWorkspaceFolder"] => WORKSPACE.into(),
                ["localEnv" | "env", _, default] => default.into(),
                ["localEnv" | "env", _] => "".into(),
                _ => return Err(self.problem(format!("strawpot has no value for ${{{variable}}}"))),
            };
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// Each has a value, since for a bare name `docker build` would pass on the user's variable.
    fn arguments(&self, table: Option<&Value>) -> StrategyResult<Vec<String>> {
        let table = match table {
            None | Some(Value::Null) => return Ok(Vec::new()),
            Some(table) => table.as_object().ok_or_else(|| self.problem("`build.args` must be an object"))?,
        };
        let argument = |(name, value): (&String, &Value)| match value {
            Value::String(text) => Ok(format!("{name}={}", self.expand(text)?)),
            Value::Number(_) | Value::Bool(_) => Ok(format!("{name}={value}")),
            _ => Err(self.problem(format!("`build.args.{name}` must be text in quotes"))),
        };
        table.iter().map(argument).collect()
    }

    fn inside(&self, written: &str, is_right_kind: fn(&Path) -> bool) -> StrategyResult<PathBuf> {
        let path = self.path.parent().unwrap_or(self.top).join(written.replace('\\', "/"));
        match path.canonicalize().ok().filter(|real| is_right_kind(real)) {
            Some(real) if real.starts_with(self.top) => Ok(real),
            Some(_) => Err(self.problem(format!(
                "{written:?} is outside the checkout; to build from there, set `docker.dockerfile` and `docker.context`"
            ))),
            None => Err(self.problem(format!("it names {}, which is not there", path.display()))),
        }
    }
}
