//! Making the paths in a variable's value lead to the session's files in place of another checkout's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::project::Home;

/// What can end a path in a value such as `-I/a/include --require=/a/b.js`.
const ENDS: &[u8] = b": \t\n,;\"'])";

/// Files that a search path can name in the place of a folder.
const ARCHIVES: &[&str] = &["egg", "jar", "whl", "zip"];

pub(super) struct Redirect {
    /// The folders with code that is not the session's.
    pub(super) checkouts: Vec<PathBuf>,
    /// One of those: each of its children is a checkout.
    pub(super) sessions: PathBuf,
    /// strawpot's home and the user's, either of which may lie in a checkout.
    pub(super) home: PathBuf,
    pub(super) users_home: Option<PathBuf>,
    /// The session's own working directory.
    pub(super) own: PathBuf,
}

/// What becomes of one path in a value.
enum Fate {
    /// It leads into no checkout.
    Elsewhere,
    Moved(PathBuf),
    /// A plain file that the session lacks, such as a key, is needed where it is. And a folder that
    /// holds a checkout, or links into one, has no counterpart in the session.
    Stays,
}

impl Redirect {
    /// The rest of `path` below the checkout that it lies in.
    fn inside<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        if path.starts_with(&self.own) {
            return None;
        }
        if let Ok(rest) = path.strip_prefix(&self.sessions) {
            let mut names = rest.components();
            return names.next().map(|_| names.as_path());
        }
        let rests =
            self.checkouts.iter().filter_map(|checkout| Some((checkout, path.strip_prefix(checkout).ok()?)));
        let (checkout, rest) = rests.min_by_key(|(_, rest)| rest.as_os_str().len())?;
        // In a repository of dotfiles, most of what lies below its top is none of its business.
        let holds_home = self.users_home.as_ref().is_some_and(|home| home.starts_with(checkout));
        let is_others = (path.starts_with(&self.home) && !checkout.starts_with(&self.home))
            || rest.starts_with(".git")
            || (holds_home && (rest.as_os_str().is_empty() || !self.own.join(rest).exists()));
        (!is_others).then_some(rest)
    }

    pub(super) fn is_in_a_checkout(&self, path: &Path) -> bool {
        self.inside(path).is_some()
    }

    /// Whether code is found in the checkout by searching `folder`, which lies outside it.
    fn is_a_way_in(&self, folder: &Path) -> bool {
        let links_in = |child: &PathBuf| {
            child.read_link().is_ok_and(|target| self.is_in_a_checkout(&without_dots(&folder.join(target))))
        };
        self.checkouts.iter().any(|checkout| checkout.parent() == Some(folder))
            || strawpot_fs::children(folder).unwrap_or_default().iter().any(links_in)
    }

    fn fate(&self, path: &Path, is_searched: bool) -> Fate {
        let path = &without_dots(path);
        // A link may lead into the checkout, or from there out of it.
        let real = self.inside(path).is_none().then(|| Home::resolve(path));
        let Some(rest) = self.inside(real.as_deref().unwrap_or(path)) else {
            // The system's folders are long, and lead to nobody's checkout.
            let is_users = !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|it| path == Path::new(it));
            return if is_searched && is_users && self.is_a_way_in(path) {
                Fate::Stays
            } else {
                Fate::Elsewhere
            };
        };
        let moved: PathBuf = self.own.components().chain(rest.components()).collect();
        let is_data =
            path.metadata().is_ok_and(|found| !found.is_dir() && found.permissions().mode() & 0o111 == 0);
        let is_code = is_searched && path.extension().is_some_and(|end| ARCHIVES.iter().any(|it| end == *it));
        if is_data && !is_code && !moved.exists() { Fate::Stays } else { Fate::Moved(moved) }
    }

    /// The new value, and whether it still leads into a checkout. `is_searched` says that it lists
    /// folders in which code is looked for.
    pub(super) fn value(&self, value: &OsStr, is_searched: bool) -> (OsString, bool) {
        let mut new = Vec::new();
        let mut rest = value.as_bytes();
        let mut leads_out = false;
        while let Some(start) = start_of_path(rest) {
            // A checkout's own path may hold a space or a colon.
            let tops = self.checkouts.iter().chain([&self.own]).map(|top| top.as_os_str().as_bytes());
            let known = tops.filter(|top| rest[start..].starts_with(top)).map(<[u8]>::len).max().unwrap_or(0);
            let length = rest[start + known..].iter().position(|byte| ENDS.contains(byte));
            let end = length.map_or(rest.len(), |length| start + known + length);
            let path = &rest[start..end];
            new.extend(&rest[..start]);
            match self.fate(OsStr::from_bytes(path).as_ref(), is_searched) {
                Fate::Moved(moved) => {
                    new.extend(moved.as_os_str().as_bytes());
                    new.extend(path.ends_with(b"/").then_some(b'/'));
                }
                fate => {
                    leads_out |= matches!(fate, Fate::Stays);
                    new.extend(path);
                }
            }
            rest = &rest[end..];
        }
        new.extend(rest);
        (OsString::from_vec(new), leads_out)
    }
}

fn without_dots(path: &Path) -> PathBuf {
    if path.iter().any(|name| name == "..") { Home::resolve(path) } else { path.to_owned() }
}

/// Where the first full path begins: at the start of a word, after `=` or a flag such as `-I`, or in a
/// URL that names no host, such as `file:///a`.
fn start_of_path(text: &[u8]) -> Option<usize> {
    let mut offset = 0;
    for word in text.split(|byte| ENDS.contains(byte)) {
        let after_flag = word.iter().position(|byte| b"/=".contains(byte)).filter(|_| word.starts_with(b"-"));
        let is_start = |at: &usize| {
            word[*at] == b'/'
                && (after_flag == Some(*at) || word[..*at].last().is_none_or(|last| b"=@[(".contains(last)))
        };
        if let Some(first) = (0..word.len()).find(is_start) {
            let slashes = word[first..].iter().take_while(|byte| **byte == b'/').count();
            if slashes != 2 {
                return Some(offset + first + slashes - 1);
            }
        }
        offset += word.len() + 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirected(value: &str) -> String {
        let redirect = Redirect {
            checkouts: vec!["/no such/project".into(), "/no-home/worktrees/h".into()],
            sessions: "/no-home/worktrees/h".into(),
            home: "/no-home".into(),
            users_home: None,
            own: "/no-home/worktrees/h/s".into(),
        };
        let new = redirect.value(value.as_ref(), false).0.into_string().unwrap();
        new.replace("/no-home/worktrees/h/s", "OWN")
    }

    #[test]
    fn every_path_into_a_checkout_is_moved_and_no_other() {
        assert_eq!(redirected("/no such/project/.venv/bin:/bin:/no such/project"), "OWN/.venv/bin:/bin:OWN");
        assert_eq!(
            redirected("-I/no such/project/include --require=/no such/project/a.js"),
            "-IOWN/include --require=OWN/a.js"
        );
        assert_eq!(
            redirected("@/no such/project/args [/no such/project] --map=a/b=/no such/project/c"),
            "@OWN/args [OWN] --map=a/b=OWN/c"
        );
        assert_eq!(redirected("sqlite:////no such/project/db/"), "sqlite:///OWN/db/");
        assert_eq!(
            redirected("/no-home/worktrees/h/other/src:/no-home/worktrees/h/s/src"),
            "OWN/src:OWN/src"
        );
        for other in [
            "/no such/project-2/src",
            "/no such/project/.git/x",
            "https://no such/project",
            "https://host:80/no such/project",
            "image/no such/project",
            "",
            "/",
        ] {
            assert_eq!(redirected(other), other);
        }
    }
}
