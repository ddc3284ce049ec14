//! Which destinations may be reached. Nothing here resolves a name or connects.

mod address;
mod allow_list;
mod destination;

pub use self::allow_list::{AllowList, Rule};
pub(crate) use self::destination::{Destination, Host};
