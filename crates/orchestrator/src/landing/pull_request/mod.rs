//! The merge strategy `pr`, from the first push until the pull request is merged.

pub(crate) mod ask;
pub(crate) mod feedback;
mod head;
pub(crate) mod merged;
mod open;
pub(crate) mod publish;
pub(crate) mod route;
pub(crate) mod tracker;
mod unpushed;
