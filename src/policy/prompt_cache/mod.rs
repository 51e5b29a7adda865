//! What providers' prompt caches hold, and what follows from that.
//!
//! A cached token costs a tenth, and often nothing of the token limit. A client that ignores this scatters an agent's
//! turns over cold caches, and holds back calls that the provider would take at once.

mod contents;
mod marks;
mod prefix;
mod recent;
mod session;
mod track_record;

pub use contents::Contents;
pub use marks::{MarkRequest, Sightings};
pub use prefix::{LEAST_TOKENS, LIFETIME, LaneId, Prefix};
pub use recent::Recent;
pub use session::{LastTurn, worth_staying};
pub use track_record::{Discount, Outcome, TrackRecord};
