//! Whatever a reader passes on is JSON, from any format to any. The input is one answer, and also one event a line.
#![no_main]

use std::sync::LazyLock;

use llm_breakwater::wire::{Reader, Request, answer_text, lift_vectors, sdk_reply};
use llm_breakwater_fuzz::{URLS, assert_object, is_json, plain_dialects, sdk_request};

static READERS: LazyLock<Vec<(&str, Request, Reader)>> = LazyLock::new(|| {
    let mut readers = Vec::new();
    for url in URLS {
        let is_input = url.ends_with("responses") || url.ends_with("embeddings");
        let body = if is_input { r#"{"input":"Hi"}"# } else { r#"{"messages":[{"role":"user","content":"Hi"}]}"# };
        let request = sdk_request(url, body.as_bytes()).unwrap();
        let prepared = plain_dialects().filter_map(|dialect| dialect.prepare(&request, Some("m")).ok());
        readers.extend(prepared.map(|prepared| (url, request.clone(), prepared.reader)));
    }
    readers
});

fn check_events(stream: &str) {
    let data = stream.split('\n').filter_map(|line| line.strip_prefix("data: "));
    data.filter(|data| *data != "[DONE]").for_each(assert_object);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let body = String::from_utf8_lossy(input);
    for (url, request, reader) in &*READERS {
        if let Ok(answer) = reader.answer(body.to_string()) {
            let json = &answer.json;
            assert_object(json);
            assert!(answer_text(json).ok().is_none_or(|text| text.starts_with('"') && is_json(&text)));
            request.may_cache(json);
            lift_vectors(json).inspect(|vectors| assert_object(&vectors.json));
            if let Ok((stream, true)) = sdk_reply::stand_in(url, r#"{"stream":true}"#.into(), json) {
                check_events(&stream);
            }
        }
        let mut stream = reader.stream();
        for line in body.lines() {
            stream.feed(format!("data: {line}\n\n").as_bytes());
        }
        stream.close();
        check_events(&stream.take_output());
        stream.completion().inspect(|whole| assert_object(whole));
        assert_object(&sdk_reply::error_body(url, &body));
    }
});
