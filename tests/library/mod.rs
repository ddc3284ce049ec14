//! The library as a long-lived program uses it: many operations at once, on a small runtime.

mod cancelling;
mod detaching;
mod events;
mod program;
mod scale;
