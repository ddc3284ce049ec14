//! Calling one namespace's API: at a bearable pace, again when that may help, and with errors for people.
//!
//! Objects stay JSON, so that a template may use any field that its cluster knows. kube itself repeats a call
//! that the server has asked to have again, after the time that the server names.

mod access;
mod address;
mod failure;
mod pace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::Method;
use kube::Client;
use kube::core::Status;
use serde_json::{Value, json};
use strawpot_orchestrator::{StrategyError, blocking};
use strawpot_remote::{Contact, Fault};

pub(crate) use self::address::Address;
use self::pace::Pace;

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// How long a login that has failed is left alone. Its plug-in may open a browser each time.
const BETWEEN_LOGINS: Duration = Duration::from_secs(15);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What we make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Pod,
    Claim,
    Policy,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Pod, Self::Claim, Self::Policy];

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Pod => "pod",
            Self::Claim => "volume",
            Self::Policy => "network policy",
        }
    }

    fn group(self) -> &'static str {
        if self == Self::Policy { "networking.k8s.io" } else { "" }
    }

    pub(crate) fn path(self, namespace: &str) -> String {
        match self {
            Self::Pod => format!("/api/v1/namespaces/{namespace}/pods"),
            Self::Claim => format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"),
            Self::Policy => format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"),
        }
    }
}

/// The clusters that this process has used, so that their logins and connections are used again.
#[derive(Clone, Default)]
pub(crate) struct Clusters(Arc<Mutex<BTreeMap<Address, Cluster>>>);

impl Clusters {
    pub(crate) fn at(&self, address: &Address) -> Cluster {
        let new = || {
            let (login, contact, pace, permitted) = Default::default();
            Cluster(Arc::new(Shared { address: address.clone(), login, contact, pace, permitted }))
        };
        lock(&self.0).entry(address.clone()).or_insert_with(new).clone()
    }
}

#[derive(Clone)]
pub(crate) struct Cluster(Arc<Shared>);

struct Shared {
    address: Address,
    login: tokio::sync::Mutex<Login>,
    contact: Contact,
    pace: Pace,
    permitted: Mutex<BTreeSet<Kind>>,
}

#[derive(Default)]
struct Login {
    client: Option<Client>,
    /// When the client was last given up for a new one.
    renewed_at: Option<Instant>,
}

/// What came of asking for an object.
pub(crate) enum Creation {
    /// It exists, from now or from before.
    Done,
    /// The words say which quota is used up.
    OverQuota(String),
}

impl Cluster {
    pub(crate) fn address(&self) -> &Address {
        &self.0.address
    }

    pub(crate) fn contact(&self) -> &Contact {
        &self.0.contact
    }

    async fn client(&self) -> Result<Client, Fault> {
        let mut login = self.0.login.lock().await;
        if let Some(client) = &login.client {
            return Ok(client.clone());
        }
        let (address, runtime) = (self.address().clone(), tokio::runtime::Handle::current());
        // This runs the login plug-in, if there is one.
        let connect = move || {
            let _in_runtime = runtime.enter();
            Client::try_from(address.config()?)
                .map_err(|error| failure::explain(&address, "log in", &error).into())
        };
        Ok(login.client.insert(blocking(connect).await?).clone())
    }

    /// The user may have logged in again since we read their kubeconfig. Returns whether to try that.
    async fn renew_login(&self) -> bool {
        let mut login = self.0.login.lock().await;
        let is_due = login.renewed_at.is_none_or(|at| at.elapsed() > BETWEEN_LOGINS);
        if is_due {
            *login = Login { client: None, renewed_at: Some(Instant::now()) };
        }
        is_due
    }

    /// Makes one call. A refusal that `is_expected` comes back as it is, and any other is explained.
    pub(crate) async fn call_once<T, F: Future<Output = kube::Result<T>>>(
        &self,
        action: &str,
        is_expected: impl Fn(&Status) -> bool,
        call: impl Fn(Client) -> F,
    ) -> Result<Result<T, Box<Status>>, Fault> {
        loop {
            let client = self.client().await?;
            self.0.pace.wait().await;
            let began = Instant::now();
            let answer = tokio::time::timeout(ANSWER_LIMIT, call(client)).await;
            tracing::debug!(took = ?began.elapsed(), "kubernetes: {action}");
            let answer = answer.unwrap_or_else(|_| Err(kube::Error::Service("it does not answer".into())));
            if matches!(answer, Ok(_) | Err(kube::Error::Api(_))) {
                self.contact().note();
            }
            match answer {
                Ok(answer) => return Ok(Ok(answer)),
                Err(kube::Error::Api(status)) if is_expected(&status) => return Ok(Err(status)),
                Err(error) if failure::is_login(&error) && self.renew_login().await => {}
                Err(error) => return Err(failure::explain(self.address(), action, &error)),
            }
        }
    }

    /// The same, for a request that does no harm if it is made twice.
    async fn request(
        &self,
        action: &str,
        method: Method,
        path: &str,
        body: Option<&Value>,
        is_expected: fn(&Status) -> bool,
    ) -> Result<Result<Value, Box<Status>>, Fault> {
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", "application/json");
        let request = request.body(body).map_err(StrategyError::other)?;
        let call = |client: Client| {
            let request = request.clone();
            async move { client.request(request).await }
        };
        self.contact().persist(|| self.call_once(action, is_expected, call)).await
    }

    fn path(&self, kind: Kind) -> String {
        kind.path(&self.address().namespace)
    }

    pub(crate) async fn pod(&self, name: &str) -> Result<Option<Value>, Fault> {
        let path = format!("{}/{name}", self.path(Kind::Pod));
        Ok(self.request("look for the pod", Method::GET, &path, None, is_missing).await?.ok())
    }

    /// With a `label`, only those that have it.
    pub(crate) async fn list(&self, kind: Kind, label: Option<(&str, &str)>) -> Result<Vec<Value>, Fault> {
        let selector =
            label.map(|(key, value)| format!("?labelSelector={key}%3D{value}")).unwrap_or_default();
        let (action, path) = (format!("list each {}", kind.noun()), self.path(kind) + &selector);
        let mut list = self.request(&action, Method::GET, &path, None, |_| false).await?.unwrap_or_default();
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    /// With `is_rehearsal` the server checks it all, and stores nothing.
    pub(crate) async fn create(
        &self,
        kind: Kind,
        object: &Value,
        is_rehearsal: bool,
    ) -> Result<Creation, Fault> {
        let path = format!(
            "{}?fieldValidation=Strict{}",
            self.path(kind),
            if is_rehearsal { "&dryRun=All" } else { "" }
        );
        let is_expected = |status: &Status| status.is_already_exists() || quota_in(&status.message).is_some();
        let action = format!("create the {}", kind.noun());
        let answer = self.request(&action, Method::POST, &path, Some(object), is_expected).await?;
        Ok(answer
            .err()
            .and_then(|refusal| quota_in(&refusal.message))
            .map_or(Creation::Done, Creation::OverQuota))
    }

    /// At once: its processes have been stopped, and it should not count against a quota for longer.
    pub(crate) async fn delete(&self, kind: Kind, name: &str) -> Result<(), Fault> {
        let (action, path) = (format!("delete the {}", kind.noun()), format!("{}/{name}", self.path(kind)));
        let options = json!({ "gracePeriodSeconds": 0 });
        self.request(&action, Method::DELETE, &path, Some(&options), is_missing).await.map(drop)
    }
}

/// A proxy's own 404 says nothing of the object.
fn is_missing(status: &Status) -> bool {
    status.code == 404 && status.reason == "NotFound"
}

/// Words for the quota that a refusal names. They leave out how much is in use, which keeps changing.
fn quota_in(refusal: &str) -> Option<String> {
    let (name, rest) = refusal.split_once("exceeded quota: ")?.1.split_once(", requested: ")?;
    let (requested, limit) = (rest.split_once(", used: ")?.0, rest.split_once("limited: ")?.1);
    Some(format!("the quota {name} allows {limit} in all, and this session needs {requested}"))
}
