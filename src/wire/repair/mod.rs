//! Mends a request that a provider refused over something that it can do without.
//!
//! No catalog knows every model's quirks, and an outage is a bad time to learn that the backup refuses `top_k`. A repair
//! works on the body as it was sent, in any format. Tools, a whole schema and stop sequences never go, since the answer
//! would be to another question.

mod body;
mod change;
mod complaint;
mod diagnose;
mod history;
mod known;
pub mod schema;
#[cfg(test)]
mod tests;

pub use change::{Mended, Repair, mend};
pub use diagnose::diagnose;
pub use history::STAND_IN_SIGNATURE;
pub use known::KnownRepairs;
