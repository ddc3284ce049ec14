//! Bringing captured work to its target: queue, build a candidate, verify it, update the target.

mod attempt;
pub(crate) mod candidate;
pub(crate) mod catch_up;
pub(crate) mod choice;
mod destination;
pub(crate) mod forecast;
mod go_ahead;
mod hooks;
pub(crate) mod incoming;
pub(crate) mod land;
pub(crate) mod leftovers;
mod line;
mod onto_lead;
mod passage;
pub(crate) mod places;
pub(crate) mod pull_request;
mod replay;
mod setbacks;
mod speculation;
pub(crate) mod target;
pub(crate) mod undo;
pub(crate) mod unresolved;
mod verdicts;
pub(crate) mod verify;
pub(crate) mod warnings;
