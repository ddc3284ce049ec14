//! The real `glab`, against a scripted server.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{add_real, add_remote};
use crate::support::World;
use crate::support::server::{Reply, Request, Server};

const URL: &str = "http://gitlab.localhost/team/project/-/merge_requests/3";

fn note(body: &str, resolved: Option<bool>) -> Value {
    json!({ "notes": [{
        "body": body, "author": { "username": "reviewer" }, "created_at": "2026-01-02T03:04:05.678Z", "system": false,
        "resolvable": resolved.is_some(), "resolved": resolved, "position": { "new_path": "x", "new_line": 1 },
    }] })
}

fn answer(request: &Request, state: &str) -> Reply {
    let Some(path) = request.path.strip_prefix("http://gitlab.localhost/api/v4/projects/") else {
        return Reply::NotFound;
    };
    let path = path.trim_start_matches("team%2Fproject").trim_start_matches('9');
    Reply::Json(match path {
        "" => {
            json!({
                "id": 9, "path": "project", "path_with_namespace": "team/project", "default_branch": "main",
                "namespace": { "id": 2, "path": "team", "full_path": "team" },
                "web_url": "http://gitlab.localhost/team/project",
                "http_url_to_repo": "http://gitlab.localhost/team/project.git",
                "merge_requests_access_level": "enabled", "merge_requests_enabled": true,
            })
        }
        "/merge_requests" | "/merge_requests/3" => json!({
            "id": 30, "iid": 3, "web_url": URL, "title": "Add x", "state": state, "draft": false, "has_conflicts": false,
            "source_project_id": 9, "target_project_id": 9, "source_branch": "strawpot/s", "target_branch": "main",
            "detailed_merge_status": "discussions_not_resolved", "head_pipeline": { "id": 4, "project_id": 9, "status": "failed" },
        }),
        "/merge_requests/3/discussions" if request.headers.contains("&page=2") => {
            json!([note("Name it y", Some(false))])
        }
        "/merge_requests/3/discussions" => {
            let link = format!("200 OK\r\nLink: <{}?per_page=100&page=2>; rel=\"next\"", request.path);
            return Reply::Raw(link, json!([note("Settled", Some(true))]).to_string());
        }
        "/merge_requests/3/approvals" => {
            json!({ "approved": true, "approved_by": [{ "user": { "username": "reviewer" } }] })
        }
        "/pipelines/4/jobs" => json!([
            { "id": 5, "name": "unit", "status": "failed", "allow_failure": false },
            { "id": 6, "name": "flaky", "status": "failed", "allow_failure": true },
        ]),
        "/jobs/5/trace" => return Reply::Text("section_start:1:script\r\u{1b}[0Ktest_x failed\n".to_owned()),
        _ => return Reply::NotFound,
    })
}

#[test]
fn a_merge_request_is_opened_mended_joined_and_merged() {
    let (world, state) = (World::new(), Arc::new(Mutex::new("opened")));
    let shared = state.clone();
    let server = Server::serve(move |request| answer(request, &shared.lock().unwrap()));
    let variables =
        "GITLAB_HOST=gitlab.localhost GITLAB_TOKEN=t GLAB_CHECK_UPDATE=false GLAB_SEND_TELEMETRY=false";
    if !add_real(&world, "glab", &server.url, variables) {
        return;
    }
    add_remote(&world);
    world.sh("glab config set api_protocol http --host gitlab.localhost");
    world.install("to-folder", r#"cd ~/../remote; exec "${2%% *}" ."#);
    world.sh("git config core.sshCommand to-folder; git config ssh.variant simple; git remote set-url origin git@gitlab.localhost:team/project.git");
    world.configure("session.pr_command = 'glab mr create --fill --yes --target-branch {base_branch} --source-branch {session_branch}'");

    assert_eq!(world.start("--name s --merge-strategy pr -m 'Add x'", "touch x").exits(0).stdout.trim(), URL);
    server.assert_received(r#""title":"Add x""#);
    let listed = world.sh("strawpot sessions --refresh");
    assert!(listed.contains("1 failed: unit") && listed.contains("approved, 1 comment"), "{listed}");
    world.sh(r#"strawpot resume s --fix -- sh -c 'echo "$STRAWPOT_TASK" > "$SIGNALS/told"; touch y'"#);
    let told = world.noted("told");
    assert!(
        told.contains("> unit\n> test_x failed") && told.contains("> x:1\n> reviewer: Name it y"),
        "{told}"
    );
    assert!(!told.contains("Settled") && !told.contains("flaky"), "{told}");

    world.start("--name other --pr 3", "cp y z").exits(0);
    *state.lock().unwrap() = "merged";
    world.sh("git -C ../remote cat-file -e strawpot/s:z; strawpot sessions --refresh");
    assert_eq!([world.state("s"), world.state("other")], ["landed", "landed"]);
}
