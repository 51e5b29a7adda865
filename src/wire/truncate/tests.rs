use super::*;
use crate::wire::request::tests::request;

fn said(role: &str, content: &str) -> Value {
    json!({ "role": role, "content": content })
}

fn messages_of(truncated: &Truncated) -> Vec<Value> {
    serde_json::from_str(truncated.request.field("messages").unwrap()).unwrap()
}

fn shop_chat(turns: usize) -> Request {
    let mut messages = vec![said("system", "You work for a shop.")];
    for turn in 0..turns {
        let call =
            json!({ "id": format!("c{turn}"), "type": "function", "function": { "name": "find", "arguments": "{}" } });
        messages.push(said("user", &format!("Wo ist Paket {turn}?")));
        messages.push(json!({ "role": "assistant", "content": null, "tool_calls": [call] }));
        messages.push(json!({ "role": "tool", "tool_call_id": format!("c{turn}"), "content": "已发货" }));
        messages.push(said("assistant", "It is on its way."));
    }
    messages.push(said("user", "Thanks"));
    request(json!({ "model": "m", "messages": messages, "max_tokens": 9 }))
}

#[test]
fn a_request_that_fits_is_left_alone() {
    let chat = shop_chat(3);
    assert!(truncate(&chat, estimate_tokens(&chat)).is_none());
    assert_eq!(truncate(&chat, estimate_tokens(&chat) - 1).unwrap().dropped, 4);
}

#[test]
fn every_budget_is_met_with_the_note_included_and_whole_turns_kept() {
    let chat = shop_chat(30);
    let least = estimate_tokens(&truncate(&chat, 0).unwrap().request);
    for budget in (least..estimate_tokens(&chat)).step_by(23) {
        let truncated = truncate(&chat, budget).unwrap();
        let messages = messages_of(&truncated);
        assert!(estimate_tokens(&truncated.request) <= budget);
        assert_eq!(truncated.dropped % 4, 0);
        assert_eq!(messages.len() + truncated.dropped as usize, 122);
        assert_eq!([&messages[0]["role"], &messages[1]["role"]], ["system", "user"]);
        assert_eq!((truncated.request.model(), truncated.request.max_output()), (Some("m"), Some(9)));
    }
}

#[test]
fn when_nothing_fits_the_system_messages_and_the_last_turn_remain() {
    let messages =
        [said("system", "A"), said("user", "B"), said("developer", "C"), said("assistant", "D"), said("user", "E")];
    let truncated = truncate(&request(json!({ "messages": messages })), 1).unwrap();
    let last = "[2 earlier messages were removed from this conversation to fit the context window.]\n\nE";
    assert_eq!(messages_of(&truncated), [said("system", "A"), said("developer", "C"), said("user", last)]);
    assert!(truncate(&truncated.request, 1).is_none());
}

#[test]
fn the_note_joins_content_that_is_in_parts() {
    let photo = json!({ "type": "image_url", "image_url": { "url": "https://shop.example/a.png" } });
    let messages = json!([said("assistant", "Welcome"), { "role": "user", "content": [photo] }]);
    let truncated = truncate(&request(json!({ "messages": messages })), 1).unwrap();
    assert_eq!(messages_of(&truncated)[0]["content"], json!([text_part(note(1)), photo]));
}

#[test]
fn images_cost_the_same_at_any_size_and_tools_count() {
    let with_image = |bytes| {
        let url = format!("data:image/png;base64,{}", "A".repeat(bytes));
        let content = json!([{ "type": "image_url", "image_url": { "url": url } }]);
        estimate_tokens(&request(json!({ "messages": [{ "role": "user", "content": content }] })))
    };
    assert!((2500..2600).contains(&with_image(10)));
    assert_eq!(with_image(10), with_image(200_000));

    let tools = json!([{ "type": "function", "function": { "name": "find", "description": "the word ".repeat(500) } }]);
    assert!(estimate_tokens(&request(json!({ "messages": [], "tools": tools }))) > 1350);
}

#[test]
fn malformed_messages_are_not_truncated() {
    for messages in [json!("hello"), json!([1, null, "x", []]), json!([{ "role": 5 }, {}])] {
        assert!(truncate(&request(json!({ "messages": messages })), 0).is_none());
    }
}
