use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::Value;

use super::*;
use crate::wire::{Dialect, Request, catalog};

const OPENAI: &str = concat!(
    "\u{feff}: keep-alive\r\n\r\n",
    "data: {\"choices\":[{\"index\":0,\"delta\":{\"role\":\"assistant\"}}]}\r\n\r\n",
    "data: {\"choices\":[{\"index\":0,\ndata: \"delta\":{\"content\":\"é 😀\"}}]}\n\n",
    "data:{\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\r\r",
    "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":3,\"completion_tokens\":2}}\n\n",
    "data: [DONE]",
);
const ANTHROPIC: &str = concat!(
    "event: message_start\r\n",
    "data: {\"type\":\"message_start\",\"message\":{\"id\":\"m\",\"model\":\"c\",\"usage\":{\"input_tokens\":3}}}\r\n\r\n",
    "event: ping\ndata: {\"type\":\"ping\"}\n\n",
    "data: {\"type\":\"content_block_start\",\"index\":0,\"content_block\":{\"type\":\"text\",\"text\":\"\"}}\n\n",
    "data: {\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\"é 😀\"}}\n\n",
    "data: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"end_turn\"},\"usage\":{\"output_tokens\":2}}\n\n",
    "data: {\"type\":\"message_stop\"}\n\n",
);

fn read<'a>(api: &str, pieces: impl IntoIterator<Item = &'a [u8]>) -> StreamReader {
    let dialect = Dialect::new(None, catalog::by_name(api).unwrap(), Default::default());
    let mut events = dialect
        .prepare(&Request::chat(r#"{"messages":[{"role":"user","content":"Hi"}]}"#.into()).unwrap(), None)
        .unwrap()
        .reader
        .stream();
    pieces.into_iter().for_each(|piece| _ = events.feed(piece));
    events.close();
    events
}

/// Without `created`, which for Anthropic is the time of reading.
fn chunks(events: &StreamReader) -> Vec<Value> {
    let mut chunks: Vec<Value> = serde_json::from_str(&format!("[{}]", events.output.unsent)).unwrap();
    chunks.iter_mut().for_each(|chunk| chunk["created"] = Value::Null);
    chunks
}

#[test]
fn any_split_of_the_bytes_gives_the_same_chunks() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (api, stream) in [("openai", OPENAI.as_bytes()), ("anthropic", ANTHROPIC.as_bytes())] {
        let whole = read(api, [stream]);
        assert!(whole.completion().unwrap().contains("é 😀"));
        assert_eq!(chunks(&read(api, stream.chunks(1))), chunks(&whole));
        for round in 0..500 {
            let cuts = (0..round % 40).map(|_| rng.next_u32() as usize % stream.len());
            let mut cuts: Vec<_> = cuts.chain([0, stream.len()]).collect();
            cuts.sort_unstable();
            let split = read(api, cuts.windows(2).map(|cut| &stream[cut[0]..cut[1]]));
            assert_eq!(chunks(&split), chunks(&whole), "{cuts:?}");
            assert_eq!(split.usage(), Some(TokenUsage { input: 3, output: 2, ..TokenUsage::default() }));
            assert!(matches!(split.output.end, Some(Ok(()))));
        }
    }
}

#[test]
fn a_stream_that_ends_at_any_byte_is_whole_or_cut() {
    for (api, stream, last) in [("openai", OPENAI, "\"stop\"}]}"), ("anthropic", ANTHROPIC, "message_stop\"}")] {
        let whole_from = stream.find(last).unwrap() + last.len();
        for length in 0..stream.len() {
            match read(api, [&stream.as_bytes()[..length]]).output.end {
                Some(Ok(())) => assert!(length >= whole_from, "{length}"),
                end => assert!(length < whole_from && matches!(end, Some(Err(StreamError::Cut))), "{length}"),
            }
        }
    }
}

#[test]
fn a_failure_stands_even_if_done_follows() {
    let mut events = read("openai", [b"data: ping\n\ndata: {\"error\":\"Out of memory\"}\n\n", OPENAI.as_bytes()]);
    assert!(!events.is_complete() && events.output_len() == 0);
    assert!(matches!(events.take_end(), Some(Err(StreamError::Refused(it))) if it.message == "Out of memory"));
}
