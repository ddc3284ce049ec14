//! Keeps real agents off the network and away from the user's keys.

use std::process::{Command, Stdio};

/// If this is set, the tests rewrite the recordings.
pub(super) const RECORD: &str = "RECORD_AGENTS";
const MARKER: &str = "REAL_AGENT_TEST_IS_SEALED";

/// Runs `test` with no variable but PATH, in a network namespace that has only loopback. The model
/// server must be in there too, so the test binary runs itself again, for this one test.
pub(super) fn sealed(test: impl FnOnce()) {
    if std::env::var_os(MARKER).is_some() {
        assert_eq!(network_interfaces(), ["lo"], "a real agent must have no way out");
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--mount", "sh", "-ec", r#"ip link set lo up; exec "$@""#, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", &name])
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env(MARKER, "1")
        .envs(std::env::var_os(RECORD).map(|value| (RECORD, value)))
        .stdin(Stdio::null())
        .output()
        .expect("the real agents' tests need Linux's `unshare`");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && stdout.contains("ok. 1 passed") && !stderr.contains("SKIPPED"),
        "{stdout}{stderr}"
    );
}

/// The interfaces that are up.
fn network_interfaces() -> Vec<String> {
    let listing = Command::new("ip").args(["-brief", "link", "show", "up"]).output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    listing.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}
