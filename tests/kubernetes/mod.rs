//! The kubernetes strategy, against the cluster that `.ci/cluster up` starts. Each test has a namespace of its own.

mod admission;
mod api;
mod away;
mod fixture;
mod losses;
mod sessions;
mod soak;
mod terminal;

use strawpot_orchestrator::Orchestrator;
use strawpot_strategy_kubernetes::Kubernetes;

use self::fixture::{IMAGE, Namespace};

#[test]
fn conforms() {
    let builder = || {
        Orchestrator::builder()
            .strategy(Kubernetes::default())
            .defaults(format!("kubernetes.image = '{IMAGE}'"))
    };
    // The suite runs in a second process, which has a HOME of its own.
    if std::env::var_os("CONFORMANCE_FOLDER").is_none() {
        let folder = tempfile::tempdir().unwrap();
        return Namespace::new(folder.path())
            .into_iter()
            .for_each(|_| crate::conformance::conforms(28, builder));
    }
    let namespace = Namespace::new(&std::env::home_dir().unwrap().join(".kube")).unwrap();
    crate::conformance::conforms(28, builder);
    assert_eq!(namespace.objects(), [""; 0]);
}
