//! Where things are: the user's repository, and strawpot's folders for it.

mod home;
mod repository;

pub(crate) use home::{BAY_OWNER, Home};
pub use repository::Project;
