//! File operations that stay correct when the process dies or races another one.
//!
//! This crate is internal to strawpot: the others ask for its exact version, and only [`Error`],
//! which they pass on, stays compatible. All else is hidden.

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
#[doc(hidden)]
pub mod raw;
mod regular;
mod remove;
mod system;
mod walk;
mod writers;

pub use error::Error;

#[doc(hidden)]
pub use self::{
    copy::{copy_file, copy_tree, set_modified},
    damage::{ends_at_a_page, has_hole, looks_cut_short},
    durable::{
        create_private_dir, read_if_exists, rename, sync, sync_all, sync_in_bulk, sync_trees, write_synced,
    },
    error::{Context, Result},
    json::{read_json, write_json},
    kill_point::kill_point,
    lock::FileLock,
    mirror::mirror,
    mount::same_mount,
    parallel::{cores, in_parallel},
    regular::open_regular,
    remove::{remove_if_small, remove_within},
    system::{boot_id, in_home, keeps_folder_times},
    walk::{changed_at, children, disk_usage, lstat, lstat_within, make_room, walk},
    writers::{Writer, find_writer},
};
