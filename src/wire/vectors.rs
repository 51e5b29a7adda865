//! Keeps the JavaScript thread from stalling on megabytes of decimal numbers: embeddings cross as one buffer.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::body::place;
use super::json::Raw;

#[derive(Debug, PartialEq)]
pub struct Vectors {
    /// The reply, with each `embedding` array replaced by its length.
    pub json: String,
    /// Every vector in order, bit for bit what `JSON.parse` would give.
    pub numbers: Vec<f64>,
}

/// Typed, so that the digits are passed over once, not once for each level. A repeated field is refused: JavaScript
/// would see only the last, and the lengths would no longer line up.
#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    data: Vec<Item<'a>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    embedding: &'a RawValue,
}

/// `None` unless each item of `data` has one `embedding`, and that is an array of numbers.
pub fn lift_vectors(body: &str) -> Option<Vectors> {
    let list: List = serde_json::from_str(body).ok()?;
    let mut vectors = Vectors { json: String::new(), numbers: Vec::new() };
    let mut copied = 0;
    for Item { embedding } in list.data {
        let before = vectors.numbers.len();
        for number in Raw(embedding.get()).listed()?.split_terminator(',') {
            vectors.numbers.push(number.trim_ascii().parse().ok()?);
        }
        let place = place(body, embedding.get());
        vectors.json.extend([&body[copied..place.start], &(vectors.numbers.len() - before).to_string()]);
        copied = place.end;
    }
    vectors.json.push_str(&body[copied..]);
    (copied > 0).then_some(vectors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_become_their_lengths_and_the_rest_stays() {
        let body =
            r#"{"data":[{"embedding": [0.5, -1,2e-3],"index":0},{"index":1,"embedding":[]}],"x":{"embedding":[7]}}"#;
        let vectors = lift_vectors(body).unwrap();
        assert_eq!(
            vectors.json,
            r#"{"data":[{"embedding": 3,"index":0},{"index":1,"embedding":0}],"x":{"embedding":[7]}}"#
        );
        assert_eq!(vectors.numbers, [0.5, -1.0, 0.002]);
    }

    #[test]
    fn numbers_round_as_in_javascript() {
        let body = r#"{"data":[{"embedding":[-0,1e999,5e-324,9007199254740993,2.2250738585072011e-308,0.1]}]}"#;
        let bits: Vec<u64> = lift_vectors(body).unwrap().numbers.iter().map(|number| number.to_bits()).collect();
        assert_eq!(bits, [1 << 63, 0x7ff << 52, 1, 0x434 << 52, (1 << 52) - 1, 0x3fb9_9999_9999_999a]);
    }

    #[test]
    fn anything_but_arrays_of_numbers_is_left_alone() {
        for data in [
            r#"[{"embedding":"AACAPw=="}]"#,
            r#"[{"embedding":[1]},{"embedding":"AACAPw=="}]"#,
            r#"[{"embedding":[1,null]}]"#,
            r#"[{"embedding":["1"]}]"#,
            r#"[{"embedding":[[1]]}]"#,
            r#"[{"embedding":[NaN]}]"#,
            r#"[{"embedding":[1]},{}]"#,
            r#"[{"embedding":[1],"embedding":[2]}]"#,
            r#"[{"embedding":[1]}"#,
            "[]",
            "null",
        ] {
            assert_eq!(lift_vectors(&format!(r#"{{"data":{data}}}"#)), None, "{data}");
        }
    }
}
