//! Reading what the cluster says of a pod. No I/O.

use serde_json::Value;
use strawpot_orchestrator::StrategyError;

use crate::manifest::CONTAINER;
use crate::unavailable;

pub(super) const DELETED: &str = "Its pod was deleted or evicted";

/// How far a pod has come.
#[derive(Debug)]
pub(super) enum Progress {
    Running,
    Starting,
    /// With what the scheduler says.
    Unplaced(String),
    /// It is being deleted, or has failed after it was placed. Another may do better.
    Over,
    /// Another would fail in the same way.
    Hopeless(StrategyError),
}

pub(super) fn uid(pod: Option<&Value>) -> Option<String> {
    Some(pod?["metadata"]["uid"].as_str()?.to_owned())
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim().trim_end_matches('.')
}

/// The status of our container.
pub(super) fn container(pod: &Value) -> &Value {
    entries(&pod["status"]["containerStatuses"])
        .find(|status| status["name"] == CONTAINER)
        .unwrap_or(&Value::Null)
}

/// For a pod in which no command can be run: how it was lost, unless that may pass. One that `has_run` may
/// only be waiting for its node to come back.
pub(super) fn loss(pod: Option<&Value>, has_run: bool) -> Option<String> {
    let Some(pod) = pod else { return Some(DELETED.to_owned()) };
    match text(&pod["status"]["phase"]) {
        "Failed" if pod["status"]["message"].is_string() => {
            Some(format!("Its pod was ended: {}", text(&pod["status"]["message"])))
        }
        _ if !pod["metadata"]["deletionTimestamp"].is_null() => Some(DELETED.to_owned()),
        "Running" => None,
        "Pending" | "Unknown" if has_run => None,
        _ => Some(DELETED.to_owned()),
    }
}

/// Whether it is said to be on the way to its first start.
pub(super) fn is_being_created(pod: &Value) -> bool {
    pod["status"]["phase"] == "Pending" && matches!(progress(pod), Progress::Starting)
}

pub(super) fn progress_of(pod: Option<&Value>) -> Progress {
    pod.map_or(Progress::Starting, progress)
}

fn progress(pod: &Value) -> Progress {
    let status = &pod["status"];
    if !pod["metadata"]["deletionTimestamp"].is_null()
        || matches!(text(&status["phase"]), "Failed" | "Succeeded")
    {
        return Progress::Over;
    }
    if container(pod)["state"]["running"].is_object() {
        return Progress::Running;
    }
    let mut containers = entries(&status["initContainerStatuses"]).chain([container(pod)]);
    if let Some(error) = containers.find_map(failure_to_start) {
        return Progress::Hopeless(error);
    }
    let unplaced =
        entries(&status["conditions"]).find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    // What follows is about pushing other pods out, which ours never does.
    let why =
        |condition: &Value| text(&condition["message"]).split(". ").next().unwrap_or_default().to_owned();
    unplaced.map_or(Progress::Starting, |condition| Progress::Unplaced(why(condition)))
}

fn failure_to_start(container: &Value) -> Option<StrategyError> {
    let (waiting, image) = (&container["state"]["waiting"], text(&container["image"]));
    let ended = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
    let could_not_start =
        ended.into_iter().find(|it| matches!(text(&it["reason"]), "StartError" | "ContainerCannotRun"));
    let message = text(&could_not_start.unwrap_or(waiting)["message"]);
    let cannot_start =
        |remedy| unavailable(format!("The pod cannot start with the image {image}: {message}"), remedy);
    Some(match text(&waiting["reason"]) {
        _ if could_not_start.is_some() => {
            cannot_start("Use an image with /bin/sh, built for the nodes' processor.")
        }
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull"
        | "ImageInspectError" => unavailable(
            format!("The cluster cannot get the image {image}: {message}"),
            "Check `kubernetes.image`. A private registry needs `imagePullSecrets` in `pod_template`.",
        ),
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            cannot_start("Check `kubernetes.secrets` and `pod_template`.")
        }
        // One that has run, and was killed for want of memory, comes back by itself.
        "CrashLoopBackOff" if ended[1]["reason"] != "OOMKilled" => {
            cannot_start("Check the image, and `pod_template`.")
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_container(mut container: Value) -> Value {
        container["name"] = CONTAINER.into();
        json!({ "status": { "phase": "Running", "containerStatuses": [container] } })
    }

    #[test]
    fn a_container_that_ran_out_of_memory_is_waited_for_and_one_that_cannot_run_is_not() {
        let backing_off = |reason| {
            with_container(
                json!({ "state": { "waiting": { "reason": "CrashLoopBackOff" } }, "lastState": { "terminated": { "reason": reason } } }),
            )
        };
        assert!(matches!(progress(&backing_off("OOMKilled")), Progress::Starting));
        assert!(matches!(progress(&backing_off("Error")), Progress::Hopeless(_)));
        assert_eq!(loss(Some(&backing_off("OOMKilled")), true), None);
    }

    #[test]
    fn a_pending_pod_is_another_one_unless_it_has_run() {
        let pending = json!({ "status": { "phase": "Pending" } });
        assert_eq!([true, false].map(|has_run| loss(Some(&pending), has_run).is_some()), [false, true]);
    }

    #[test]
    fn a_pod_that_its_node_has_evicted_is_over_and_says_why() {
        let evicted =
            json!({ "status": { "phase": "Failed", "message": "The node was low on resource: memory. " } });
        assert!(matches!(progress(&evicted), Progress::Over));
        assert_eq!(
            loss(Some(&evicted), true).unwrap(),
            "Its pod was ended: The node was low on resource: memory"
        );
    }
}
