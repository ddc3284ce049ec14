//! The id that marks what one project, in one strawpot home, has made on an engine or a cluster.
//!
//! Teammates share those, and may have the same paths, so only a random id tells ours from theirs.
//! It is kept in the strategy's store. Both functions block.

use std::path::Path;

use strawpot_fs::{FileLock, Result, create_private_dir, read_json, write_json};

/// The label that holds the owner's id.
pub const OWNER_LABEL: &str = "strawpot.owner";
/// The label that holds the project's hash.
pub const PROJECT_LABEL: &str = "strawpot.project";
/// The label that holds the environment's name.
pub const ENVIRONMENT_LABEL: &str = "strawpot.environment";

const FILE: &str = "owner";

/// The owner's id; `None` if nothing was ever made from `store`.
pub fn read(store: &Path) -> Result<Option<String>> {
    read_json(&store.join(FILE))
}

/// The owner's id, which is made if there is none yet.
pub fn claim(store: &Path) -> Result<String> {
    if let Some(owner) = read(store)? {
        return Ok(owner);
    }
    create_private_dir(store)?;
    // Several sessions may start at once; the first one's id stays.
    let _alone = FileLock::acquire(&store.join("writer"))?;
    if let Some(owner) = read(store)? {
        return Ok(owner);
    }
    // Short, since it is also part of the names of images.
    let owner = uuid::Uuid::new_v4().simple().to_string().split_off(18);
    write_json(&store.join(FILE), &owner)?;
    Ok(owner)
}
