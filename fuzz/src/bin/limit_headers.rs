//! Whatever a reply says, the limiter gets finite numbers in range. The input is header lines, a blank line, a body.
#![no_main]

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue};
use llm_breakwater::policy::limiter::LONGEST_WAIT;
use llm_breakwater::wire::limit_signals::read_signals;

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(": ")?;
    Some((name.parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let (head, body) = text.split_once("\n\n").map_or((&*text, None), |(head, body)| (head, Some(body)));
    let headers: HeaderMap = head.lines().filter_map(header).collect();
    let wall = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    for requests_per_day in [false, true] {
        let signals = read_signals(&headers, body, requests_per_day, wall);
        assert!(signals.retry_after.is_none_or(|wait| wait <= LONGEST_WAIT), "{signals:?}");
        for quota in [signals.requests, signals.tokens, signals.output_tokens].into_iter().flatten() {
            assert!(quota.limit.is_finite() && quota.limit > 0.0, "{quota:?}");
            assert!((0.0..=quota.limit).contains(&quota.remaining), "{quota:?}");
            assert!(quota.reset.is_none_or(|reset| reset <= LONGEST_WAIT), "{quota:?}");
        }
    }
});
