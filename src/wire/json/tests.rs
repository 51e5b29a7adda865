use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde::de::IgnoredAny;

use super::*;
use crate::wire::chat::{Chat, chunks_from_completion};
use crate::wire::classify::classify;
use crate::wire::format::Answers;
use crate::wire::reply;
use crate::wire::vectors::lift_vectors;

const SAMPLES: &[&str] = &[
    r#"{"id":"a\n\"\u00e9\ud83d é","choices":[{"index":0,"message":{"content":"hi","tool_calls":[{"id":"1"}]}}],"usage":{"input_tokens":1}}"#,
    r#"{"choices":[{"delta":{"content":"é","tool_calls":[{"index":0,"function":{"name":"f"}}]},"logprobs":{"content":[1]}}]}"#,
    r#" {"data":[{"embedding":[-0.5e+10, 0, 12.25E-3]}], "a":[true,false,null,{},[]]} "#,
    r#"{"error":{"message":"bad 'é...ü' \\\\u00 sk-ab***yz…, maximum context length is 10 (3 in the messages","code":400}}"#,
];

fn damaged_samples(count: usize) -> impl Iterator<Item = String> {
    let alphabet: Vec<char> = "{}[]\",:\\ \n\t\0\u{1f}\u{7f}\u{c}019-+.eEuntf'é😀".chars().collect();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    (0..count).map(move |round| {
        let mut text: Vec<char> = SAMPLES[round % SAMPLES.len()].chars().collect();
        let mut below = |limit: usize| rng.next_u32() as usize % limit;
        for _ in 0..=below(2) {
            let (at, character) = (below(text.len()), alphabet[below(alphabet.len())]);
            match below(3) {
                0 => text.insert(at, character),
                1 => text[at] = character,
                _ => drop(text.remove(at)),
            }
        }
        text.into_iter().collect()
    })
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[test]
fn strings_come_with_their_names_whatever_they_hold() {
    let json = r#"{"a" : "x\\", "b":["\":{", {"c":1}], "":"" }"#;
    assert_eq!(strings(json).collect::<Vec<_>>(), [("a", r"x\\"), ("b", r#"\":{"#), ("", "")]);
}

#[test]
fn no_reader_panics_on_damaged_text_or_passes_it_on() {
    for text in damaged_samples(3_000) {
        assert!(reply::open(&text).is_err() || is_json(&text), "{text}");
        Chat.outline(&text);
        assert!(lift_vectors(&text).is_none_or(|vectors| is_json(&vectors.json) && is_json(&text)), "{text}");
        if is_json(&text) {
            assert!(chunks_from_completion(&text).iter().all(|chunk| is_json(chunk)), "{text}");
            let mut assembler = Chat.assembler();
            assembler.push(&text);
            assert!(is_json(&assembler.finish()), "{text}");
        }
        classify(400, &text).redact(&["sk-abcdxyz".into()], &text);
    }
}

#[test]
fn nesting_past_the_limit_is_refused_without_using_up_the_stack() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(parse(&nested(256)).is_some());
    assert!(parse(&nested(257)).is_none());
    assert!(parse(&nested(1_000_000)).is_none());
}

#[test]
fn escapes_resolve_and_half_an_emoji_is_replaced() {
    assert_eq!(unescape(r#"a\n\"\\n\/\u00e9\ud83d\ude00 \ud83d\u0041 \ude00"#), "a\n\"\\n/é😀 \u{fffd}A \u{fffd}");
}

#[test]
fn the_parts_of_valid_text_are_those_of_a_tree() {
    fn rebuild(raw: Raw) -> Option<Value> {
        match raw.0.as_bytes()[0] {
            b'{' => raw.fields().into_iter().map(|(name, value)| Some((unescape(name), rebuild(value)?))).collect(),
            b'[' => raw.items().into_iter().map(rebuild).collect(),
            _ => tree(raw.0),
        }
    }
    let trees: Vec<_> = damaged_samples(5_000).filter_map(|text| Some((tree(&text)?, text))).collect();
    assert!(trees.len() > 500);
    for (tree, text) in trees {
        assert_eq!(parse(&text).and_then(rebuild), Some(tree), "{text}");
    }
}
