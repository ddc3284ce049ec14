//! Where things are: the user's repository, and strawpot's folders for it.

mod home;
mod repository;

pub(crate) use home::Home;
pub use repository::Project;
