//! A line in front of a limit grows until its wait equals the deadline. From then on every call is sent with no time
//! left, is cut in flight, and is paid for. So a call that cannot be answered in its time is refused at once.

mod drain;
mod patience;
mod reason;

pub use drain::DrainRate;
pub use patience::{Forecast, Patience, worth_waiting};
pub use reason::WaitReason;
