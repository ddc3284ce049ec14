//! Asking whether the user may do all that a session takes, before it is too late to undo a part of it.

use futures_util::future::try_join_all;
use http::Method;
use serde_json::json;
use strawpot_orchestrator::StrategyResult;

use super::failure::ASK_FOR_ROLE;
use super::{Cluster, Kind, lock};
use crate::unavailable;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// Each resource that objects of `kind` take, with its verbs. config/kubernetes/rbac.yaml grants just these.
fn rights(kind: Kind) -> &'static [(&'static str, &'static [&'static str])] {
    match kind {
        // A WebSocket starts with a GET, and newer servers ask for `create` as well.
        Kind::Pod => &[
            ("pods", &["create", "get", "list", "watch", "delete"]),
            ("pods/exec", &["get", "create"]),
            ("pods/portforward", &["get", "create"]),
        ],
        Kind::Claim => &[("persistentvolumeclaims", &["create", "list", "delete"])],
        Kind::Policy => &[("networkpolicies", &["create", "list", "delete"])],
    }
}

impl Cluster {
    /// Each process asks once.
    pub(crate) async fn require_access(&self, kinds: &[Kind]) -> StrategyResult<()> {
        let unasked = Vec::from_iter(kinds.iter().filter(|kind| !lock(&self.0.permitted).contains(*kind)));
        let asked = unasked.iter().flat_map(|kind| rights(**kind).iter().map(move |right| (**kind, right)));
        let asked = asked
            .flat_map(|(kind, (resource, verbs))| verbs.iter().map(move |verb| (kind, *resource, *verb)));
        let reviews = Vec::from_iter(asked.map(|(kind, resource, verb)| self.review(kind, resource, verb)));
        let lacking = Vec::from_iter(try_join_all(reviews).await?.into_iter().flatten());
        if !lacking.is_empty() {
            let problem = format!("You have no permission to {} in {}", lacking.join(", "), self.address());
            return Err(unavailable(problem, ASK_FOR_ROLE));
        }
        lock(&self.0.permitted).extend(kinds);
        Ok(())
    }

    /// Words for the right, if the user lacks it.
    async fn review(&self, kind: Kind, resource: &str, verb: &str) -> StrategyResult<Option<String>> {
        let (name, part) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "namespace": self.address().namespace, "verb": verb,
            "group": kind.group(), "resource": name, "subresource": part,
        });
        let review = json!({ "spec": { "resourceAttributes": attributes } });
        let answer =
            self.request("check your permissions", Method::POST, REVIEWS, Some(&review), |_| false).await?;
        let is_allowed = answer.is_ok_and(|answer| answer["status"]["allowed"] == true);
        Ok((!is_allowed).then(|| format!("{verb} {resource}")))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_role_grants_what_is_asked_for_and_no_more() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/kubernetes/rbac.yaml");
        let text = std::fs::read_to_string(file).unwrap();
        let role: Value = serde_saphyr::from_str(text.split("\n---\n").next().unwrap()).unwrap();
        let words = |list: &Value| {
            Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()))
        };
        let mut granted = BTreeSet::new();
        for rule in role["rules"].as_array().unwrap() {
            for resource in words(&rule["resources"]) {
                granted.extend(words(&rule["verbs"]).into_iter().map(|verb| format!("{verb} {resource}")));
            }
        }
        let asked = Kind::ALL.into_iter().flat_map(rights);
        let asked =
            asked.flat_map(|(resource, verbs)| verbs.iter().map(move |verb| format!("{verb} {resource}")));
        assert_eq!(granted, BTreeSet::from_iter(asked));
    }
}
