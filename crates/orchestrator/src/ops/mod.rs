//! One file for each thing that a user asks for. `steps` has what several of them share.

#![allow(clippy::too_many_arguments, reason = "a service's `new` takes one for each field")]

pub(crate) mod detach;
pub(crate) mod diagnose;
pub(crate) mod diff;
pub(crate) mod discard;
pub(crate) mod enqueue;
pub(crate) mod exec;
pub(crate) mod gc;
pub(crate) mod group;
pub(crate) mod inbox;
pub(crate) mod logs;
pub(crate) mod merge;
pub(crate) mod moved;
pub(crate) mod pick;
pub(crate) mod pull_requests;
pub(crate) mod recover;
pub(crate) mod resume;
pub(crate) mod review;
pub(crate) mod run_queued;
pub(crate) mod send;
pub(crate) mod start;
pub(crate) mod steps;
pub(crate) mod stop;
pub(crate) mod sync;
pub(crate) mod undo;
pub(crate) mod verify;
