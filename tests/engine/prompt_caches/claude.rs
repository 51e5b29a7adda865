use futures_util::future::join_all;
use llm_breakwater::engine::config::ClientConfig;
use serde_json::{Value, json};

use super::load::{Agents, billed, message, start, start_with};
use crate::support::caching::{Cache, Spec};
use crate::support::client::Ended;
use crate::support::sleep;

fn claude() -> Spec {
    Spec { cache: Cache::Claude, latency: 2.0..8.0, ..Spec::default() }
}

/// Documents of 100 tokens, each behind the same prompt of 4,000.
fn documents(count: usize) -> Vec<Value> {
    let rules = message("system", 4000);
    (0..count).map(|_| json!({ "messages": [rules, message("user", 100)] })).collect()
}

/// One write, and a read for each of the others.
fn ideal_bill(count: usize) -> f64 {
    (5000 + 400 * (count - 1) + 100 * count) as f64
}

#[tokio::test(start_paused = true)]
async fn a_batch_sends_one_item_first_and_the_rest_once_its_prefix_is_cached() {
    for (cache, surcharge) in [(Cache::Claude, 0.0), (Cache::Automatic, -1000.0)] {
        let (client, [provider]) = start([Spec { cache, ..claude() }]);
        let calls = client.batch_of(documents(100)).await;
        assert!(calls.iter().all(Ended::is_answered));
        assert_eq!(provider.books().billed.round(), ideal_bill(100) + surcharge);
        assert_eq!(json!(calls[99].meta.waited_for), "promptCache");
        assert!(provider.books().served[1].0 < 2.1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_warms_each_prefix_and_each_member_of_a_pool_once() {
    let (client, providers) =
        start_with(ClientConfig::default(), [claude(), claude()], |_, it| it.pool = Some("eu".into()));
    client.batch_of([documents(40), documents(40)].concat()).await;
    let bill = billed(&providers);
    assert!(bill <= 4.0 * ideal_bill(20) + 1.0, "{bill}");
}

#[tokio::test(start_paused = true)]
async fn a_batch_waits_for_no_long_answer_and_goes_on_when_its_first_item_fails() {
    let (client, [slow]) = start([Spec { latency: 40.0..40.0, ..claude() }]);
    client.batch_of(documents(20)).await;
    assert!(slow.books().served[19].0 < 12.0 && slow.books().billed.round() == ideal_bill(20), "{:?}", slow.books());

    let (client, [failing]) = start([Spec { outage: 0.0..0.06, ..claude() }]);
    assert!(client.batch_of(documents(20)).await.iter().all(Ended::is_answered));
    assert_eq!(failing.books().billed.round(), ideal_bill(20));
}

#[tokio::test(start_paused = true)]
async fn items_that_share_nothing_go_at_once_and_unmarked_as_do_all_without_prompt_cache() {
    let unrelated = (0..10).flat_map(|_| documents(1)).collect();
    for (items, prompt_cache) in [(unrelated, true), (documents(10), false)] {
        let config = ClientConfig { prompt_cache, ..ClientConfig::default() };
        let (client, [provider]) = start_with(config, [claude()], |_, _| {});
        client.batch_of(items).await;
        assert!(provider.books().served.iter().all(|&(at, marks, _)| at < 0.5 && marks == 0), "{:?}", provider.books());
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_prompt_is_marked_from_its_second_call_on_and_a_rush_pays_for_one_write() {
    let (client, [provider]) = start([claude()]);
    let mut calls = documents(23).into_iter();
    let rush = join_all(calls.by_ref().take(20).map(|request| client.call(request))).await;
    assert!(rush.iter().all(|call| json!(call.meta.waited_for) != "promptCache"));
    assert_eq!(provider.books().billed, 20.0 * 4100.0 + 1000.0);
    for request in calls {
        sleep(200.0).await;
        client.call(request).await;
    }
    assert_eq!(provider.books().billed, 20.0 * 4100.0 + 1000.0 + 3.0 * 500.0);
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_marks_are_left_alone() {
    let (client, [provider]) = start([claude()]);
    let (rules, document) = (message("", 2000)["content"].take(), message("user", 2000));
    let system = json!([{ "type": "text", "text": rules, "cache_control": { "type": "ephemeral" } }]);
    for _ in 0..3 {
        client.call(json!({ "messages": [{ "role": "system", "content": system }, document] })).await;
    }
    assert!(provider.books().served.iter().all(|&(_, marks, _)| marks == 1));
    assert_eq!(provider.books().billed, 2500.0 + 2.0 * 200.0 + 3.0 * 2000.0);
}

#[tokio::test(start_paused = true)]
async fn a_conversation_is_written_at_its_second_turn_and_read_from_then_on() {
    let (client, [provider]) = start([claude()]);
    Agents { count: 1, gap: 0.0, turns: 4, first_tokens: 4000, turn_tokens: 99 }.run(&client).await;
    assert_eq!(provider.books().billed, 4000.0 + 1.25 * 4300.0 + 0.1 * (4100.0 + 4200.0));
}
