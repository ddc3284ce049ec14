//! A client that says exactly what a test tells it to.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Background, Ran, World};

/// Runs in place of a lead's agent, and lends the test its tools.
pub(super) const LEND_TOOLS: &str = r#"exec "$STRAWPOT_MCP" < "$SIGNALS/NAME.in" > "$SIGNALS/NAME.out""#;

pub(super) struct Client {
    requests: File,
    messages: Receiver<Value>,
    last_id: u64,
    /// The notifications that have come so far.
    pub(super) told: Vec<Value>,
    pub(super) process: Option<Background>,
}

impl Client {
    /// Of `strawpot mcp`, before any handshake.
    pub(super) fn new(world: &World) -> Self {
        Self::connect(world, "mcp", || {
            Some(world.spawn_with(r#"exec strawpot mcp < "$SIGNALS/mcp.in" > "$SIGNALS/mcp.out""#, &[]))
        })
    }

    pub(super) fn of_user(world: &World) -> Self {
        Self::new(world).greet("test")
    }

    /// Starts the session `lead` with these flags, and stands in for its agent. That ends when the client hangs up.
    pub(super) fn of_lead(world: &World, flags: &str) -> Self {
        let start = || {
            Some(
                world.spawn(&format!("--name lead --role lead {flags}"), &LEND_TOOLS.replace("NAME", "lead")),
            )
        };
        Self::connect(world, "lead", start).greet("test")
    }

    /// Starts a delegate that is a lead in turn, and stands in for its agent once that has run `script`.
    pub(super) fn start_lead(&mut self, world: &World, name: &str, script: &str) -> Self {
        let task = format!("{script}; {}", LEND_TOOLS.replace("NAME", name));
        let start = || {
            self.call("start", json!({ "name": name, "role": "lead", "task": task }));
            None
        };
        Self::connect(world, name, start).greet("test")
    }

    /// Talks to whoever opens `NAME.in` and `NAME.out` among the signals, once `start` has been called.
    pub(super) fn connect(world: &World, name: &str, start: impl FnOnce() -> Option<Background>) -> Self {
        world
            .sh(&format!(r#"cd "$SIGNALS"; rm -f {name}.in {name}.out; mkfifo -m 666 {name}.in {name}.out"#));
        let process = start();
        let pipe = world.root.join("signals").join(name);
        let (opened, requests) = channel();
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            opened.send(File::options().write(true).open(pipe.with_extension("in")).unwrap()).unwrap();
            let mut lines = BufReader::new(File::open(pipe.with_extension("out")).unwrap()).lines();
            lines.try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()).ok())
        });
        let Ok(requests) = requests.recv_timeout(Duration::from_secs(60)) else {
            panic!("nobody has opened the pipe: {:?}", process.map(Background::end));
        };
        Self { requests, messages, last_id: 0, told: Vec::new(), process }
    }

    /// The older handshake.
    pub(super) fn greet(mut self, name: &str) -> Self {
        let hello = json!({
            "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": name, "version": "1" },
        });
        assert_eq!(self.ask("initialize", hello)["result"]["protocolVersion"], "2025-06-18");
        self.notify("notifications/initialized", json!({}));
        self
    }

    pub(super) fn write(&mut self, line: impl AsRef<[u8]>) {
        self.requests.write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Returns the request's id.
    pub(super) fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string(),
        );
        self.last_id
    }

    #[track_caller]
    pub(super) fn next_message(&mut self) -> Value {
        self.messages.recv_timeout(Duration::from_secs(60)).expect("the server has ended, or is silent")
    }

    #[track_caller]
    pub(super) fn next_answer(&mut self) -> Value {
        loop {
            let message = self.next_message();
            if message.get("method").is_none() {
                return message;
            }
            self.told.push(message);
        }
    }

    #[track_caller]
    pub(super) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let answer = self.next_answer();
        assert_eq!(answer["id"], id, "{answer}");
        answer
    }

    /// Whether the call has failed, and the JSON of each of its texts.
    #[track_caller]
    pub(super) fn try_call(&mut self, tool: &str, arguments: Value) -> (bool, Vec<Value>) {
        let answer = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
        let texts = answer["result"]["content"].as_array().unwrap_or_else(|| panic!("{answer}"));
        let texts = Vec::from_iter(texts.iter().map(|block| block["text"].as_str().unwrap()));
        assert!(texts.concat().len() < 25_000);
        (
            answer["result"]["isError"] == true,
            texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect(),
        )
    }

    #[track_caller]
    pub(super) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let (has_failed, mut values) = self.try_call(tool, arguments);
        assert!(!has_failed, "{tool}: {values:?}");
        values.remove(0)
    }

    /// The code and the message of a call that must fail.
    #[track_caller]
    pub(super) fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let (has_failed, values) = self.try_call(tool, arguments);
        assert!(has_failed, "{tool}: {values:?}");
        ["code", "message"].map(|key| values[0]["error"][key].as_str().unwrap()).join(": ")
    }

    /// Calls a tool that takes only an `id`, and returns the session.
    #[track_caller]
    pub(super) fn on(&mut self, tool: &str, id: &str) -> Value {
        let value = self.call(tool, json!({ "id": id }));
        value.get(0).unwrap_or(&value).clone()
    }

    #[track_caller]
    pub(super) fn start(&mut self, name: &str, script: &str) -> Value {
        self.call("start", json!({ "name": name, "task": script }))
    }

    /// The session, once it has ended.
    #[track_caller]
    pub(super) fn wait(&mut self, id: &str) -> Value {
        let session = self.call("wait", json!({ "ids": [id] }))[0].take();
        assert!(session["state"] != "running" && session["state"] != "queued", "{session}");
        session
    }

    #[track_caller]
    pub(super) fn run(&mut self, name: &str, script: &str) -> Value {
        self.start(name, script);
        self.wait(name)
    }

    /// Returns how the process ends, and the answers that it still gives.
    pub(super) fn hang_up(self) -> (Ran, Vec<Value>) {
        drop(self.requests);
        (self.process.unwrap().finish(), self.messages.iter().collect())
    }
}
