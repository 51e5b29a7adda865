use super::*;
use crate::wire::classify::Class;

const TEXT: &str = r#"{"choices":[{"index":0,"delta":{"content":"Hi"},"finish_reason":null}]}"#;
const STOP: &str = r#"{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}"#;

fn judge(data: &str) -> EventKind {
    Events::default().judge(data)
}

fn after(events: &[&str]) -> Events {
    let mut reader = Events::default();
    events.iter().for_each(|data| drop(reader.judge(data)));
    reader
}

#[test]
fn only_a_chunk_that_carries_something_is_content() {
    let with_delta =
        |delta: &str| judge(&format!(r#"{{"choices":[{{"delta":{delta},"finish_reason":""}}],"error":null}}"#));
    for delta in [
        r#"{"content":"\ud83d"}"#,
        r#"{"reasoning_content":" "}"#,
        r#"{"refusal":"No"}"#,
        r#"{"tool_calls":[{}]}"#,
        r#"{"audio":{"id":"a"}}"#,
    ] {
        assert_eq!(with_delta(delta), EventKind::Content, "{delta}");
    }
    for delta in [r#"{"role":"assistant","content":"","refusal":null,"tool_calls":[ ]}"#, "{}", "null"] {
        assert_eq!(with_delta(delta), EventKind::Preamble, "{delta}");
    }
    assert_eq!(judge(STOP), EventKind::Content);
    assert_eq!(judge(r#"{"choices":[],"prompt_filter_results":[{}]}"#), EventKind::Preamble);
    assert_eq!(judge(r#"{"usage":{"prompt_tokens":1}}"#), EventKind::Usage);
    assert_eq!(judge("[DONE]"), EventKind::Done);
}

#[test]
fn keep_alives_are_not_progress() {
    for data in ["{}", r#"{"type":"ping"}"#] {
        assert_eq!(judge(data), EventKind::KeepAlive, "{data}");
    }
}

#[test]
fn a_failure_after_the_200_is_classified() {
    for (data, class) in [
        (r#"{"error":{"message":"Slow","code":429}}"#, Class::RateLimit),
        (r#"{"error":"Out of memory"}"#, Class::Overloaded),
        (r#"{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}"#, Class::Overloaded),
        (r#"{"object":"error","message":"No","code":400}"#, Class::BadRequest),
        (r#"{"detail":"Busy"}"#, Class::Overloaded),
        (r#"{"choices":[{"delta":{}}],"x_groq":{"error":"over_capacity"}}"#, Class::Overloaded),
        (r#"{"choices":[{"delta":{},"finish_reason":"error"}]}"#, Class::Overloaded),
        (r#"{"choices":[{"finish_reason":"insufficient_system_resource"}]}"#, Class::Overloaded),
        (r#"{"choices":[{"finish_reason":"aborted"}]}"#, Class::Overloaded),
        (r#"{"choices":[{"finish_reason":"network_error"}]}"#, Class::Overloaded),
        (
            r#"{"choices":[{"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"}]}"#,
            Class::FailedGeneration,
        ),
        (r#"{"choices":null,"base_resp":{"status_code":1008,"status_msg":"insufficient balance"}}"#, Class::Quota),
        (r#"{"error":{"code":500,"message":"Context size has been exceeded."}}"#, Class::ContextTooLong),
        (r#"{"choices":[{"delta":{"content":"Hal"#, Class::Overloaded),
        ("<html>", Class::Overloaded),
        ("12", Class::Overloaded),
    ] {
        assert!(matches!(judge(data), EventKind::Failed(refusal) if refusal.class == class), "{data}");
    }
}

#[test]
fn a_stream_is_whole_at_done_or_once_every_choice_has_finished() {
    let (second_text, second_stop) = (TEXT.replace('0', "1"), STOP.replace('0', "1"));
    let filter_result = r#"{"choices":[{"index":0,"content_filter_results":{}}]}"#;
    let is_whole = |events: &[&str]| after(events).is_complete();
    assert!(is_whole(&[TEXT, "[DONE]"]));
    assert!(is_whole(&[TEXT, STOP, filter_result, r#"{"choices":[]}"#]));
    assert!(is_whole(&[TEXT, &second_text, STOP, &second_stop]));
    assert!(!is_whole(&[]));
    assert!(!is_whole(&[r#"{"choices":[]}"#]));
    assert!(!is_whole(&[TEXT]));
    assert!(!is_whole(&[TEXT, &second_text, STOP]));
}

#[test]
fn the_last_usage_stands_wherever_it_is_put() {
    let usage = r#""usage":{"prompt_tokens":3,"completion_tokens":4}"#;
    for data in [
        format!(r#"{{"choices":[],{usage}}}"#),
        format!(r#"{{"choices":[{{{usage}}}]}}"#),
        format!(r#"{{"choices":[],"x_groq":{{{usage}}},"usage":null}}"#),
    ] {
        let reader = after(&[r#"{"usage":{"prompt_tokens":3}}"#, &data, STOP]);
        assert_eq!(reader.usage(), Some(TokenUsage { input: 3, output: 4, ..TokenUsage::default() }));
    }
}

#[test]
fn the_last_arguments_under_the_next_index_go_back_to_their_call() {
    let chunk = |call: &str| format!(r#"{{"choices":[{{"delta":{{"tool_calls":[{call}]}}}}]}}"#);
    let first = chunk(r#"{"index":0,"id":"a","function":{"name":"f","arguments":"{"}}"#);
    let stray = chunk(r#"{"index":1,"function":{"arguments":"}"}}"#);
    let second = chunk(r#"{"index":1,"id":"b","function":{"name":"f"}}"#);
    let (mut events, mut passed) = (Events::default(), Vec::new());
    for data in [&first, &stray, &second, &stray] {
        events.read(data, &mut |data, _| passed.push(data.to_owned()));
    }
    assert_eq!(passed, [first, stray.replace('1', "0"), second, stray]);
}
