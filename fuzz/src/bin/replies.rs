//! The JSON scanner and its readers, against serde_json. The input is one answer, and also one stream event a line.
#![no_main]

use llm_breakwater::wire::answer::{Shape, is_usable, read_answer};
use llm_breakwater::wire::assemble::chunks_from_completion;
use llm_breakwater::wire::text::answer_text;
use llm_breakwater::wire::vectors::lift_vectors;
use llm_breakwater_fuzz::{assert_object, check_stream, is_json};
use serde_json::Value;

fn check_answer(body: &str) {
    assert_object(body);
    assert!(answer_text(body).ok().is_none_or(|text| text.starts_with('"') && is_json(&text)));
    is_usable(body, false);
    is_usable(body, true);
    chunks_from_completion(body).iter().for_each(|chunk| assert_object(chunk));
    lift_vectors(body).inspect(|vectors| assert_object(&vectors.json));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let body = String::from_utf8_lossy(input);
    for shape in [Shape::Chat, Shape::Embeddings, Shape::Other] {
        if read_answer(&body, shape).is_ok() {
            check_answer(&body);
        }
        check_stream(shape, body.lines());
    }
    // The other way round: no valid value, in a field that decides nothing, may cost an answer.
    if serde_json::from_str::<Value>(&body).is_ok() {
        let answer = format!(r#"{{"extra":{body},"choices":[{{"message":{{"content":"Hi"}}}}]}}"#);
        assert!(read_answer(&answer, Shape::Chat).is_ok(), "refused: {answer}");
    }
});
