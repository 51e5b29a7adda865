use std::sync::Arc;
use std::time::Duration;

use super::reporter::Reporter;

/// Counts a stream as open until it is dropped, so that a long answer is not taken for a hung request.
pub struct StreamCount {
    reporter: Arc<Reporter>,
    provider: usize,
}

impl StreamCount {
    pub fn begin(reporter: Arc<Reporter>, provider: usize, first_chunk: Duration) -> Self {
        reporter.tally(Some(provider), |tally| {
            tally.first_chunk.record(first_chunk);
            tally.open_streams += 1;
        });
        Self { reporter, provider }
    }
}

impl Drop for StreamCount {
    fn drop(&mut self) {
        self.reporter.tally(Some(self.provider), |tally| tally.open_streams -= 1);
    }
}
