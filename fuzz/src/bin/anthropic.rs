//! The Messages API's translation gives JSON. The input is a request, a reply, and one stream event a line.
#![no_main]

use llm_breakwater::wire::adapt::{Dialect, Operation};
use llm_breakwater::wire::answer::{Shape, read_answer};
use llm_breakwater::wire::anthropic::{StreamTranslator, completion};
use llm_breakwater::wire::catalog;
use llm_breakwater::wire::request::Request;
use llm_breakwater_fuzz::{assert_object, check_stream};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);

    let profile = catalog::by_name("anthropic").unwrap();
    let dialect = Dialect { api: profile.api, profile, defaults: Default::default() };
    let request = Request::assemble(&text, "", &[]).ok();
    if let Some(Ok(body)) = request.map(|request| dialect.body(&request, Operation::Chat, Some("claude"))) {
        assert_object(str::from_utf8(&body).unwrap());
    }

    if let Some(answer) = completion(&text) {
        assert_object(&answer);
        assert!(read_answer(&answer, Shape::Chat).is_ok(), "its own translation is refused: {answer}");
    }

    let (mut translator, mut events) = (StreamTranslator::default(), Vec::new());
    for line in text.lines() {
        translator.translate(line, &mut |event| {
            if event != line && event != "[DONE]" {
                assert_object(event);
            }
            events.push(event.to_owned());
        });
    }
    check_stream(Shape::Chat, events.iter().map(String::as_str));
});
