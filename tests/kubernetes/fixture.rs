//! A namespace of the test cluster, and a world whose sessions run in it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::proxy::Proxy;
use crate::support::{Background, World, poll, provided, skip};

pub(super) const IMAGE: &str = "localhost/test:1";
/// For an agent: `await NAME` waits for [`PodWorld::allow`].
const AWAIT: &str = r#"await() { until [ -e ~/"$1" ]; do sleep 0.05; done; }"#;

fn repository_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs kubectl as the cluster's administrator. The error is what it said.
fn kubectl(arguments: &[&str]) -> Result<String, String> {
    let cluster = provided("cluster");
    let mut command = Command::new(cluster.join("tools/bin/kubectl"));
    command
        .env_clear()
        .env("KUBECONFIG", cluster.join("kubeconfig"))
        .env("KUBECACHEDIR", cluster.join("state/cache"));
    let output = command.args(arguments).output().map_err(|error| error.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// It enforces `restricted`, and its user has just the role that config/ has. It is deleted when this is dropped.
pub(super) struct Namespace {
    pub(super) name: String,
    /// The user's way to the API.
    pub(super) proxy: Proxy,
    folder: PathBuf,
}

impl Namespace {
    /// Writes the user's kubeconfig as `folder/config`. `None` skips the test.
    pub(super) fn new(folder: &Path) -> Option<Self> {
        let server = kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]);
        let Some(server) = server.ok().filter(|_| kubectl(&["get", "--raw", "/readyz"]).is_ok()) else {
            skip("the test cluster (run .ci/cluster up)");
            return None;
        };
        std::fs::create_dir_all(folder).unwrap();
        let proxy = Proxy::start(server.trim_start_matches("https://"));
        let namespace = Self {
            name: format!("test-{:012x}", fastrand::u64(..1 << 48)),
            proxy,
            folder: folder.to_owned(),
        };
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        namespace.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace.name, "labels": labels } }));
        namespace.kubectl(&[
            "create",
            "-f",
            repository_file("config/kubernetes/rbac.yaml").to_str().unwrap(),
        ]);
        namespace.log_in("strawpot-users");
        poll("the service account", || {
            kubectl(&["-n", &namespace.name, "get", "serviceaccount", "default"]).is_ok()
        });
        Some(namespace)
    }

    /// Gives the user a certificate as a member of `group`.
    pub(super) fn log_in(&self, group: &str) {
        let authority = provided("cluster/state/pki");
        let mut openssl = Command::new("openssl");
        openssl.args(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate"
                .split(' '),
        );
        openssl.args(["-addext", "basicConstraints=CA:FALSE", "-subj", &format!("/O={group}/CN=user")]);
        openssl.arg("-CA").arg(authority.join("ca.crt")).arg("-CAkey").arg(authority.join("ca.key"));
        assert!(openssl.current_dir(&self.folder).output().unwrap().status.success());
        self.write_kubeconfig(json!({ "client-certificate": "certificate", "client-key": "key" }));
    }

    pub(super) fn write_kubeconfig(&self, user: Value) {
        let server = format!("https://127.0.0.1:{}", self.proxy.port);
        let config = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test", "namespace": self.name } }],
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": provided("cluster/state/pki/ca.crt") } }],
            "users": [{ "name": "test", "user": user }],
        });
        std::fs::write(self.folder.join("config"), config.to_string()).unwrap();
    }

    /// As the administrator, in this namespace.
    #[track_caller]
    pub(super) fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).unwrap()
    }

    pub(super) fn try_kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        kubectl(&[&["-n", &self.name], arguments].concat())
    }

    #[track_caller]
    pub(super) fn apply(&self, object: Value) {
        let file = self.folder.join("object.json");
        std::fs::write(&file, object.to_string()).unwrap();
        self.kubectl(&["apply", "--validate=false", "-f", file.to_str().unwrap()]);
    }

    /// Returns once the quota is in force.
    pub(super) fn limit_pods(&self, count: usize) {
        let hard = json!({ "pods": count.to_string() });
        self.apply(json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": { "name": "few" }, "spec": { "hard": hard } }));
        poll("the quota", || {
            self.kubectl(&["get", "quota", "few", "-o", "jsonpath={.status.hard.pods}"]) == count.to_string()
        });
    }

    /// Its pods, claims and network policies, each as `KIND/NAME`.
    pub(super) fn objects(&self) -> Vec<String> {
        self.kubectl(&["get", "pods,pvc,networkpolicies", "-o", "name"]).lines().map(str::to_owned).collect()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.try_kubectl(&["delete", "pods", "--all", "--force", "--wait=false"]);
        let _ = kubectl(&["delete", "--wait=false", &format!("namespace/{}", self.name)]);
        let _ = kubectl(&["delete", "pv", "--wait=false", "-l", &format!("test={}", self.name)]);
    }
}

/// A [`World`] whose sessions run in a namespace of its own, and merge.
pub(super) struct PodWorld {
    pub(super) namespace: Namespace,
    world: World,
}

impl Deref for PodWorld {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl PodWorld {
    /// `toml` has dotted keys, and no table headers.
    pub(super) fn new(toml: &str) -> Option<Self> {
        let world = World::new();
        let world = Self { namespace: Namespace::new(&world.home.join(".kube"))?, world };
        world.set(toml);
        Some(world)
    }

    pub(super) fn set(&self, toml: &str) {
        let image = if toml.contains("kubernetes.image") {
            String::new()
        } else {
            format!("kubernetes.image = '{IMAGE}'")
        };
        self.configure(&format!(
            "isolation = 'kubernetes'\nsession.merge_strategy = 'merge'\n{image}\n{toml}"
        ));
    }

    /// Makes a volume on the second node, and returns the setting that asks for its class.
    pub(super) fn add_volume(&self) -> String {
        let (class, folder) = (&self.namespace.name, tempfile::tempdir_in(&self.root).unwrap().keep());
        let on_node = json!({ "key": "kubernetes.io/hostname", "operator": "In", "values": ["node2"] });
        self.namespace.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolume",
            "metadata": { "name": format!("{class}-{}", fastrand::u32(..)), "labels": { "test": class } },
            "spec": {
                "storageClassName": class, "capacity": { "storage": "10Gi" }, "accessModes": ["ReadWriteOnce"],
                "local": { "path": folder },
                "nodeAffinity": { "required": { "nodeSelectorTerms": [{ "matchExpressions": [on_node] }] } },
            },
        }));
        format!("kubernetes.storage_class = '{class}'")
    }

    /// Runs `script` in the session `s`, and returns what it printed.
    #[track_caller]
    pub(super) fn exec(&self, script: &str) -> String {
        World::exec(self, "s", script)
    }

    /// Starts the session `s`, and returns once its agent has said `waiting` on stderr and is recorded.
    pub(super) fn spawn_waiting(&self, flags: &str, agent: &str) -> Background {
        let session = self.spawn(&format!("--name s {flags}"), &format!("{AWAIT}\n{agent}"));
        session.wait_until_it_says("waiting\n");
        self.wait_for_agent_of("s");
        session
    }

    /// The pod of the session `s`. Finding it runs no strawpot, and so recovers nothing.
    #[track_caller]
    pub(super) fn pod(&self) -> String {
        let record: Value =
            serde_json::from_str(&self.sh("cat ~/.strawpot/sessions/*/s/session.json")).unwrap();
        format!("strawpot-{}", record["environment"]["name"].as_str().unwrap())
    }

    /// Runs `script` in that pod, behind strawpot's back.
    #[track_caller]
    pub(super) fn in_pod(&self, script: &str) -> String {
        self.namespace.kubectl(&["exec", &self.pod(), "-c", "session", "--", "sh", "-ec", script])
    }

    pub(super) fn allow(&self, step: &str) {
        self.in_pod(&format!("touch ~/{step}"));
    }

    /// Lets the agent past `step`, and returns once it has ended.
    pub(super) fn allow_to_end(&self, step: &str) {
        self.in_pod(&format!(
            "touch ~/{step}; for run in ~/.strawpot-remote/runs/*; do until [ -s $run/code ]; do sleep 0.05; done; done"
        ));
    }

    /// Runs `script` as root on the node of that pod, with the pod's address as `$1`.
    pub(super) fn on_node(&self, pod: &str, script: &str) {
        let found = self.namespace.kubectl(&["get", pod, "-o", "jsonpath={.spec.nodeName} {.status.podIP}"]);
        let (node, address) = found.trim_start_matches("node").split_once(' ').unwrap();
        let mut command = Command::new(repository_file("tests/kubernetes/cluster.sh"));
        command.arg("enter").arg(provided("cluster")).args([node, "sh", "-ec", script, "sh", address]);
        assert!(command.status().unwrap().success());
    }

    #[track_caller]
    pub(super) fn assert_nothing_left(&self) {
        self.world.assert_nothing_left();
        assert_eq!(
            self.sh("ls -d ~/.strawpot/projects/*/store/kubernetes/environments/* 2> /dev/null || true"),
            ""
        );
        // The cluster lets a claim go once it has seen its pod go.
        poll("the namespace to be empty", || self.namespace.objects().is_empty());
    }
}
