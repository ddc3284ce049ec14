//! Why a request was not passed on, as its client is told.

use std::net::SocketAddr;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

use super::forward::{Body, text};
use crate::rules::Destination;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{} is not on the allow-list. Only the user can add it", .0.entry())]
    NotListed(Destination),
    #[error("{0} leads to {1}, which is no public address and is not on the allow-list itself")]
    NotPublic(Destination, SocketAddr),
    #[error("the request has no key that was given out for this sandbox")]
    NoKey,
    #[error("the request cannot be passed on: {0}")]
    Malformed(&'static str),
    #[error("{0} cannot be reached: {1}")]
    Unreachable(String, String),
}

impl Failure {
    pub(super) fn unreachable(what: impl ToString, why: impl ToString) -> Self {
        Self::Unreachable(what.to_string(), why.to_string())
    }

    pub(super) fn into_response(self) -> Response<Body> {
        let mut response = Response::new(text(format!("strawpot: {self}.\n")));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        *response.status_mut() = match self {
            Self::NotListed(_) | Self::NotPublic(..) => StatusCode::FORBIDDEN,
            Self::NoKey => StatusCode::UNAUTHORIZED,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::Unreachable(..) => StatusCode::BAD_GATEWAY,
        };
        response
    }
}
