//! Closing a pod's network. Many clusters accept a network policy and ignore it, so each pod shows that its own holds:
//! before it has any of the session's files, it must reach a server without the policy, and not with it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;
use strawpot_remote::Fault;

use super::{Mark, Pod};
use crate::cluster::{Creation, Kind};
use crate::unavailable;

/// How long a cluster may take to apply or to lift a policy.
const POLICY_LAG: Duration = Duration::from_secs(8);
const KUBELET_PORT: u16 = 10250;
/// Prints the first of the API's service and `$1` that accepts a connection. git is the one client that every image
/// has. Neither server speaks its protocol, so it fails either way, but it says first whether it has connected.
/// It gets no HOME, where an agent may have left a config that runs a command.
const FIND_REACHABLE: &str = r#"
case $KUBERNETES_SERVICE_HOST in *:*) host=[$KUBERNETES_SERVICE_HOST] ;; *) host=$KUBERNETES_SERVICE_HOST ;; esac
for server in "$host:$KUBERNETES_SERVICE_PORT" "$1"; do
    [ "${2:-$server}" = "$server" ] || continue
    said=$(cd / && { env -i PATH="$PATH" GIT_CONFIG_NOSYSTEM=1 GIT_TRACE_PACKET=1 git ls-remote "git://$server/probe" 2>&1 &
        asker=$!; (sleep 2; kill $asker) > /dev/null 2>&1 & wait $asker; })
    case $said in *git-upload-pack*) echo "$server"; break ;; esac
done"#;

fn refusal(why: impl std::fmt::Display) -> Fault {
    Fault::Failed(unavailable(
        format!("The cluster cannot be shown to enforce `network.access`: {why}"),
        "Use a cluster whose network plug-in enforces NetworkPolicy, or set it to \"open\".",
    ))
}

pub(super) async fn close(pod: &Pod) -> Result<(), Fault> {
    let Some(policy) = &pod.plan.policy else { return Ok(()) };
    let (cluster, name) = (&pod.cluster, &pod.plan.name);
    let running = cluster.pod(name).await?.ok_or_else(|| Fault::Gone(super::status::DELETED.to_owned()))?;
    // Policies add up, so another could let out what the probe does not try.
    let policies = cluster.list(Kind::Policy, None).await?;
    if let Some(other) = policies.iter().find(|other| opens(other, &running)) {
        return Err(refusal(format_args!(
            "the network policy {} lets traffic out of the pod",
            other["metadata"]["name"]
        )));
    }
    let node = running["status"]["hostIP"].as_str().unwrap_or_default();
    let kubelet = if node.contains(':') {
        format!("[{node}]:{KUBELET_PORT}")
    } else {
        format!("{node}:{KUBELET_PORT}")
    };

    // Once an agent has run, its files may be here, and the policy is never lifted again.
    let is_proven = pod.has(Mark::Used).await;
    let mut server = String::new();
    if !is_proven {
        // An earlier try may have left its policy.
        cluster.delete(Kind::Policy, name).await?;
        let reached = probe_until(pod, &kubelet, "", |reached| reached.is_some()).await?;
        let no_proof = "the pod reaches no server even without a policy, so nothing shows what one does";
        server = reached.ok_or_else(|| refusal(no_proof))?;
    }
    let has_policy = is_proven && policies.iter().any(|ours| ours["metadata"]["name"] == *name);
    if !has_policy && let Creation::OverQuota(why) = cluster.create(Kind::Policy, policy, false).await? {
        return Err(refusal(why));
    }
    match probe_until(pod, &kubelet, &server, |reached| reached.is_none()).await? {
        Some(server) => {
            Err(refusal(format_args!("under a policy that forbids it, the pod still reaches {server}")))
        }
        None => Ok(()),
    }
}

/// The server that is reached, once that `is_wanted` or the time is up. Unless `only` is empty, no other is tried.
async fn probe_until(
    pod: &Pod,
    kubelet: &str,
    only: &str,
    is_wanted: fn(&Option<String>) -> bool,
) -> Result<Option<String>, Fault> {
    let deadline = Instant::now() + POLICY_LAG;
    loop {
        let printed = pod.remote().ask(FIND_REACHABLE, &[kubelet, only]).await?;
        let reached = printed.lines().next().map(str::to_owned);
        if is_wanted(&reached) || Instant::now() > deadline {
            return Ok(reached);
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

/// Whether `policy` allows `pod` to send anything. In doubt it does.
fn opens(policy: &Value, pod: &Value) -> bool {
    let labels: BTreeMap<String, String> =
        serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap_or_default();
    let selector = serde_json::from_value::<LabelSelector>(policy["spec"]["podSelector"].clone()).ok();
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    let has_rules = policy["spec"]["egress"].as_array().is_some_and(|rules| !rules.is_empty());
    has_rules && selector.is_none_or(|selector| selector.matches(&labels))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_policy_that_selects_the_pod_and_allows_something_opens_it() {
        let pod = json!({ "metadata": { "labels": { "team": "a" } } });
        let policy = |selector, egress| json!({ "spec": { "podSelector": selector, "egress": egress } });
        assert!(opens(&policy(json!({}), json!([{}])), &pod));
        assert!(opens(
            &policy(json!({ "matchExpressions": [{ "key": "team", "operator": "Exists" }] }), json!([{}])),
            &pod
        ));
        assert!(!opens(&policy(json!({ "matchLabels": { "team": "b" } }), json!([{}])), &pod));
        assert!(!opens(&policy(json!({}), Value::Null), &pod));
    }
}
