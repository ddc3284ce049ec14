//! From what the API or the client says to what the user can do about it.

use std::error::Error;

use kube::core::Status;
use strawpot_remote::Fault;

use super::Address;
use crate::unavailable;

pub(super) const ASK_FOR_ROLE: &str = "Ask for the role in strawpot's config/kubernetes/rbac.yaml, or set `kubernetes.namespace` to one that you may use.";

/// The error's message, with those of its causes that it does not repeat.
pub(super) fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    // A parser goes on to quote the file, which has credentials.
    text.lines().next().unwrap_or_default().trim_end_matches('.').to_owned()
}

/// Whether the login that the client was made with is no good any more.
pub(super) fn is_login(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 401) || plug_in_failure(error).is_some()
}

fn plug_in_failure(error: &kube::Error) -> Option<&kube::client::AuthError> {
    match error {
        kube::Error::Auth(failure) => Some(failure),
        kube::Error::Service(cause) => cause.downcast_ref(),
        _ => None,
    }
}

/// `action` is what was tried, as in "create the pod".
pub(super) fn explain(address: &Address, action: &str, error: &kube::Error) -> Fault {
    let log_in = |problem: String| Fault::Failed(unavailable(problem, "Log in to the cluster again."));
    if let Some(failure) = plug_in_failure(error) {
        // Its own message has the plug-in's variables and output, where a credential may be.
        let why = match failure {
            kube::client::AuthError::AuthExecRun { cmd, out } => format!("{cmd} ended with {}", out.status),
            kube::client::AuthError::AuthExecStart(cause) => format!("it cannot be run: {cause}"),
            _ => "it gave no credential".to_owned(),
        };
        return log_in(format!("The login plug-in for {address} has failed: {why}"));
    }
    let kube::Error::Api(status) = error else {
        let cause = error.source().map_or_else(|| causes(error), causes);
        let problem = format!("Cannot reach the cluster at {}: {cause}", address.server);
        return Fault::Cut(unavailable(problem, "Check your connection, and `kubernetes.context`."));
    };
    let Status { code, message, .. } = &**status;
    let message = message.trim().trim_end_matches('.');
    let problem = format!("Cannot {action} in {address}: {message}");
    match code {
        401 => log_in(format!("Your login to {address} has expired, or is not accepted")),
        403 if message.contains(" cannot ") => Fault::Failed(unavailable(problem, ASK_FOR_ROLE)),
        403 if message.contains("must specify") => {
            Fault::Failed(unavailable(problem, "Set `kubernetes.cpus` and `kubernetes.memory`."))
        }
        404 => Fault::Failed(unavailable(problem, "Check `kubernetes.namespace`.")),
        408 | 409 | 429 | 500.. => {
            Fault::Cut(unavailable(problem, "The cluster may be overloaded. Try again."))
        }
        _ => Fault::Failed(unavailable(
            problem,
            "Change `[kubernetes]` or its `pod_template` to suit the cluster.",
        )),
    }
}
