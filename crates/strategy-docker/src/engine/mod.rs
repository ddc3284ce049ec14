//! Talking to a Docker engine, or to one that speaks its API.

mod command;
mod dial;
mod endpoint;
mod transport;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::{BollardRequest, Docker, body_full};
use http_body_util::BodyExt;
use hyper::header::{CONNECTION, CONTENT_TYPE, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use strawpot_orchestrator::{StrategyError, StrategyResult};
use strawpot_remote::Contact;

pub(crate) use self::command::{DOCKER, run_client};
pub(crate) use self::endpoint::{Address, Endpoint, config_folder};
use self::transport::Transport;
use crate::error::unavailable;

const OLDEST_API: (u32, u32) = (1, 41);
/// How long an engine may take to start its answer.
pub(crate) const ANSWER_LIMIT: Duration = Duration::from_secs(120);
/// The same, for a question that takes it no work.
pub(crate) const QUICK_ANSWER_LIMIT: Duration = Duration::from_secs(20);

/// The engines that this process has used, so that their connections are used again.
#[derive(Clone, Default)]
pub(crate) struct Engines(Arc<Mutex<BTreeMap<Endpoint, Engine>>>);

impl Engines {
    pub(crate) fn at(&self, endpoint: &Endpoint) -> StrategyResult<Engine> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(engine) = known.get(endpoint) {
            return Ok(engine.clone());
        }
        let transport = Arc::new(Transport::new(endpoint.clone()));
        let shared = transport.clone();
        let send = move |request: BollardRequest| {
            let transport = shared.clone();
            async move { Ok(transport.send(request).await?) }
        };
        // The paths carry no version, so each engine answers in its own.
        let (address, version) = (Some("http://docker"), bollard::API_DEFAULT_VERSION);
        let api = Docker::connect_with_custom_transport(send, address, ANSWER_LIMIT.as_secs(), version);
        let engine =
            Engine { api: api.map_err(StrategyError::other)?, transport, contact: Contact::default() };
        known.insert(endpoint.clone(), engine.clone());
        Ok(engine)
    }
}

#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) api: Docker,
    pub(crate) contact: Contact,
    transport: Arc<Transport>,
}

/// What about an engine decides how a container is set up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    pub(crate) podman: bool,
    /// Root in a container is the user who runs the engine.
    pub(crate) rootless: bool,
    /// Every user in a container is some other user on the host.
    pub(crate) remaps_users: bool,
    pub(crate) selinux: bool,
    /// It has no cgroups of its own, and drops limits without a word.
    pub(crate) ignores_limits: bool,
}

impl Engine {
    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.transport.endpoint
    }

    /// For requests whose answer waits for an upload or a pull.
    pub(crate) fn patient(&self) -> Docker {
        self.api.clone().with_timeout(Duration::from_secs(24 * 3600))
    }

    /// Fails unless the engine answers, and is one that we can use.
    pub(crate) async fn traits(&self) -> StrategyResult<Traits> {
        let (pong, _) = self.get("/_ping").await?;
        let header = |name| pong.headers.get(name).and_then(|value| value.to_str().ok());
        let version = header("api-version").and_then(|version| version.split_once('.'));
        let version = version.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        let endpoint = self.endpoint();
        match version {
            None => {
                return Err(unavailable(
                    format!("What answers at {endpoint} is no Docker engine (it says {})", pong.status),
                    "Check the address. If the engine wants TLS, set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH.",
                ));
            }
            Some((major, minor)) if (major, minor) < OLDEST_API => {
                return Err(unavailable(
                    format!("The Docker engine at {endpoint} is too old: its API is {major}.{minor}"),
                    "Upgrade it to Docker 20.10 (API 1.41) or newer.",
                ));
            }
            Some(_) if header("ostype") == Some("windows") => {
                return Err(unavailable(
                    format!("The Docker engine at {endpoint} runs Windows containers"),
                    "Switch it to Linux containers.",
                ));
            }
            Some(_) => {}
        }
        // As plain JSON, since Podman has fields that Docker's model lacks.
        let info: serde_json::Value = serde_json::from_slice(&self.get("/info").await?.1).unwrap_or_default();
        let options = info["SecurityOptions"].as_array().map_or(&[][..], Vec::as_slice);
        let has = |name| {
            options.iter().any(|option| option.as_str().and_then(|text| text.split(',').next()) == Some(name))
        };
        let rootless = has("name=rootless") || info["Rootless"] == true;
        Ok(Traits {
            podman: header("libpod-api-version").is_some(),
            rootless,
            remaps_users: has("name=userns"),
            selinux: has("name=selinux"),
            ignores_limits: info["CgroupDriver"] == "none" || (rootless && info["CgroupVersion"] == "1"),
        })
    }

    async fn get(&self, path: &str) -> StrategyResult<(hyper::http::response::Parts, bytes::Bytes)> {
        let answer = async {
            let request = Request::get(path).body(body_full(Default::default()))?;
            let (head, body) = self.transport.send(request).await?.into_parts();
            Ok((head, body.collect().await?.to_bytes()))
        };
        let answer = tokio::time::timeout(QUICK_ANSWER_LIMIT, answer).await;
        let answer = answer.unwrap_or(Err(ApiError::RequestTimeoutError));
        answer.map_err(|error| self.failed("describe itself", &error))
    }

    /// Starts an exec, and returns its stream as the engine sends it.
    pub(crate) async fn attach(&self, exec: &str, tty: bool) -> Result<TokioIo<Upgraded>, ApiError> {
        let request = Request::post(format!("/exec/{exec}/start"))
            .header(CONTENT_TYPE, "application/json")
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "tcp")
            .body(body_full(serde_json::json!({ "Detach": false, "Tty": tty }).to_string().into()))?;
        let response = tokio::time::timeout(ANSWER_LIMIT, self.transport.send(request)).await;
        let response = response.map_err(|_| ApiError::RequestTimeoutError)??;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(TokioIo::new(hyper::upgrade::on(response).await?));
        }
        let status_code = response.status().as_u16();
        let body = response.into_body().collect().await?.to_bytes();
        Err(ApiError::DockerResponseServerError {
            status_code,
            message: String::from_utf8_lossy(&body).into(),
        })
    }

    /// The error for a request that was to make the engine `do_what`.
    pub(crate) fn failed(&self, do_what: &str, error: &ApiError) -> StrategyError {
        if matches!(error, ApiError::RequestTimeoutError) {
            let endpoint = self.endpoint();
            return unavailable(
                format!("The Docker engine at {endpoint} gave no answer in time when asked to {do_what}"),
                "It may be busy or stuck. Try again, and see its log if this goes on.",
            );
        }
        let Some(refusal) = refusal(error) else { return self.unreachable(error) };
        let remedy = if refusal.contains("bind source path does not exist") {
            "If the engine cannot see this machine's files, set `transfer = \"copy\"` under [docker]."
        } else if refusal.contains("already allocated") || refusal.contains("address already in use") {
            "Give only the container's port in `docker.ports`, and each session gets a free one."
        } else if refusal.contains("network") && refusal.contains("not found") {
            "Make it with `docker network create`, or change `docker.network`."
        } else {
            "Check the settings under [docker], and the engine's log."
        };
        unavailable(format!("The Docker engine could not {do_what}: {}", refusal.trim()), remedy)
    }

    fn unreachable(&self, error: &ApiError) -> StrategyError {
        let endpoint = self.endpoint();
        let is_denied =
            matches!(error, ApiError::IOError { err } if err.kind() == io::ErrorKind::PermissionDenied);
        let remedy = match endpoint.address {
            Address::Unix(_) if is_denied => {
                return unavailable(
                    format!("You have no permission to use the Docker engine at {endpoint}"),
                    "Join the group that owns its socket, usually `docker`, or use a rootless engine.",
                );
            }
            Address::Unix(_) => {
                "Start Docker, or name another engine with DOCKER_HOST or `docker context use`."
            }
            Address::Tcp { .. } => {
                "Check that it runs, and that DOCKER_TLS_VERIFY and DOCKER_CERT_PATH suit it."
            }
            Address::Ssh { .. } => "ssh must log in there without a prompt, and find `docker` on the PATH.",
        };
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        unavailable(format!("Cannot reach the Docker engine at {endpoint}: {cause}"), remedy)
    }
}

/// What the engine said, if the request did reach it.
pub(crate) fn refusal(error: &ApiError) -> Option<String> {
    match error {
        ApiError::DockerResponseServerError { message, .. }
        | ApiError::DockerStreamError { error: message } => Some(message.clone()),
        ApiError::JsonDataError { .. } | ApiError::JsonSerdeError { .. } => Some(error.to_string()),
        _ => None,
    }
}

pub(crate) fn status(error: &ApiError) -> Option<u16> {
    if let ApiError::DockerResponseServerError { status_code, .. } = error {
        Some(*status_code)
    } else {
        None
    }
}

/// Turns "there is no such thing" into `None`.
pub(crate) fn found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if status(&error) == Some(404) => Ok(None),
        answer => answer.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_silent_engine_is_told_from_one_that_is_off_and_the_request_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let _silent = std::os::unix::net::UnixListener::bind(folder.path().join("silent")).unwrap();
        let start_at = async |socket, limit| {
            let endpoint = Endpoint { address: Address::Unix(folder.path().join(socket)), tls: None };
            let engine = Engines::default().at(&endpoint).unwrap();
            let error = engine.api.clone().with_timeout(limit).start_container("c", None).await.unwrap_err();
            engine.failed("start the container", &error).to_string()
        };

        let silent = start_at("silent", Duration::from_secs(1)).await;
        assert!(silent.ends_with("gave no answer in time when asked to start the container"), "{silent}");
        let off = start_at("off", ANSWER_LIMIT).await;
        assert!(off.starts_with("Cannot reach the Docker engine"), "{off}");
    }
}
