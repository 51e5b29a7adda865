use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::*;

fn events<'a>(limit: usize, pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<String>, Result<(), EventTooLarge>) {
    let mut parser = SseParser::new(limit);
    let mut events = Vec::new();
    let mut keep = |data: &str| events.push(data.to_owned());
    let outcome =
        pieces.into_iter().try_for_each(|piece| parser.feed(piece, &mut keep)).map(|()| parser.finish(&mut keep));
    (events, outcome)
}

#[test]
fn lines_and_fields_are_read_as_the_standard_says() {
    let stream = "\u{feff}data: é\n\n: hello\n\nevent: x\r\ndata:a\r\ndata:  b\r\nid: 1\r\n\r\ndata\r\rdatum: no\ndatabase: no\n\ndata: last";
    assert_eq!(events(100, [stream.as_bytes()]).0, ["é", "a\n b", "", "last"]);
    assert_eq!(events(100, [&b"data: \xff\n"[..]]).0, ["\u{fffd}"]);
}

#[test]
fn an_event_is_given_as_soon_as_it_ends() {
    for stream in ["data: a\n\n", "data: a\r\r", "data: a\r\n\r"] {
        let mut count = 0;
        SseParser::new(100).feed(stream.as_bytes(), &mut |_| count += 1).unwrap();
        assert_eq!(count, 1, "{stream:?}");
    }
}

#[test]
fn any_split_of_the_bytes_gives_the_same_events() {
    let parts =
        ["data: ", "data:", "\n", "\n\n", "\r", "\r\n", "\r\n\r\n", ":", " ", "é😀", "text", "event: e", "\u{feff}"];
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut below = |limit: usize| rng.next_u32() as usize % limit;
    let (mut given, mut refused) = (0, 0);
    for _ in 0..2_000 {
        let stream: String = (0..40).map(|_| parts[below(parts.len())]).collect();
        let mut cuts: Vec<_> = (0..below(60)).map(|_| below(stream.len())).chain([0, stream.len()]).collect();
        cuts.sort_unstable();
        let whole = events(40, [stream.as_bytes()]);
        assert_eq!(
            events(40, cuts.windows(2).map(|cut| &stream.as_bytes()[cut[0]..cut[1]])),
            whole,
            "{stream:?} {cuts:?}"
        );
        assert_eq!(events(40, stream.as_bytes().chunks(1)), whole, "{stream:?}");
        given += whole.0.len();
        refused += usize::from(whole.1.is_err());
    }
    assert!(given > 1_000 && refused > 10, "{given} {refused}");
}

#[test]
fn the_limit_is_for_one_event_not_the_stream() {
    assert_eq!(events(20, [&b"data: 0123456789\n\n: comment\n"[..]; 50]).0.len(), 50);
    assert_eq!(events(20, [&b"data: 0123456789\n"[..]; 50]).1, Err(EventTooLarge));
    assert_eq!(events(20, [&b"x"[..]; 50]).1, Err(EventTooLarge));
}

#[test]
fn a_huge_event_in_tiny_pieces_comes_out_whole() {
    let data = "é".repeat(500_000);
    assert_eq!(events(2_000_000, format!("data: {data}\n\n").as_bytes().chunks(3)).0, [data]);
}
