//! Keeps the JavaScript thread from stalling on megabytes of decimal numbers: embeddings cross as one buffer.

use std::fmt::Write;

use super::scan::Scanner;

#[derive(Debug, PartialEq)]
pub struct Vectors {
    /// The reply, with each `embedding` array replaced by its length.
    pub json: String,
    /// Every vector in order, bit for bit what `JSON.parse` would give.
    pub numbers: Vec<f64>,
}

/// `None` unless each item of `data` has one `embedding`, and that is an array of numbers.
pub fn lift_vectors(body: &str) -> Option<Vectors> {
    let mut vectors = Vectors { json: String::new(), numbers: Vec::new() };
    let mut copied = 0;
    let mut lift = |json: &mut Scanner| {
        (json.peek() == b'[').then_some(())?;
        vectors.json.push_str(body.get(copied..json.position())?);
        let before = vectors.numbers.len();
        json.items(|json| json.value()?.0.parse().ok().map(|number| vectors.numbers.push(number)))?;
        copied = json.position();
        write!(vectors.json, "{}", vectors.numbers.len() - before).ok()
    };
    let mut json = Scanner::new(body);
    only_field(&mut json, "data", |json| json.items(|json| only_field(json, "embedding", &mut lift)))?;
    (copied > 0 && json.is_at_end()).then_some(())?;
    vectors.json.push_str(body.get(copied..)?);
    Some(vectors)
}

/// Fails on a repeated field too: JavaScript would see only the last, and the lengths would no longer line up.
fn only_field(json: &mut Scanner, wanted: &str, mut read: impl FnMut(&mut Scanner) -> Option<()>) -> Option<()> {
    let mut count = 0;
    json.fields(|json, name| {
        count += usize::from(name == wanted);
        if name == wanted { read(json) } else { json.skip() }
    })?;
    (count == 1).then_some(())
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
