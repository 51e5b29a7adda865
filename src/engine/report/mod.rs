//! Counts what happens, for the status, the metrics and the dashboard, and passes each event on to its observer.

mod lines;
mod log;
mod logger;
mod reporter;
mod stream_count;
mod timeline;
mod timing;

pub use reporter::{Reporter, Stats};
pub use stream_count::StreamCount;
pub use timing::CallTiming;
