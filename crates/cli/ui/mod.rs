//! The terminal. Answers go to stdout and status to stderr; colour and prompts need a terminal.

pub(crate) mod alert;
pub(crate) mod diff;
mod frontend;
pub(crate) mod in_line;
pub(crate) mod listing;
mod messages;
mod mutex;
mod network;
pub(crate) mod pager;
mod print;
mod progress;
mod prompt;
pub(crate) mod pull_requests;
pub(crate) mod queue;
pub(crate) mod relay;
pub(crate) mod standing;
pub(crate) mod stream;
mod style;
pub(crate) mod summary;
mod terminal;
pub(crate) mod tree;
pub(crate) mod usage;

pub(crate) use self::messages::{complaint, describe};
pub(crate) use self::mutex::lock;
pub(crate) use self::print::{answer, print_bytes, print_json, print_path, remark};
pub(crate) use self::style::{BOLD, CYAN, DIM, GREEN, RED, YELLOW};
pub(crate) use self::terminal::Ui;
