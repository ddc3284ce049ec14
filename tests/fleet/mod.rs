//! Many sessions at once, steered from one terminal.

mod attempts;
mod background;
mod busy_files;
mod day;
mod forecast;
mod limits;
mod repair;
mod teams;
mod watch;

use serde_json::Value;

/// One field of each session in a JSON array, as text.
fn column(sessions: &Value, field: &str) -> String {
    let cell =
        |session: &Value| session[field].as_str().map_or_else(|| session[field].to_string(), str::to_owned);
    sessions.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ")
}
