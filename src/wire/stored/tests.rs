use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::memory::{LIFETIME, MOST_BYTES, Memory};
use super::*;
use crate::wire::Request;
use crate::wire::body::Body;
use crate::wire::digest::digest;
use crate::wire::responses::Responses;
use crate::wire::responses::state::{fallback_id, made_id};

const OWNER: &[u8; 32] = &[1; 32];

fn request(body: Value) -> Request {
    Request::new(&Responses, Body::parse(body.to_string()).unwrap(), None)
}

fn said(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

fn reference(id: &str) -> Value {
    json!({ "type": "item_reference", "id": id })
}

fn answer(id: &str, message_id: &str, text: &str) -> String {
    let message = json!({ "id": message_id, "role": "assistant", "content": text });
    json!({ "id": id, "output": [{ "type": "reasoning", "id": format!("rs_{id}") }, message] }).to_string()
}

fn sent(store: &mut Store, body: &Value, provider: Option<usize>) -> Value {
    let request = request(body.clone());
    let recall = store.recall(OWNER, &request, Instant::now()).unwrap().unwrap();
    serde_json::from_str(recall.request_for(&request, provider).unwrap().json()).unwrap()
}

#[test]
fn references_stay_for_their_holder_and_become_items_for_any_other() {
    let mut store = Store::default();
    store.note(OWNER, &request(json!({ "input": "A" })), &answer("r1", "m1", "B"), Some(0), Instant::now());
    let body = json!({ "input": [said("user", "A"), reference("rs_r1"), reference("m1"), said("user", "C")] });
    assert_eq!(sent(&mut store, &body, Some(0)), body);
    for provider in [Some(1), None] {
        assert_eq!(
            sent(&mut store, &body, provider)["input"],
            json!([said("user", "A"), said("assistant", "B"), said("user", "C")])
        );
    }
}

#[test]
fn a_provider_gets_only_the_turns_since_its_own_last_response() {
    let (mut store, now, made) = (Store::default(), Instant::now(), made_id("resp"));
    store.note(OWNER, &request(json!({ "input": "A" })), &answer("r1", "m1", "B"), Some(0), now);
    store.note(
        OWNER,
        &request(json!({ "input": "C", "previous_response_id": "r1" })),
        &answer(&made, "m2", "D"),
        None,
        now,
    );
    let body = json!({ "input": "E", "previous_response_id": made });
    let all = [said("user", "A"), said("assistant", "B"), said("user", "C"), said("assistant", "D"), said("user", "E")];
    assert_eq!(sent(&mut store, &body, Some(0)), json!({ "previous_response_id": "r1", "input": all[2..] }));
    assert_eq!(sent(&mut store, &body, Some(1)), json!({ "input": all }));
}

#[test]
fn encrypted_reasoning_goes_only_to_the_provider_that_gave_it() {
    let mut store = Store::default();
    store.note(OWNER, &request(json!({ "store": false })), &answer("r1", "m1", "B"), Some(1), Instant::now());
    let reasoning = json!({ "type": "reasoning", "id": "rs_r1", "encrypted_content": "x" });
    let body = json!({ "input": [reasoning, { "id": "m1", "role": "assistant", "content": "B" }] });
    assert_eq!(store.recall(OWNER, &request(body.clone()), Instant::now()).unwrap().unwrap().holder, Some(1));
    assert_eq!(sent(&mut store, &body, Some(1)), body);
    assert_eq!(sent(&mut store, &body, Some(0))["input"], json!([said("assistant", "B")]));
}

#[test]
fn a_conversation_goes_on_from_a_fallbacks_answer() {
    let (mut store, first) = (Store::default(), request(json!({ "input": "A" })));
    store.note_fallback(OWNER, &first, Instant::now());
    let [response, message] = ["resp", "msg"].map(|kind| fallback_id(kind, first.body()));
    let body = json!({ "previous_response_id": response, "input": [reference(&message), said("user", "B")] });
    assert_eq!(sent(&mut store, &body, Some(0)), json!({ "input": [said("user", "A"), said("user", "B")] }));
}

#[test]
fn an_id_is_its_owners_alone_and_expires() {
    let (mut store, now, made) = (Store::default(), Instant::now(), made_id("msg"));
    store.note(OWNER, &request(json!({})), &answer("r1", &made, "B"), None, now);
    let (ours, theirs) =
        (request(json!({ "input": [reference(&made)] })), request(json!({ "previous_response_id": "r1" })));
    assert!(store.recall(OWNER, &ours, now).is_ok());
    for (owner, at) in [(&[2; 32], now), (OWNER, now + LIFETIME + Duration::from_secs(1))] {
        assert!(store.recall(owner, &ours, at).err().unwrap().contains("no longer holds"));
        assert!(store.recall(owner, &theirs, at).unwrap().unwrap().names_unknown);
    }
}

#[test]
fn memory_is_bounded_and_keeps_what_is_in_use() {
    let (mut memory, now) = (Memory::default(), Instant::now());
    let key = |number: usize| digest([&number.to_le_bytes()[..]]);
    for number in 0..100 {
        memory.put(key(number), (), MOST_BYTES / 10, now);
        assert!(memory.get(&key(0), now).is_some());
    }
    memory.put(key(100), (), MOST_BYTES, now);
    assert_eq!((0..=100).filter(|&number| memory.get(&key(number), now).is_some()).count(), 9);
}
