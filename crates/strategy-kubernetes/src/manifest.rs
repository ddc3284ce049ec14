//! What is asked of the cluster for one environment. None of it holds a variable's value.

use serde_json::{Value, json};
use strawpot_remote::owner::{ENVIRONMENT_LABEL, OWNER_LABEL, PROJECT_LABEL};
use strawpot_remote::{HOME, WORKSPACE, eviction_command};

use crate::settings::Settings;

pub(crate) const CONTAINER: &str = "session";
const VOLUME: &str = "strawpot";
/// The container's first process. It reaps orphans, and no signal but USR1 reaches it, so `pkill sh` does no harm.
const KEEPER: &str = "trap 'exit 0' USR1; while :; do sleep 3600 & wait; done";
/// How long a pod that is being shut down may wait for its last checkpoint to be fetched.
const GRACE_SECONDS: u32 = 30;
/// The lists whose entries a template can add to, by their names. In any other, its entries follow ours.
const NAMED_LISTS: [&str; 4] = ["containers", "initContainers", "volumes", "env"];

/// What the pod, its volume's claim and its network policy are called.
pub(crate) fn name_of(environment: &str) -> String {
    format!("strawpot-{}", environment.to_ascii_lowercase())
}

/// The `template` may change the defaults, which pass the `restricted` standard, but not what strawpot relies on.
pub(crate) fn pod(name: &str, settings: &Settings, template: Value, has_claim: bool) -> Value {
    let mut pod = json!({ "spec": {
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000,
            "fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "containers": [{
            "name": CONTAINER,
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        }],
    }});
    merge(&mut pod, with_container_named(template));

    let amounts = [("cpu", &settings.cpus), ("memory", &settings.memory)];
    let amounts =
        Value::from_iter(amounts.into_iter().filter_map(|(name, amount)| Some((name, amount.clone()?))));
    let volume = match has_claim {
        true => json!({ "name": VOLUME, "persistentVolumeClaim": { "claimName": name } }),
        false => json!({ "name": VOLUME, "emptyDir": {} }),
    };
    let ours = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": { "name": name, "generateName": null, "namespace": null },
        "spec": {
            // Where the kernel kills a whole container for want of memory, its files are then still there.
            "restartPolicy": "Always",
            // Stopping a session ends every process that it can see.
            "hostPID": null, "shareProcessNamespace": null,
            "volumes": [volume],
            "containers": [{
                "name": CONTAINER,
                "image": settings.image,
                "command": null, "args": null,
                "workingDir": WORKSPACE,
                "env": [{ "name": "HOME", "value": HOME }],
                "envFrom": Value::from_iter(settings.secrets.iter().map(|name| json!({ "secretRef": { "name": name } }))),
                "resources": { "requests": amounts, "limits": amounts },
                "volumeMounts": [
                    { "name": VOLUME, "mountPath": WORKSPACE, "subPath": "workspace" },
                    { "name": VOLUME, "mountPath": HOME, "subPath": "home" },
                ],
            }],
        },
    });
    merge(&mut pod, ours);
    let container = &mut pod["spec"]["containers"][0];
    container["command"] = json!(["/bin/sh", "-c", KEEPER]);
    container["lifecycle"] =
        json!({ "preStop": { "exec": { "command": eviction_command("kill -s USR1 1") } } });
    pod
}

pub(crate) fn claim(name: &str, class: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": name },
        "spec": { "storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": size } } },
    })
}

/// It lets nothing in or out.
pub(crate) fn network_policy(name: &str, environment: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": { "name": name },
        "spec": { "podSelector": { "matchLabels": { ENVIRONMENT_LABEL: environment } }, "policyTypes": ["Ingress", "Egress"] },
    })
}

/// Marks `object` as the `owner`'s, for one environment of a project.
pub(crate) fn label(object: &mut Value, owner: &str, project: &str, environment: &str) {
    let labels = json!({
        OWNER_LABEL: owner, ENVIRONMENT_LABEL: environment, PROJECT_LABEL: project,
        "app.kubernetes.io/managed-by": "strawpot",
    });
    merge(object, json!({ "metadata": { "labels": labels } }));
}

/// A template's container with no name, or with no image of its own, is meant to be ours.
fn with_container_named(mut template: Value) -> Value {
    let containers = template.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    let is_ours = |container: &&mut Value| {
        container.is_object() && (container["name"].is_null() || container["image"].is_null())
    };
    if let Some(container) = containers.and_then(|containers| containers.iter_mut().find(is_ours)) {
        container["name"] = CONTAINER.into();
    }
    template
}

/// Lays `over` on `base`. A null removes what is there.
fn merge(base: &mut Value, over: Value) {
    let (Value::Object(base), Value::Object(over)) = (&mut *base, &over) else { return *base = over };
    for (key, value) in over.clone() {
        match (base.get_mut(&key), value) {
            (_, Value::Null) => drop(base.remove(&key)),
            (Some(Value::Array(list)), Value::Array(entries)) => {
                for entry in entries {
                    let is_same = |other: &&mut Value| {
                        **other == entry
                            || (NAMED_LISTS.contains(&key.as_str()) && other["name"] == entry["name"])
                    };
                    match list.iter_mut().find(is_same) {
                        Some(other) => merge(other, entry),
                        None => list.push(entry),
                    }
                }
            }
            (Some(old), value) => merge(old, value),
            (None, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_adds_and_overrides_but_breaks_nothing_that_is_relied_on() {
        let template = json!({
            "metadata": { "name": "mine", "annotations": { "team": "a" } },
            "spec": {
                "restartPolicy": "Never", "hostPID": true,
                "securityContext": { "runAsUser": null, "fsGroup": 7 },
                "volumes": [{ "name": "cache", "emptyDir": {} }],
                "containers": [
                    { "name": "database", "image": "postgres" },
                    { "name": "agent", "command": ["x"], "resources": { "limits": { "gpu": 1, "cpu": 9 } },
                      "volumeMounts": [{ "name": "cache", "mountPath": "/cache" }] },
                ],
            },
        });
        let settings = Settings { image: "image".into(), cpus: Some("2".into()), ..Settings::default() };
        let pod = pod("ours", &settings, template, false);
        let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
        assert_eq!(pod["metadata"], json!({ "name": "ours", "annotations": { "team": "a" } }));
        assert_eq!((&spec["restartPolicy"], &spec["hostPID"]), (&json!("Always"), &Value::Null));
        assert_eq!(
            (&spec["securityContext"]["runAsUser"], &spec["securityContext"]["fsGroup"]),
            (&Value::Null, &json!(7))
        );
        assert_eq!(spec["containers"][1], json!({ "name": "database", "image": "postgres" }));
        assert_eq!((&container["name"], &container["command"][0]), (&json!(CONTAINER), &json!("/bin/sh")));
        assert_eq!(container["resources"]["limits"], json!({ "gpu": 1, "cpu": "2" }));
        assert_eq!(
            [&container["volumeMounts"], &spec["volumes"]].map(|list| list.as_array().unwrap().len()),
            [3, 2]
        );
    }
}
