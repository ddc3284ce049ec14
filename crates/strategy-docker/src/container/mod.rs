//! A session's container: making it, running commands in it, and moving files in and out.

pub(crate) mod archive;
pub(crate) mod blueprint;
pub(crate) mod exec;
mod handle;
pub(crate) mod home;
pub(crate) mod make;
mod pause;
mod provision;

pub(crate) use self::handle::{Container, folder_of, is_running, remove_container, remove_volume};
