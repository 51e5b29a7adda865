//! What has been spent, in all, at each provider and by each tenant. The counters belong to the process or to its
//! Redis prefix, so a client made for each request does not reset them.

mod account;
mod book;
mod hold;
mod state;

pub use account::{Account, Spend};
pub use book::{Book, Scope};
pub use hold::Hold;
