//! The overlay strategy, and confinement.
#![cfg(target_os = "linux")]

mod availability;
mod compatibility;
mod confinement;
mod conformance;
mod crash;
mod faults;
pub(crate) mod lab;
mod layers;
mod private_git;
mod property;
