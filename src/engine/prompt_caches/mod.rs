//! What the process knows of its providers' prompt caches. Like a lane, that outlives the client that learned it.

mod claim;
mod knowledge;
mod sessions;

pub use claim::{Claim, Leader};
pub use knowledge::{knowledge, lane_id};
pub use sessions::SessionKeys;
