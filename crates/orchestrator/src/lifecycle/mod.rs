//! A session's life: resolve the base, create, prepare, run, stop, capture, conclude, destroy.

mod base;
mod capture;
mod conclude;
mod environment;
pub(crate) mod exec;
pub(crate) mod gc;
mod ignored;
mod isolation;
mod leaks;
mod output;
mod ports;
mod prepare;
mod recover;
mod resume;
pub(crate) mod run;
mod start;
mod stop;

pub(crate) use conclude::Hold;
