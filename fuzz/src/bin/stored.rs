//! A Responses request stays JSON when stored items take the place of its ids. Lines are requests and answers in turn.
#![no_main]

use std::time::Instant;

use llm_breakwater::wire::stored::Store;
use llm_breakwater_fuzz::{URLS, assert_object, is_json, sdk_request};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut store, owner, now) = (Store::default(), [0; 32], Instant::now());
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let holders = [Some(0), Some(1), None];
    for holder in holders.into_iter().cycle() {
        let Some(request) = lines.next().and_then(|line| sdk_request(URLS[1], line.as_bytes())) else { return };
        if let Ok(Some(recall)) = store.recall(&owner, &request, now) {
            let moved = holders.iter().filter_map(|&provider| recall.request_for(&request, provider).ok());
            moved.for_each(|moved| assert_object(moved.json()));
        }
        store.note(&owner, &request, lines.next().filter(|answer| is_json(answer)).unwrap_or("{}"), holder, now);
    }
});
