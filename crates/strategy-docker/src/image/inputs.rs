//! What a build depends on: the Dockerfile, its arguments, and the files that it takes from the context.
//!
//! In doubt a file counts, since a needless build costs only time.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use sha2::{Digest, Sha256};
use strawpot_fs::{Context as _, open_regular, walk};
use strawpot_orchestrator::{ConfigProblem, Source, StrategyResult};

use super::recipe::Build;
use crate::digest::add_content;

const LARGEST_FILE: usize = 4 << 20;
/// Docker refuses a longer one too.
const LONGEST_LINE: usize = 64 << 10;

pub(super) fn bases(build: &Build) -> StrategyResult<BTreeSet<String>> {
    Ok(super::bases::named_in(&instructions(&read(&build.dockerfile)?), &build.arguments))
}

/// `triggers` are the `ONBUILD` instructions of its base images.
pub(super) fn needs_context(build: &Build, triggers: &[String]) -> StrategyResult<bool> {
    Ok(!sources(&read(&build.dockerfile)?, triggers).is_empty())
}

pub(super) fn digest(build: &Build, triggers: &[String]) -> StrategyResult<String> {
    let dockerfile = read(&build.dockerfile)?;
    let mut digest = Sha256::new();
    digest.update(format!("{:?}", (&dockerfile, &build.arguments, &build.target)));
    let ignored = Ignored::read(build)?;
    for source in sources(&dockerfile, triggers) {
        let (start, pattern) = split_at_wildcard(&source);
        let start = build.context.join(start);
        // Docker follows a link that is named outright.
        let real = start.canonicalize().ok().filter(|_| start.is_symlink());
        for (root, start) in
            [(&build.context, &start)].into_iter().chain(real.iter().map(|real| (real, real)))
        {
            walk(start, |file, metadata| {
                let path = file.strip_prefix(root).unwrap_or(file);
                let is_wanted = pattern.as_ref().is_none_or(|pattern| covers(pattern, path));
                if !is_wanted {
                    return Ok(path.iter().count() < source.iter().count());
                }
                if ignored.has(path) {
                    return Ok(ignored.may_spare_below(path));
                }
                digest.update(format!("\0{path:?} {:o} ", metadata.mode()));
                if metadata.is_symlink() {
                    digest.update(std::fs::read_link(file).doing("read", file)?.as_os_str().as_bytes());
                } else if metadata.is_file() {
                    digest.update(metadata.len().to_be_bytes());
                    add_content(&mut digest, file).doing("read", file)?;
                }
                Ok(true)
            })?;
        }
    }
    Ok(hex::encode(&digest.finalize()[..8]))
}

/// A Dockerfile or a `.dockerignore`; empty if there is no such file.
fn read(file: &Path) -> StrategyResult<String> {
    let problem = |line, message: String| Err(ConfigProblem::new(Source::file(file, line), message).into());
    let mut bytes = Vec::new();
    match open_regular(file).and_then(|opened| opened.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
        Err(error) => return problem(None, format!("it cannot be read: {error}")),
        Ok(size) if size > LARGEST_FILE => {
            return problem(None, format!("it is larger than {} MiB", LARGEST_FILE >> 20));
        }
        Ok(_) => {}
    }
    let text = String::from_utf8_lossy(&bytes);
    if let Some(index) = text.lines().position(|line| line.len() > LONGEST_LINE) {
        return problem(Some(index + 1), format!("the line is longer than {} KiB", LONGEST_LINE >> 10));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The Dockerfile with one instruction on each line.
fn instructions(dockerfile: &str) -> String {
    let lines = dockerfile.lines().map(str::trim_end);
    let lines = lines.filter(|line| !line.is_empty() && !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.strip_suffix('\\').map_or([line, "\n"], |start| [start, ""])).collect()
}

/// The paths and patterns that `COPY`, `ADD` and `RUN --mount` take. An empty one is the whole context.
fn sources(dockerfile: &str, triggers: &[String]) -> Vec<PathBuf> {
    if dockerfile.lines().any(|line| line.trim().replace(' ', "").eq_ignore_ascii_case("#escape=`")) {
        return vec![PathBuf::new()];
    }
    let own = instructions(dockerfile);
    let all = own.lines().chain(triggers.iter().map(String::as_str));
    all.flat_map(sources_of_instruction).map(|source| cleaned(&source)).collect()
}

fn sources_of_instruction(line: &str) -> Vec<String> {
    let mut words = line.split_whitespace().peekable();
    // It runs if a later stage starts from this one.
    words.next_if(|word| word.eq_ignore_ascii_case("ONBUILD"));
    let instruction = words.next().unwrap_or_default().to_ascii_uppercase();
    let flags: Vec<_> = std::iter::from_fn(|| words.next_if(|word| word.starts_with("--"))).collect();
    match instruction.as_str() {
        "COPY" | "ADD" if !flags.iter().any(|flag| flag.starts_with("--from")) => {
            let rest = words.collect::<Vec<_>>().join(" ");
            let paths = serde_json::from_str(&rest).ok().or_else(|| shell_words::split(&rest).ok());
            let mut paths: Vec<String> = paths.unwrap_or_else(|| vec![String::new(); 2]);
            paths.pop();
            paths.retain(|path| !path.contains("://") && !path.starts_with("<<"));
            paths
        }
        "RUN" => flags.iter().filter_map(|flag| mounted_source(flag.strip_prefix("--mount=")?)).collect(),
        _ => Vec::new(),
    }
}

fn mounted_source(mount: &str) -> Option<String> {
    let field = |name| mount.split(',').find_map(|field| field.strip_prefix(name));
    let is_from_context = field("type=").is_none_or(|kind| kind == "bind") && field("from=").is_none();
    is_from_context.then(|| field("source=").or(field("src=")).unwrap_or_default().to_owned())
}

/// Relative to the context, which nothing leaves, and cut off where a variable or `**` makes it unknown.
fn cleaned(source: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(source).components() {
        match part {
            Component::Normal(name)
                if name.to_str().is_some_and(|name| name.contains('$') || name.contains("**")) =>
            {
                break;
            }
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}

fn split_at_wildcard(source: &Path) -> (PathBuf, Option<Pattern>) {
    let is_literal = |name: &&std::ffi::OsStr| !name.as_bytes().iter().any(|byte| b"*?[".contains(byte));
    let start: PathBuf = source.iter().take_while(is_literal).collect();
    let pattern = (start != source).then(|| pattern(&source.to_string_lossy())).flatten();
    (start, pattern)
}

fn pattern(text: &str) -> Option<Pattern> {
    Pattern::new(&text.replace("[^", "[!")).ok()
}

/// Whether `pattern` matches `path` or a folder above it.
fn covers(pattern: &Pattern, path: &Path) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    path.ancestors().any(|part| !part.as_os_str().is_empty() && pattern.matches_path_with(part, options))
}

/// The rules of `.dockerignore`, each with whether it excludes. The last that matches decides.
struct Ignored(Vec<(Pattern, bool)>);

impl Ignored {
    fn read(build: &Build) -> StrategyResult<Self> {
        let own = build.dockerfile.with_added_extension("dockerignore");
        let text = read(&if own.exists() { own } else { build.context.join(".dockerignore") })?;
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let rules = lines.filter_map(|line| {
            let (text, excludes) = line.strip_prefix('!').map_or((line, true), |rest| (rest.trim(), false));
            let rule = pattern(text.trim_start_matches("./").trim_matches('/'));
            Some((rule.or_else(|| pattern("**").filter(|_| !excludes))?, excludes))
        });
        Ok(Self(rules.collect()))
    }

    fn has(&self, path: &Path) -> bool {
        self.0.iter().rfind(|(pattern, _)| covers(pattern, path)).is_some_and(|(_, excludes)| *excludes)
    }

    fn may_spare_below(&self, folder: &Path) -> bool {
        self.0.iter().filter(|(_, excludes)| !excludes).any(|(pattern, _)| {
            let (start, _) = split_at_wildcard(Path::new(pattern.as_str()));
            start.starts_with(folder) || folder.starts_with(start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_taking_files_is_found() {
        let dockerfile = "FROM a\r\ncopy --chown=1 a \\\r\n  # why\r\n  ./b/ /to/\r\nADD [\"c d\", \"/to\"]\nCOPY --from=a x /x
            ADD https://example.com/x /x\nRUN --mount=type=cache,target=/c --mount=source=../e,target=/e true\nCOPY f/$NAME/g /";
        assert_eq!(sources(dockerfile, &[]), ["a", "b", "c d", "e", "f"].map(PathBuf::from));
    }

    #[test]
    fn only_files_that_reach_the_build_change_its_digest() {
        let context = tempfile::tempdir().unwrap();
        let write = |name: &str, content: &str| {
            let file = context.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, content).unwrap();
        };
        write("Dockerfile", "FROM a\nCOPY package*.json tools /to/");
        write(".dockerignore", "**/*.log\ntools/cache\n!tools/cache/keep");
        write("tools/cache/old", "");
        let dockerfile = context.path().join("Dockerfile");
        let build = Build { dockerfile, context: context.path().to_owned(), ..Build::default() };
        let cases = [
            ("package-lock.json", true),
            ("src/package.json", false),
            ("tools/run", true),
            ("tools/run.log", false),
            ("tools/cache/big", false),
            ("tools/cache/keep", true),
        ];
        for (name, counts) in cases {
            let before = digest(&build, &[]).unwrap();
            write(name, "new");
            assert_eq!(digest(&build, &[]).unwrap() != before, counts, "{name}");
        }
    }
}
