//! JSON-RPC on stdio, one message to a line.
//!
//! rmcp's own transport is silent about a line that is not JSON and about a cancelled request, and drops the answers
//! that are not ready soon after its input ends. Here every request gets one.

use std::collections::HashSet;
use std::io::{self, BufRead, Read};

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorCode, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Serialize;
use serde_json::{Value, json};
use strawpot_orchestrator::Interrupt;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

/// Room for the longest task, even if each of its characters is escaped.
const LONGEST_LINE: u64 = 1 << 20;
/// Each takes a thread.
const MOST_AT_ONCE: usize = 64;
/// As in the Language Server Protocol. MCP has no code for it.
const CANCELLED: ErrorCode = ErrorCode(-32800);
/// It takes an answer to a request that it has cancelled for a fault, and hangs up.
const WANTS_SILENCE: &str = "claude-code";

/// Why a line does not reach the server.
#[derive(Debug)]
struct Refusal {
    id: Value,
    code: ErrorCode,
    why: String,
}

type Incoming = Result<ClientJsonRpcMessage, Refusal>;

/// A queue of whole lines, and the task that writes them.
struct Output {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    writing: JoinHandle<io::Result<()>>,
}

pub(super) struct Wire {
    input: mpsc::Receiver<Incoming>,
    /// `None` once it is closed.
    output: Option<Output>,
    unanswered: HashSet<RequestId>,
    answers_cancelled: bool,
    /// Raised at the end of the input.
    hung_up: Interrupt,
}

impl Wire {
    pub(super) fn on_stdio(hung_up: Interrupt) -> Self {
        let (incoming, input) = mpsc::channel(1);
        // Not one of tokio's, whose end would wait for the next line.
        std::thread::spawn(move || {
            let lines = std::iter::from_fn(|| read_line(&mut io::stdin().lock()).ok()?);
            let mut messages =
                lines.filter_map(|line| line.map_or_else(|refusal| Some(Err(refusal)), |it| parse(&it)));
            messages.try_for_each(|message| incoming.blocking_send(message).ok())
        });
        let (lines, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
        let writing = tokio::spawn(async move {
            let mut stdout = tokio::io::stdout();
            while let Some(line) = outgoing.recv().await {
                stdout.write_all(&line).await?;
                stdout.flush().await?;
            }
            Ok(())
        });
        Self {
            input,
            output: Some(Output { lines, writing }),
            unanswered: HashSet::new(),
            answers_cancelled: true,
            hung_up,
        }
    }

    fn write(&self, message: &impl Serialize) -> io::Result<()> {
        let line = [serde_json::to_vec(message)?, vec![b'\n']].concat();
        self.output
            .as_ref()
            .and_then(|output| output.lines.send(line).ok())
            .ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn refuse(&self, Refusal { id, code, why }: Refusal) {
        let _ = self.write(&json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": why } }));
    }

    /// Keeps track of the requests that have yet to be answered.
    fn admit(&mut self, message: ClientJsonRpcMessage) -> Incoming {
        match &message {
            JsonRpcMessage::Request(asked) if self.unanswered.len() >= MOST_AT_ONCE => {
                let why = format!("At most {MOST_AT_ONCE} requests can be under way at once");
                return Err(Refusal { id: json!(asked.id), code: ErrorCode::INVALID_REQUEST, why });
            }
            JsonRpcMessage::Request(asked) => {
                if let ClientRequest::InitializeRequest(hello) = &asked.request {
                    self.answers_cancelled = hello.params.client_info.name != WANTS_SILENCE;
                }
                self.unanswered.insert(asked.id.clone());
            }
            JsonRpcMessage::Notification(told) => {
                if let ClientNotification::CancelledNotification(cancelled) = &told.notification
                    && let Some(id) = &cancelled.params.request_id
                    && self.unanswered.remove(id)
                    && self.answers_cancelled
                {
                    self.refuse(Refusal {
                        id: json!(id),
                        code: CANCELLED,
                        why: "The request was cancelled".into(),
                    });
                }
            }
            _ => {}
        }
        Ok(message)
    }
}

impl Transport<RoleServer> for Wire {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        answered.map(|id| self.unanswered.remove(id));
        std::future::ready(self.write(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(incoming) = self.input.recv().await {
            match incoming.and_then(|message| self.admit(message)) {
                Ok(message) => return Some(message),
                Err(refusal) => self.refuse(refusal),
            }
        }
        self.hung_up.raise();
        if !self.unanswered.is_empty() {
            // rmcp drops this future in order to send, and then asks again.
            std::future::pending::<()>().await;
        }
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        let Some(Output { lines, writing }) = self.output.take() else { return Ok(()) };
        drop(lines);
        writing.await?
    }
}

/// `None` at the end of the input. Of a line that is too long, no more than its two ends is kept.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>, Refusal>>> {
    const END_KEPT: usize = 512;
    let mut line = Vec::new();
    let mut read_more = |bytes: &mut Vec<u8>| {
        let count = input.by_ref().take(LONGEST_LINE).read_until(b'\n', bytes)?;
        io::Result::Ok(count as u64 == LONGEST_LINE && !bytes.ends_with(b"\n"))
    };
    if !read_more(&mut line)? {
        return Ok((!line.is_empty()).then_some(Ok(line)));
    }
    let mut end = line.split_off(line.len() - END_KEPT);
    while read_more(&mut end)? {
        end.drain(..end.len() - END_KEPT);
    }
    let id =
        id_at_either_end(&String::from_utf8_lossy(&line), &String::from_utf8_lossy(&end)).unwrap_or_default();
    let why = format!("A request may have at most {} MiB", LONGEST_LINE >> 20);
    Ok(Some(Err(Refusal { id, code: ErrorCode::INVALID_REQUEST, why })))
}

/// Clients put a request's id before its `params`, or last.
fn id_at_either_end(start: &str, end: &str) -> Option<Value> {
    let before = start.split_once(r#""params""#).map(|(before, _)| format!(r#"{before}"params":0}}"#));
    let last = end.rsplit_once(r#""id""#).map(|(_, after)| format!(r#"{{"id"{after}"#));
    before
        .into_iter()
        .chain(last)
        .find_map(|text| serde_json::from_str::<Value>(&text).ok()?.get("id").cloned())
}

/// `None` for what needs neither the server nor an answer.
fn parse(line: &[u8]) -> Option<Incoming> {
    let value: Value = match serde_json::from_slice(line) {
        _ if line.trim_ascii().is_empty() => return None,
        Ok(value) => value,
        Err(error) => {
            let why = format!("That is not JSON: {error}");
            return Some(Err(Refusal { id: Value::Null, code: ErrorCode::PARSE_ERROR, why }));
        }
    };
    let id = value.get("id").cloned();
    let is_notification = id.is_none() && value["method"].is_string();
    // We ask nothing. And to answer an error could start an endless exchange.
    let is_response = value.get("result").or(value.get("error")).is_some() && value.get("method").is_none();
    match serde_json::from_value(value) {
        Ok(request @ JsonRpcMessage::Request(_)) => Some(Ok(request)),
        Ok(notification @ JsonRpcMessage::Notification(_)) if is_notification => Some(Ok(notification)),
        _ if is_notification || is_response => None,
        _ => {
            let id = id.filter(|id| id.is_string() || id.is_number()).unwrap_or_default();
            let why = "That is not a JSON-RPC 2.0 request".to_owned();
            Some(Err(Refusal { id, code: ErrorCode::INVALID_REQUEST, why }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_refused_by_its_id_and_the_next_is_read() {
        let limit = usize::try_from(LONGEST_LINE).unwrap();
        for length in [limit - 40, limit, 2 * limit - 50, 3 * limit] {
            let params = format!(r#""params":{{"task":"{}","id":"inner"}}"#, "x".repeat(length));
            for (line, id) in [
                (format!(r#"{{"id":7,"method":"m",{params}}}"#), json!(7)),
                (format!(r#"{{"method":"m",{params},"id":"last"}}"#), json!("last")),
                (format!(r#"{{"method":"m",{params}}}"#), Value::Null),
            ] {
                let mut input = io::Cursor::new(format!("{line}\nnext\n"));
                assert_eq!(read_line(&mut input).unwrap().unwrap().unwrap_err().id, id, "{length}");
                assert_eq!(read_line(&mut input).unwrap().unwrap().unwrap(), b"next\n");
                assert!(read_line(&mut input).unwrap().is_none());
            }
        }
    }
}
