//! An HTTP server on loopback, which answers by script and remembers what it was asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) headers: String,
    pub(crate) body: String,
}

pub(crate) enum Reply {
    Json(Value),
    Events(Vec<Value>),
    Text(String),
    NotFound,
    /// A status line with any further headers, and a body.
    Raw(String, String),
}

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Serves until the process ends.
    pub(crate) fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, script) = (server.requests.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script) = (requests.clone(), script.clone());
                // Agents open connections ahead of need, and a silent one must not hold up the rest.
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    let reply = script(&request);
                    requests.lock().unwrap().push(request);
                    write_reply(&stream, reply)
                });
            }
        });
        server
    }

    /// Its host and port.
    pub(crate) fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// How many requests it has had.
    #[cfg(target_os = "linux")]
    pub(crate) fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    #[track_caller]
    pub(crate) fn assert_received(&self, text: &str) {
        let requests = self.requests.lock().unwrap();
        assert!(
            requests.iter().any(|request| request.headers.contains(text) || request.body.contains(text)),
            "{text:?} is in none of {} requests",
            requests.len()
        );
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut headers = String::new();
    while reader.read_line(&mut headers)? > "\r\n".len() {}
    let length = headers
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok())
        .unwrap_or(0);
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body)?;
    let path = headers.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
    Ok(Request { path, headers, body })
}

fn write_reply(mut stream: &TcpStream, reply: Reply) -> io::Result<()> {
    let frame = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let (status, kind, body) = match &reply {
        Reply::Json(value) => ("200 OK", "application/json", value.to_string()),
        Reply::Events(events) => ("200 OK", "text/event-stream", events.iter().map(frame).collect()),
        Reply::Raw(head, body) => (head.as_str(), "application/json", body.clone()),
        Reply::Text(text) => ("200 OK", "text/plain", text.clone()),
        Reply::NotFound => ("404 Not Found", "text/plain", String::new()),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}
