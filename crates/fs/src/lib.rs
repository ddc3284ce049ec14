//! File operations that stay correct when the process dies or races another one.
//!
//! This crate is internal to strawpot: the others ask for its exact version, and only [`Error`],
//! which they pass on, stays compatible.

#![warn(missing_docs)]

mod copy;
mod damage;
mod durable;
mod error;
mod json;
mod kill_point;
mod lock;
mod mirror;
mod mount;
mod parallel;
pub mod raw;
mod regular;
mod remove;
mod system;
mod walk;
mod writers;

pub use copy::{copy_file, copy_tree, set_modified};
pub use damage::{ends_at_a_page, has_hole, looks_cut_short};
pub use durable::{
    create_private_dir, read_if_exists, rename, sync, sync_all, sync_in_bulk, sync_trees, write_synced,
};
pub use error::{Context, Error, Result};
pub use json::{read_json, write_json};
pub use kill_point::kill_point;
pub use lock::FileLock;
pub use mirror::mirror;
pub use mount::same_mount;
pub use parallel::{cores, in_parallel};
pub use regular::open_regular;
pub use remove::{remove_if_small, remove_within};
pub use system::{boot_id, in_home, keeps_folder_times};
pub use walk::{changed_at, children, disk_usage, lstat, lstat_within, make_room, walk};
pub use writers::{Writer, find_writer};
