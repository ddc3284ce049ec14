//! `init`: a first config, fitted to the project's tools.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use strawpot_git::hooks;
use strawpot_orchestrator::{Orchestrator, Source, read_json_settings};

use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text::short_path;
use crate::ui::{self, CYAN, DIM, GREEN, Ui};

/// The file is shared by a team, so this does not depend on the machine.
const VERIFY_JOBS: usize = 4;

#[derive(Default)]
struct Fit {
    tools: Vec<&'static str>,
    setup: Vec<&'static str>,
    verify: Vec<&'static str>,
    include: Vec<&'static str>,
    /// Where the tools fetch packages from.
    hosts: Vec<&'static str>,
    has_hooks: bool,
}

impl Fit {
    /// No `setup` may write a lock file, or that would land as the session's work.
    fn of(top: &Path) -> Self {
        let has = |name: &str| top.join(name).exists();
        let mut fit = Self { include: vec![".env", ".env.*"], ..Self::default() };
        let mut add = |tool, setup: Option<&'static str>, verify: Option<&'static str>| {
            fit.tools.push(tool);
            fit.hosts.extend(hosts_of(tool));
            fit.setup.extend(setup);
            fit.verify.extend(verify);
        };
        if has("Cargo.toml") {
            add("Cargo", has("Cargo.lock").then_some("cargo fetch --locked"), Some("cargo test --workspace"));
        }
        if has("package.json") {
            let package = read_json_settings(&top.join("package.json")).ok().flatten().unwrap_or_default();
            let has_tests = package["scripts"]["test"]
                .as_str()
                .is_some_and(|script| !script.contains("no test specified"));
            let (tool, setup, verify) = match () {
                () if has("pnpm-lock.yaml") => ("pnpm", "pnpm install --frozen-lockfile", "pnpm test"),
                () if has("yarn.lock") => ("Yarn", "yarn install --frozen-lockfile", "yarn test"),
                () if has("package-lock.json") => ("npm", "npm ci", "npm test"),
                () => ("npm", "npm install --no-package-lock", "npm test"),
            };
            add(tool, Some(setup), has_tests.then_some(verify));
        }
        let python = read_text(&top.join("pyproject.toml")).unwrap_or_default();
        if has("uv.lock") || python.contains("[tool.uv") {
            let verify = if python.contains("pytest") {
                Some("uv run pytest")
            } else {
                has("tests").then_some("uv run python -m unittest discover -s tests")
            };
            add("uv", has("uv.lock").then_some("uv sync --locked"), verify);
        }
        if has("go.mod") {
            add("Go", Some("go mod download"), Some("go test ./..."));
        }
        if !fit.tools.contains(&"uv") && ["pyproject.toml", "requirements.txt"].into_iter().any(has) {
            fit.hosts.extend(hosts_of("pip"));
        }
        fit.include.extend(has("Cargo.toml").then_some("/target"));
        fit
    }

    fn config(&self) -> String {
        let key = |name: &str, values: &[&str], example: &str| match values {
            [] => format!("# {name} = [{example:?}]"),
            values => format!("{name} = {values:?}"),
        };
        let (setup, verify) =
            (key("setup", &self.setup, "make deps"), key("verify", &self.verify, "make test"));
        let (include, cache) = (
            &self.include,
            if self.include.contains(&"/target") { " With /target, builds start warm." } else { "" },
        );
        let hosts = if self.hosts.is_empty() { &["example.com"][..] } else { &self.hosts };
        let hooks = if self.has_hooks { "" } else { "# " };
        format!(
            r#"# strawpot's settings for this repository. Commit this file, and put your own
# in config.local.toml. `strawpot config` shows every key.

# worktree, overlay, docker, kubernetes, auto or none
# isolation = "worktree"

[session]
# ask, merge, squash, rebase, local, pr, auto, branch or discard
# merge_strategy = "ask"
# Runs in each new environment, before the agent
{setup}
# Must pass on the merged result before anything lands
{verify}
# How many waiting sessions are verified at once. Each run has its own ports, from
# $STRAWPOT_PORT. Use 1 if your tests share a database or a fixed port.
verify_jobs = {VERIFY_JOBS}
# Run pre-commit and commit-msg on the commits that strawpot makes
{hooks}commit_hooks = true
# How often a conflict or a failed verify goes back to the agent
# fix_attempts = 1

[worktree]
# Ignored files to copy into each session.{cache}
include = {include:?}

[network]
# open, allowlist or none. An allow-list also keeps the agent's key out of the session.
# access = "allowlist"
# The hosts that it lets through, beside the agent's own
# allow = {hosts:?}
"#
        )
    }
}

fn hosts_of(tool: &str) -> &'static [&'static str] {
    match tool {
        "Cargo" => &["crates.io", "index.crates.io", "static.crates.io"],
        "npm" | "pnpm" => &["registry.npmjs.org"],
        "Yarn" => &["registry.yarnpkg.com", "registry.npmjs.org"],
        "pip" | "uv" => &["pypi.org", "files.pythonhosted.org"],
        "Go" => &["proxy.golang.org", "sum.golang.org"],
        _ => &[],
    }
}

fn read_text(file: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    strawpot_fs::open_regular(file)?.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns false if the file is already there.
fn create(file: &Path, content: &str) -> std::io::Result<bool> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    match File::create_new(file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        created => {
            created?.write_all(content.as_bytes()).map(|()| true).inspect_err(|_| drop(fs::remove_file(file)))
        }
    }
}

fn ignore_local_config(rules: &Path) -> std::io::Result<()> {
    const RULE: &str = "config.local.toml";
    if create(rules, &format!("{RULE}\n"))? || rules.is_symlink() {
        return Ok(());
    }
    let text = read_text(rules)?;
    if text.lines().any(|line| line.trim().trim_start_matches('/') == RULE) {
        return Ok(());
    }
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    File::options().append(true).open(rules)?.write_all(format!("{gap}{RULE}\n").as_bytes())
}

pub(super) async fn init(strawpot: &Orchestrator, ui: &Ui) -> Outcome {
    let top = strawpot.project().top().to_owned();
    if strawpot.project().repository().is_none() {
        return Err(strawpot_orchestrator::Error::NotARepository(top).into());
    }
    if strawpot.project().repository().is_some_and(|found| found.current_checkout().is_none()) {
        return Err(Failure {
            hint: Some("Run it in one of its worktrees.".to_owned()),
            ..Failure::usage("no_checkout", "A config is committed, and there is no checkout here")
        });
    }
    let file = top.join(".strawpot/config.toml");
    let (target, shown) = (file.clone(), short_path(&file));
    let repository = strawpot.project().repository().cloned();
    let write = move || {
        let installed = |repository| hooks::that_check(repository, &top, &["pre-commit", "commit-msg"]);
        let installed = repository.as_ref().map(installed).transpose().map_err(std::io::Error::other)?;
        let fit = Fit { has_hooks: installed.is_some_and(|hooks| !hooks.is_empty()), ..Fit::of(&top) };
        let created = create(&target, &fit.config())?;
        if created {
            ignore_local_config(&target.with_file_name(".gitignore"))?;
        }
        Ok::<_, std::io::Error>(created.then_some(fit))
    };
    let written = tokio::task::spawn_blocking(write).await.map_err(std::io::Error::other)?;
    let Some(fit) =
        written.map_err(|error| std::io::Error::other(format!("Cannot write {shown}: {error}")))?
    else {
        return Err(Failure {
            hint: Some("It has not been touched. `strawpot config` shows what it sets.".to_owned()),
            ..Failure::usage("config_exists", format!("{shown} already exists"))
        });
    };
    // The user asked for these commands. Any others that the repository holds, they have not seen.
    let sensitive = strawpot.sensitive_settings().await?;
    let trusted =
        sensitive.iter().all(|value| matches!(&value.source, Source::File { path, .. } if *path == file));
    if trusted {
        strawpot.set_trust(true).await?;
    }
    if ui.json {
        let Fit { tools, setup, verify, include, hosts, has_hooks } = fit;
        let path = file.to_string_lossy();
        ui::print_json(
            &serde_json::json!({ "path": path, "tools": tools, "setup": setup, "verify": verify, "verify_jobs": VERIFY_JOBS, "include": include, "hosts": hosts, "commit_hooks": has_hooks, "trusted": trusted }),
        );
        return Ok(Code::Done);
    }
    let tools =
        if fit.tools.is_empty() { String::new() } else { format!(", for {}", fit.tools.join(" and ")) };
    let mut text = format!("{}Wrote{GREEN:#} {shown}{tools}", GREEN.bold());
    let hooks = Vec::from_iter(fit.has_hooks.then_some("run on strawpot's commits too"));
    for (name, values) in
        [("setup", &fit.setup), ("verify", &fit.verify), ("hooks", &hooks), ("include", &fit.include)]
    {
        text.extend((!values.is_empty()).then(|| format!("\n  {DIM}{name:7}{DIM:#}  {}", values.join(", "))));
    }
    if fit.verify.is_empty() {
        text += &format!("\n  {DIM}verify{DIM:#}   none found; until you set it there, work lands unchecked");
    }
    if !fit.hosts.is_empty() {
        text +=
            &format!("\n  {DIM}network{DIM:#}  open; it suggests an allow-list of {}", fit.hosts.join(", "));
    }
    ui.status(&format!(
        "{text}\n{DIM}Next:{DIM:#} read it, commit .strawpot, and {CYAN}strawpot start{CYAN:#}"
    ));
    Ok(Code::Done)
}
