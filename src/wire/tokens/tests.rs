use serde_json::{Map, Value, json};

use super::*;

/// Texts written for this test, with the counts of three real tokenizers. `docs/truncation.md` gives the method.
fn counted_texts() -> Vec<(String, u64, u64)> {
    let samples: Map<String, Value> = serde_json::from_str(include_str!("counts.json")).unwrap();
    let measure = |(name, sample): (String, Value)| {
        let most =
            ["o200k", "cl100k", "smollm2"].map(|tokenizer| sample[tokenizer].as_u64().unwrap()).into_iter().max();
        (name, estimate(&sample["text"].to_string(), Bound::High), most.unwrap())
    };
    samples.into_iter().map(measure).collect()
}

#[test]
fn the_estimate_is_above_every_tokenizer_but_wastes_little() {
    let texts = counted_texts();
    assert_eq!(texts.len(), 14);
    for (name, estimate, most) in texts {
        assert!(estimate >= most && estimate * 10 <= most * 15, "{name}: {estimate} for {most}");
    }
}

#[test]
fn base64_under_any_name_is_no_text_unless_it_is_what_was_said() {
    let data = "QUJD".repeat(100_000);
    let url = format!("data:application/pdf;base64,{data}");
    for part in [json!({ "document_url": url }), json!({ "images": [data] }), json!({ "source": { "data": data } })] {
        assert!((800..820).contains(&estimate(&part.to_string(), Bound::Likely)));
        assert!((4000..4030).contains(&estimate(&part.to_string(), Bound::High)));
    }
    assert!(estimate(&json!({ "content": data }).to_string(), Bound::Likely) >= 100_000);
}
