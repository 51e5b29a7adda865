//! Counts what happens, for the status, the metrics and the dashboard, and passes each event on to its observer.

mod reporter;
mod stream_count;
mod timeline;

pub use reporter::{Reporter, Stats};
pub use stream_count::StreamCount;
