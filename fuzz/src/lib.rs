//! What the targets share: the engine splices JSON text unparsed, so whatever it passes must really be JSON.

use llm_breakwater::wire::answer::Shape;
use llm_breakwater::wire::assemble::Assembler;
use llm_breakwater::wire::chunks::{Chunk, ChunkReader};
use serde::de::IgnoredAny;

/// serde_json, when it ignores values, checks the grammar alone, as `JSON.parse` does.
pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[track_caller]
pub fn assert_object(text: &str) {
    assert!(is_json(text) && text.trim_start().starts_with('{'), "not a JSON object: {text}");
}

/// Reads events as the engine does, up to the first failure.
pub fn check_stream<'a>(shape: Shape, events: impl IntoIterator<Item = &'a str>) {
    let (mut reader, mut assembler) = (ChunkReader::new(shape), Assembler::default());
    for event in events {
        match reader.read(event) {
            Chunk::Content | Chunk::Preamble => {
                assert_object(event);
                assembler.push(event);
            }
            Chunk::Skip => {}
            Chunk::Done => break,
            Chunk::Failed(_) => return,
        }
    }
    assert_object(&assembler.finish());
}
