//! The hosts that were refused and have not been allowed since: a file with one entry of an allow-list on each line.

use std::io;
use std::path::{Path, PathBuf};

use strawpot_fs::{FileLock, write_synced};
use tokio::sync::Mutex;

/// Later ones are refused all the same, but not listed.
const MOST: usize = 100;

/// The hosts in the file of [`Setup::blocked_file`](super::Setup::blocked_file), oldest first. This blocks.
pub fn blocked_hosts(file: &Path) -> Vec<String> {
    std::fs::read_to_string(file).unwrap_or_default().lines().map(str::to_owned).collect()
}

pub(super) struct BlockedList {
    file: PathBuf,
    /// As last read, so that a decision which is no news costs nothing.
    known: Mutex<Vec<String>>,
}

impl BlockedList {
    /// This blocks.
    pub(super) fn open(file: PathBuf) -> Self {
        Self { known: Mutex::new(blocked_hosts(&file)), file }
    }

    pub(super) async fn note(&self, entry: String, is_allowed: bool) {
        let mut known = self.known.lock().await;
        if !apply(&mut known, &entry, is_allowed) {
            return;
        }
        let file = self.file.clone();
        // A full disk changes no decision.
        if let Ok(Ok(saved)) = tokio::task::spawn_blocking(move || save(&file, &entry, is_allowed)).await {
            *known = saved;
        }
    }
}

/// Returns whether that has changed anything.
fn apply(hosts: &mut Vec<String>, entry: &str, is_allowed: bool) -> bool {
    match hosts.iter().position(|host| host == entry) {
        Some(position) if is_allowed => drop(hosts.remove(position)),
        None if !is_allowed && hosts.len() < MOST => hosts.push(entry.to_owned()),
        _ => return false,
    }
    true
}

/// Another gateway may share the file.
fn save(file: &Path, entry: &str, is_allowed: bool) -> io::Result<Vec<String>> {
    let _alone = FileLock::acquire(&file.with_added_extension("writer")).map_err(io::Error::other)?;
    let mut hosts = blocked_hosts(file);
    apply(&mut hosts, entry, is_allowed);
    write_synced(file, hosts.join("\n").as_bytes()).map_err(io::Error::other)?;
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn two_gateways_share_a_bounded_list_that_forgets_what_is_allowed_later() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("blocked");
        let (one, other) = (BlockedList::open(file.clone()), BlockedList::open(file.clone()));
        for (list, entry, is_allowed) in [
            (&one, "a", false),
            (&other, "b", false),
            (&one, "a", false),
            (&one, "c", true),
            (&other, "a", true),
        ] {
            list.note(entry.to_owned(), is_allowed).await;
        }
        assert_eq!(blocked_hosts(&file), ["b"]);

        let mut full: Vec<_> = (0..MOST).map(|number| number.to_string()).collect();
        assert!(!apply(&mut full, "one more", false));
    }
}
