//! Holding one session's config to another's, so that no role makes a way out.

use super::catalog::Catalog;
use super::resolved::Config;
use crate::model::NetworkAccess;

impl Config {
    /// A child session has its parent's files, so no role may give it more network or hide less.
    pub(crate) fn keep_within(&mut self, parent: &Self) {
        self.network.access = self.network.access.max(parent.network.access);
        self.hide = joined(&parent.hide, &self.hide);
    }

    /// For a session that an agent has asked for under `role`: takes back all that is looser than in `floor`.
    /// Returns the keys that this has changed.
    pub(crate) fn tighten_to(
        &mut self,
        floor: &Self,
        role: Option<&str>,
        catalog: &Catalog,
    ) -> Vec<&'static str> {
        let asked = self.clone();
        self.keep_within(floor);
        if catalog.protection(&self.isolation) <= catalog.protection(&floor.isolation) {
            self.isolation.clone_from(&floor.isolation);
            // Its table has the mounts, the user and the like.
            self.tables
                .extend(floor.tables.get(&floor.isolation).map(|it| (floor.isolation.clone(), it.clone())));
        }
        if self.confine != Some(true) {
            self.confine = floor.confine;
        }
        if floor.network.access != NetworkAccess::Open {
            let network = &mut self.network;
            network
                .overridden
                .extend(network.allow.extract_if(.., |host| !floor.network.allow.contains(host)));
            // Each run applies its role anew.
            role.and_then(|name| self.roles.get_mut(name)).map(|role| role.settings.remove("network"));
        }
        let (session, least) = (&mut self.session, &floor.session);
        session.verify = joined(&least.verify, &session.verify);
        session.commit_hooks |= least.commit_hooks;
        let (limits, most) = (&mut session.delegation, least.delegation);
        limits.max_delegates = limits.max_delegates.min(most.max_delegates);
        limits.max_delegation_depth = limits.max_delegation_depth.min(most.max_delegation_depth);

        let changes = [
            (
                "isolation",
                self.isolation != asked.isolation || self.strategy_table() != asked.strategy_table(),
            ),
            ("confine", self.confine != asked.confine),
            ("hide", self.hide.len() > asked.hide.len()),
            (
                "network",
                self.network.access != asked.network.access || self.network.allow != asked.network.allow,
            ),
            ("verify", self.session.verify.len() > asked.session.verify.len()),
            ("commit_hooks", self.session.commit_hooks != asked.session.commit_hooks),
        ];
        changed_keys(changes)
    }

    /// A delegate gets no more of the user's checkout than its `lead` has: the lead can read the delegate's files,
    /// and its changes land among the lead's. Returns the keys that this has changed.
    pub(crate) fn narrow_files_to(&mut self, lead: &Self) -> Vec<&'static str> {
        let (own, outer) = (&mut self.worktree, &lead.worktree);
        let changes = [
            ("include", narrow(&mut own.include, &outer.include)),
            ("symlink_directories", narrow(&mut own.symlink_directories, &outer.symlink_directories)),
            ("sparse_paths", self.narrow_cone_to(lead)),
        ];
        changed_keys(changes)
    }

    /// Gives it the `lead`'s cone if its own reaches outside that, and returns whether it did.
    fn narrow_cone_to(&mut self, lead: &Self) -> bool {
        let (cone, outer) = (&mut self.worktree.sparse_paths, &lead.worktree.sparse_paths);
        let is_inside =
            !cone.is_empty() && cone.iter().all(|path| outer.iter().any(|it| path.starts_with(it)));
        let fits = outer.is_empty() || is_inside;
        if !fits {
            cone.clone_from(outer);
        }
        !fits
    }
}

/// Makes `own` the same as `outer` if it has anything more, and returns whether it had.
fn narrow<T: Clone + PartialEq>(own: &mut Vec<T>, outer: &[T]) -> bool {
    let has_more = own.iter().any(|item| !outer.contains(item));
    if has_more {
        *own = outer.to_vec();
    }
    has_more
}

fn changed_keys(changes: impl IntoIterator<Item = (&'static str, bool)>) -> Vec<&'static str> {
    changes.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key).collect()
}

/// All of `first`, and then what only `second` has.
fn joined<T: Clone + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
    first.iter().chain(second.iter().filter(|item| !first.contains(item))).cloned().collect()
}

#[cfg(test)]
mod tests {
    use crate::config::fixture::{inputs, users_layers};

    #[test]
    fn only_what_is_looser_is_taken_back() {
        let inputs = inputs();
        let config = |toml: &str| users_layers(&inputs, toml).resolve().unwrap();
        let listed = |hosts: &str| format!("network = {{ access = 'allowlist', allow = [{hosts}] }}");
        for (floor, asked, result, key) in [
            ("", "isolation = 'none'", "", "isolation"),
            ("isolation = 'box'", "", "isolation = 'box'", "isolation"),
            ("", "isolation = 'box'", "isolation = 'box'", ""),
            ("confine = true", "confine = false", "confine = true", "confine"),
            ("", "confine = false", "", "confine"),
            ("", "confine = true", "confine = true", ""),
            ("hide = ['a']", "hide = ['b']", "hide = ['a', 'b']", "hide"),
            ("network.access = 'none'", "", "network.access = 'none'", "network"),
            (&listed("'a.test'"), &listed("'a.test', 'b.test'"), &listed("'a.test'"), "network"),
            ("", &listed("'b.test'"), &listed("'b.test'"), ""),
            ("session.verify = 'a'", "session.verify = 'b'", "session.verify = ['a', 'b']", "verify"),
            ("session.commit_hooks = true", "", "session.commit_hooks = true", "commit_hooks"),
            ("session.max_delegates = 1", "", "session.max_delegates = 1", ""),
        ] {
            let mut tightened = config(asked);
            assert_eq!(tightened.tighten_to(&config(floor), None, &inputs.catalog).concat(), key, "{asked}");
            tightened.network.overridden.clear();
            assert_eq!(
                serde_json::json!(tightened),
                serde_json::json!(config(result)),
                "{asked} over {floor}"
            );
        }
    }
}
