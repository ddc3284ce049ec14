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

use crate::support::column;
