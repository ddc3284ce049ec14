//! Passing one request on, and its answer back. Both stream as they come.

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION, UPGRADE};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;

use super::dial::Connection;
use super::failure::Failure;
use super::tunnel::{self, Stream};
use super::{BUFFER, Place};

/// What is passed on, or a text of our own.
pub(super) type Body = Either<Incoming, Full<Bytes>>;

/// They are about one connection, and say nothing about the next.
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

pub(super) fn text(text: impl Into<Bytes>) -> Body {
    Either::Right(Full::new(text.into()))
}

/// `request` has a whole URL, and `connection` leads to its server.
pub(super) async fn forward(
    mut request: Request<Incoming>,
    connection: Connection,
    place: Place,
) -> Result<Response<Body>, Failure> {
    let client = hyper::upgrade::on(&mut request);
    let url = request.uri().clone();
    let server = url.authority().and_then(|all| all.as_str().rsplit('@').next()).unwrap_or_default();
    let host = HeaderValue::from_str(server).map_err(|_| Failure::Malformed("its host has no name"))?;
    keep_end_to_end(request.headers_mut());
    // The client's own could name another site on the same server.
    request.headers_mut().insert(HOST, host);
    match connection.upstream {
        Some(login) => request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login))),
        None => {
            let path = url.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
            *request.uri_mut() = Uri::from(path);
        }
    }

    let sent = send(request.map(Either::Left), connection.stream).await;
    let mut response = sent.map_err(|why| Failure::unreachable(server, why))?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                tunnel::join_upgraded(client, Stream::Layered(Box::new(TokioIo::new(server)))).await;
            }
            drop(place);
        });
    }
    keep_end_to_end(response.headers_mut());
    Ok(response.map(Either::Left))
}

/// The connection serves this one request.
pub(super) async fn send(request: Request<Body>, stream: Stream) -> hyper::Result<Response<Incoming>> {
    let mut client = http1::Builder::new();
    client.max_buf_size(BUFFER).preserve_header_case(true);
    let (mut sender, connection) = client.handshake(TokioIo::new(stream.boxed())).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

/// An upgrade, as to a WebSocket, is asked for again on the next connection.
fn keep_end_to_end(headers: &mut HeaderMap) {
    let upgrade = headers.get(UPGRADE).cloned();
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    if let Some(upgrade) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, upgrade);
    }
}
