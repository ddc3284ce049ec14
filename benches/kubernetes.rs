//! Sessions on the test cluster, against the same work done with kubectl.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::contenders::Strawpot;
use crate::counter::{Proxy, Way};
use crate::inputs::{Project, output_of};
use crate::measure::{self, Sample, alternate, rounds, timed};
use crate::report::Report;

const IMAGE: &str = "localhost/test:1";
const IDLE_SESSIONS: usize = 20;
const IDLE_TIME: Duration = Duration::from_secs(30);

/// A namespace that is the project's current one. All that goes to it passes `proxy`.
struct Namespace<'a> {
    project: &'a Project,
    proxy: Proxy,
}

fn cluster() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/ci/cluster")
}

/// A script in which `kubectl` is the cluster's.
fn with_kubectl(project: &Project, script: &str) -> Command {
    let mut command = project.shell(&format!("PATH=$CLUSTER/tools/bin:$PATH; {script}"));
    command.env("CLUSTER", cluster());
    command
}

impl<'a> Namespace<'a> {
    fn new(project: &'a Project) -> Option<Self> {
        let find = r#"mkdir ~/.kube; cp "$CLUSTER/kubeconfig" ~/.kube/config; kubectl get --raw /readyz > /dev/null
            kubectl config view -o 'jsonpath={.clusters[0].cluster.server}'"#;
        let found = with_kubectl(project, find).output().ok().filter(|output| output.status.success())?;
        let proxy = Proxy::start(String::from_utf8_lossy(&found.stdout).trim_start_matches("https://"));
        let (name, port) = (format!("bench-{}", fastrand::u32(..)), proxy.port);
        let namespace = Self { project, proxy };
        namespace.run(&format!(
            r#"kubectl config set-cluster "$(kubectl config view -o 'jsonpath={{.clusters[0].name}}')" --server https://127.0.0.1:{port}
            kubectl create namespace {name}; kubectl config set-context --current --namespace {name}
            kubectl wait --for create serviceaccount/default"#
        ));
        Some(namespace)
    }

    fn run(&self, script: &str) -> String {
        output_of(with_kubectl(self.project, script), script)
    }

    fn strawpot(&self) -> Strawpot<'a> {
        let config = format!("isolation = 'kubernetes'\nkubernetes.image = '{IMAGE}'");
        Strawpot::new(self.project, "home", "", &config)
    }

    /// The kilobytes that go to the cluster and that come from it during `work`, with TLS and all.
    fn traffic(&self, work: impl FnOnce()) -> [f64; 2] {
        let take = || [Way::ToServer, Way::ToClient].map(|way| self.proxy.take_count(way) as f64 / 1e3);
        take();
        work();
        take()
    }

    /// How many requests about pods and access the API server has had, its own nodes' and scheduler's included.
    fn requests(&self) -> f64 {
        let metrics = self.run("kubectl get --raw /metrics");
        let counts = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{")
                && ["resource=\"pods\"", "resource=\"selfsubject"].iter().any(|about| line.contains(about))
        });
        counts.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}

impl Drop for Namespace<'_> {
    fn drop(&mut self) {
        let delete = r#"kubectl delete namespace --wait=false "$(kubectl config view --minify -o 'jsonpath={..namespace}')""#;
        let _ = with_kubectl(self.project, delete).output();
    }
}

pub(crate) fn small(folder: &Path, report: &mut Report) {
    let project = Project::small(folder, "kubernetes");
    let namespace = Namespace::new(&project);
    report.can_run("the test cluster", namespace.is_some());
    let Some(namespace) = namespace else { return };
    let (strawpot, pods) = (namespace.strawpot(), Cell::new(0));
    let by_hand = || {
        let (pod, agent) = (format!("plain-{}", pods.replace(pods.get() + 1)), project.edit_of(20));
        timed(with_kubectl(
            &project,
            &format!(
                "kubectl run {pod} --image {IMAGE}; kubectl wait --for condition=Ready pod/{pod}
                kubectl cp ../tree {pod}:/tmp/work; kubectl exec {pod} -- sh -ec 'cd /tmp/work; {agent}'
                kubectl cp {pod}:/tmp/work ~/{pod}; kubectl delete pod {pod} --force"
            ),
        ))
    };
    // A node notices a started pod once a second. Runs that follow each other at once would fall into step with that.
    let out_of_step = |run: &dyn Fn() -> Sample| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(1000..2000)));
        run()
    };
    let samples =
        alternate(rounds(31), &[&|| out_of_step(&|| strawpot.session()), &|| out_of_step(&by_hand)]);
    report.whole("700 files, kubernetes, against kubectl", &samples[0], &samples[1], Some(1.3));

    let before = namespace.requests();
    let [sent, received] = namespace.traffic(|| _ = strawpot.session());
    report.amount("One such session sends", sent, "kB", None);
    report.amount("It receives", received, "kB", None);
    report.amount("It causes", namespace.requests() - before, "requests", None);
    idle(&namespace, &strawpot, report);
}

/// What a session costs while its agent thinks.
fn idle(namespace: &Namespace<'_>, strawpot: &Strawpot<'_>, report: &mut Report) {
    let run = |script: &str| {
        assert!(strawpot.shell(script).output().is_ok_and(|ran| ran.status.success()), "{script}");
    };
    run(&format!(
        "for n in $(seq {IDLE_SESSIONS}); do strawpot start --detach --name s$n -- sh -c 'echo up; sleep 600'; done
        for n in $(seq {IDLE_SESSIONS}); do until strawpot logs s$n | grep -qx up; do sleep 1; done; done; sleep 15"
    ));
    let (before, mut load) = (namespace.requests(), 0.0);
    let [sent, received] = namespace.traffic(|| load = measure::load_of_children(IDLE_TIME));
    let each_minute = 60.0 / IDLE_TIME.as_secs_f64() / IDLE_SESSIONS as f64;
    report.amount("An idle session, in a minute, moves", (sent + received) * each_minute, "kB", None);
    report.amount(
        "In that minute it causes",
        (namespace.requests() - before) * each_minute,
        "requests",
        None,
    );
    report.amount("Its supervisor uses", load * 100.0 / IDLE_SESSIONS as f64, "% of a core", None);
    report.amount("And holds", measure::memory_of_children() / IDLE_SESSIONS as f64, "MB", None);
    let used = namespace.run("du -sk ~/home | cut -f 1").trim().parse::<f64>().expect("du prints a number");
    report.amount("Its files here take", used * 1.024 / IDLE_SESSIONS as f64, "kB", None);
    timed(strawpot.shell(&format!("for n in $(seq {IDLE_SESSIONS}); do strawpot stop s$n; done")));
}

pub(crate) fn linux(folder: &Path, report: &mut Report) {
    let project = Project::linux(folder);
    let namespace = Namespace::new(&project);
    report.can_run("the test cluster", namespace.is_some());
    let Some(namespace) = namespace else { return };
    let strawpot = namespace.strawpot();
    let mut took = 0.0;
    let [sent, _] = namespace.traffic(|| took = timed(strawpot.shell("strawpot create --name s")).whole);
    report.amount("Linux, kubernetes: making the pod and filling it takes", took, "s", None);
    report.amount("That sends", sent / 1e3, "MB", None);

    let agent = project.move_on();
    let change = format!("strawpot exec s -- sh -ec '{agent}'; strawpot merge s --merge-strategy merge");
    let [sent, received] = namespace.traffic(|| took = timed(strawpot.shell(&change)).whole);
    project.assert_landed();
    report.amount("Editing 20 files there and landing them takes", took, "s", None);
    report.amount("That moves, both ways together", sent + received, "kB", Some(1000.0));
}
