//! HTTP to an engine. bollard speaks the API over it.
//!
//! bollard's own transports open a connection for each request, which through ssh is a whole login,
//! and never hand out a terminal's bytes without guessing at their framing.

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bollard::BollardRequest;
use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::Response;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{HOST, HeaderValue};
use hyper_util::rt::TokioIo;

use super::dial::{Dialled, dial};
use super::endpoint::Endpoint;

/// Something on the way may have dropped an older connection without a word.
const IDLE_LIMIT: Duration = Duration::from_secs(20);

type Sender = SendRequest<UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>>;

pub(super) struct Transport {
    pub(super) endpoint: Endpoint,
    used: Mutex<Vec<(Sender, Instant)>>,
}

impl Transport {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, used: Mutex::default() }
    }

    pub(super) async fn send(&self, request: BollardRequest) -> io::Result<Response<Incoming>> {
        let mut request = request.map(BodyExt::boxed_unsync);
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        request.headers_mut().insert(HOST, HeaderValue::from_static("docker"));
        tracing::trace!(target: "strawpot::docker", "{} {}", request.method(), request.uri().path());

        // Lets a connection that has just delivered a response notice that it is free.
        tokio::task::yield_now().await;
        let (mut sender, complaint) = match self.take_idle() {
            Some(sender) => (sender, None),
            None => {
                let Dialled { channel, complaint } = dial(&self.endpoint).await?;
                let (sender, connection) =
                    handshake(TokioIo::new(channel)).await.map_err(io::Error::other)?;
                tokio::spawn(connection.with_upgrades());
                (sender, complaint)
            }
        };
        let error = match sender.send_request(request).await {
            Ok(response) => {
                self.used.lock().unwrap_or_else(PoisonError::into_inner).push((sender, Instant::now()));
                return Ok(response);
            }
            Err(error) => error,
        };
        if let Some(complaint) = complaint
            && let Ok(Ok(complaint)) = tokio::time::timeout(Duration::from_secs(1), complaint).await
            && !complaint.is_empty()
        {
            return Err(io::Error::other(complaint));
        }
        Err(io::Error::other(error))
    }

    fn take_idle(&self) -> Option<Sender> {
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        used.retain(|(sender, since)| !sender.is_closed() && since.elapsed() < IDLE_LIMIT);
        let idle = used.iter().position(|(sender, _)| sender.is_ready())?;
        Some(used.swap_remove(idle).0)
    }
}
