//! Deciding which processes are an environment's when not all of them show its mark.

use std::collections::{BTreeMap, BTreeSet};

use nix::unistd::Pid;

use super::roster::Identity;
use super::table::Entry;

/// Whose mark a process shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shows {
    Ours,
    /// That of a session within ours, or of a helper that was set apart.
    Another,
    Nothing,
}

/// What has been learnt from one look at the process table to the next.
#[derive(Default)]
pub(super) struct Lineage {
    pub(super) known: BTreeSet<Identity>,
    /// Process groups that were ours a moment ago. A group's id is not reused while it has members.
    pub(super) groups: BTreeSet<Pid>,
}

impl Lineage {
    /// Those that show our mark or are known, their children, and the groups that they lead.
    pub(super) fn members<'a>(
        &mut self,
        table: &'a [Entry],
        shows: impl Fn(&Entry) -> Shows,
    ) -> Vec<&'a Entry> {
        let mut pending = Vec::new();
        let mut followers = BTreeMap::<Pid, Vec<&Entry>>::new();
        for entry in table {
            match shows(entry) {
                Shows::Another => {}
                Shows::Nothing if !self.knows(entry) => {
                    followers.entry(entry.parent).or_default().push(entry);
                    followers.entry(entry.group).or_default().push(entry);
                }
                _ => pending.push(entry),
            }
        }
        let mut members = BTreeMap::new();
        while let Some(entry) = pending.pop() {
            members.insert(entry.pid, entry);
            pending.extend(followers.remove(&entry.pid).unwrap_or_default());
        }
        let is_our_group = |group: &Pid| members.contains_key(group) || self.groups.contains(group);
        self.groups = members.values().map(|entry| entry.group).filter(is_our_group).collect();
        self.known.extend(members.values().map(|entry| (entry.pid, entry.birth.clone())));
        members.into_values().collect()
    }

    fn knows(&self, entry: &Entry) -> bool {
        self.groups.contains(&entry.group) || self.known.contains(&(entry.pid, entry.birth.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a process's id, its parent, its group and what it shows.
    fn members(lineage: &mut Lineage, rows: &[(i32, i32, i32, Shows)]) -> Vec<i32> {
        let entry = |&(pid, parent, group, _): &(i32, i32, i32, Shows)| {
            let [pid, parent, group] = [pid, parent, group].map(Pid::from_raw);
            Entry { pid, parent, group, birth: String::new(), has_variable: false }
        };
        let shows = |entry: &Entry| rows.iter().find(|row| row.0 == entry.pid.as_raw()).unwrap().3;
        let table: Vec<_> = rows.iter().map(entry).collect();
        lineage.members(&table, shows).iter().map(|entry| entry.pid.as_raw()).collect()
    }

    #[test]
    fn a_marked_process_brings_in_neither_its_parent_nor_a_group_that_it_does_not_lead() {
        let rows = [(10, 1, 10, Shows::Nothing), (11, 10, 10, Shows::Ours), (12, 10, 10, Shows::Nothing)];
        let mut lineage = Lineage::default();
        assert_eq!(members(&mut lineage, &rows), [11]);
        assert_eq!(members(&mut lineage, &rows), [11]);
    }

    #[test]
    fn a_child_with_another_mark_is_left_alone_with_its_own_children() {
        let rows = [(10, 1, 10, Shows::Ours), (11, 10, 11, Shows::Another), (12, 11, 11, Shows::Nothing)];
        assert_eq!(members(&mut Lineage::default(), &rows), [10]);
    }

    #[test]
    fn a_group_stays_ours_after_its_leader_but_only_until_it_is_empty() {
        let mut lineage = Lineage::default();
        assert_eq!(members(&mut lineage, &[(10, 1, 10, Shows::Ours)]), [10]);
        assert_eq!(members(&mut lineage, &[(11, 1, 10, Shows::Nothing)]), [11]);
        assert_eq!(members(&mut lineage, &[]), [0; 0]);
        assert_eq!(members(&mut lineage, &[(12, 1, 10, Shows::Nothing)]), [0; 0]);
    }
}
