//! A session's life: resolve the base, create, prepare, run, stop, capture, conclude, destroy.

mod base;
pub(crate) mod capture;
mod chores;
mod conclude;
mod course;
mod environment;
pub(crate) mod exec;
pub(crate) mod gc;
mod group;
mod ignored;
mod isolation;
mod later_edits;
mod leaks;
mod moved;
pub(crate) mod output;
mod plan;
mod ports;
mod predecessors;
mod prepare;
mod queued;
mod recover;
mod repair;
mod resume;
pub(crate) mod run;
mod start;
mod stop;
mod wait;

pub(crate) use conclude::Hold;
pub(crate) use later_edits::LastLook;
