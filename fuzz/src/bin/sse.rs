//! However the network splits a stream, its events are those of a plain reading of the whole.
#![no_main]

use llm_breakwater::wire::sse::{EventTooLarge, SseParser};

fn parse(body: &[u8], piece: usize, max_event_bytes: usize) -> Result<Vec<String>, EventTooLarge> {
    let (mut parser, mut events) = (SseParser::new(max_event_bytes), Vec::new());
    let mut keep = |data: &str| events.push(data.to_owned());
    body.chunks(piece).try_for_each(|bytes| parser.feed(bytes, &mut keep))?;
    parser.finish(&mut keep);
    Ok(events)
}

fn plain_reading(body: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(body).replace("\r\n", "\n");
    let lines: Vec<_> = text.strip_prefix('\u{feff}').unwrap_or(&text).split(['\r', '\n']).collect();
    let data = |line: &&str| {
        let (name, value) = line.split_once(':').unwrap_or((line, ""));
        (name == "data").then(|| value.strip_prefix(' ').unwrap_or(value).to_owned())
    };
    let events = lines.split(|line| line.is_empty()).map(|event| event.iter().filter_map(data).collect::<Vec<_>>());
    events.filter(|data| !data.is_empty()).map(|data| data.join("\n")).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, body @ ..] = input else { return };
    let piece = usize::from(piece % 32) + 1;
    assert_eq!(parse(body, piece, usize::MAX), Ok(plain_reading(body)));
    assert_eq!(parse(body, piece, 40), parse(body, usize::MAX, 40));
});
