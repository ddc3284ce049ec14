//! A session's life: resolve the base, create, prepare, run, stop, capture, conclude, destroy.

mod base;
mod capture;
mod chores;
mod conclude;
mod course;
mod environment;
pub(crate) mod exec;
pub(crate) mod gc;
mod group;
mod ignored;
pub(crate) mod included;
mod isolation;
mod later_edits;
mod leaks;
mod left_out;
mod moved;
pub(crate) mod observe;
pub(crate) mod output;
mod plan;
mod ports;
mod predecessors;
mod prepare;
mod queued;
mod reboot;
mod recover;
mod repair;
mod resume;
mod review;
pub(crate) mod run;
mod shared_git;
mod start;
mod stop;
mod variables;
mod wait;

pub(crate) use conclude::Hold;
pub(crate) use later_edits::LastLook;
