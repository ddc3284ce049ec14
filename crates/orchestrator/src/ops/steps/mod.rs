//! The parts of a session's life that several operations share.

pub(crate) mod admit;
mod choose_isolation;
pub(crate) mod delivery;
pub(crate) mod expiry;
pub(crate) mod finish;
pub(crate) mod idle;
pub(crate) mod leads;
pub(crate) mod maintenance;
pub(crate) mod notify;
pub(crate) mod plan;
mod plan_config;
mod plan_pull_request;
pub(crate) mod plan_resume;
mod plan_work;
pub(crate) mod predecessors;
pub(crate) mod readiness;
pub(crate) mod recovery;
pub(crate) mod reopen;
pub(crate) mod repair;
pub(crate) mod run_agent;
pub(crate) mod run_session;
pub(crate) mod try_network;
pub(crate) mod turns;
pub(crate) mod view;
pub(crate) mod watch;
