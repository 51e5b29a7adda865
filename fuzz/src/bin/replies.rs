//! Whatever a reader passes on is JSON. The input is one answer, and also one stream event a line.
#![no_main]

use llm_breakwater::wire::{Dialect, Request, answer_text, catalog, chunks_from_completion, lift_vectors};
use llm_breakwater_fuzz::{assert_object, check_stream, is_json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let body = String::from_utf8_lossy(input);
    for (provider, model) in [("openai", "gpt"), ("openai", "embed"), ("anthropic", "claude")] {
        let dialect = Dialect::new(None, catalog::by_name(provider).unwrap(), Default::default());
        let request = Request::probe(Some(model));
        let reader = dialect.prepare(&request, None).unwrap().reader;
        if let Ok(answer) = reader.answer(body.to_string()) {
            let json = &answer.json;
            assert_object(json);
            assert!(answer_text(json).ok().is_none_or(|text| text.starts_with('"') && is_json(&text)));
            request.is_usable(json);
            chunks_from_completion(json).iter().for_each(|chunk| assert_object(chunk));
            lift_vectors(json).inspect(|vectors| assert_object(&vectors.json));
        }
        check_stream(&reader, &body);
    }
});
