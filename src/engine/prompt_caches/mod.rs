//! What the process knows of its providers' prompt caches. Like a lane, that outlives the client that learned it.

mod claim;
mod claims;
mod knowledge;
mod sessions;

pub use claim::Leader;
pub use claims::Claims;
pub use knowledge::{knowledge, lane_id};
pub use sessions::SessionKeys;
