use futures_util::future::join_all;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, Price};
use serde_json::json;

use super::load::{Agents, Conversation, billed, message, start, start_with};
use crate::support::caching::{Cache, Spec};
use crate::support::client::{Ended, TestClient, say};
use crate::support::{secs, sleep};

const AGENTS: Agents = Agents { count: 30, gap: 0.2, turns: 15, first_tokens: 6000, turn_tokens: 90 };

/// The bill over the ideal, and the 99th percentile of a call's time over the longest answer. The first of three
/// providers takes about half of the calls.
async fn storm(agents: Agents, slowness: f64, pool: bool, config: ClientConfig) -> (f64, f64) {
    let latency = 0.2 * slowness..0.6 * slowness;
    let specs = [6.0 / agents.gap, 4.0 / agents.gap, 1e9];
    let specs = specs.map(|per_second| Spec { per_second, latency: latency.clone(), ..Spec::default() });
    let (client, providers) = start_with(config, specs, |_, provider| provider.pool = pool.then(|| "eu".into()));
    let calls = agents.run(&client).await;
    assert!(calls.iter().all(Ended::is_answered));
    let mut times: Vec<f64> = calls.iter().map(Ended::seconds).collect();
    times.sort_by(f64::total_cmp);
    (billed(&providers) / agents.ideal_bill(), times[times.len() * 99 / 100] / latency.end)
}

#[tokio::test(start_paused = true)]
async fn agents_that_one_provider_cannot_take_pay_the_ideal_bill_and_wait_little() {
    for (gap, slowness, pool) in [(0.2, 1.0, false), (0.2, 1.0, true), (4.0, 20.0, false)] {
        let (bill, p99) = storm(Agents { gap, ..AGENTS }, slowness, pool, ClientConfig::default()).await;
        assert!(bill < 1.03 && p99 < 2.0, "{bill} and {p99} at a gap of {gap} s");
    }
    let (scattered, _) = storm(AGENTS, 1.0, false, ClientConfig { prompt_cache: false, ..Default::default() }).await;
    assert!(scattered > 1.3, "{scattered}");
}

/// The first provider is down for the first second, so whatever begins then begins on the second.
fn after_an_outage() -> [Spec; 2] {
    [Spec { outage: 0.0..1.0, ..Spec::default() }, Spec::default()]
}

/// Who answers the turn after the outage.
async fn second_turn(client: &TestClient, mut conversation: Conversation, tokens: usize) -> String {
    assert_eq!(conversation.turn(client, tokens).await.provider(), "b");
    sleep(10.0).await;
    conversation.turn(client, 100).await.provider().into()
}

#[tokio::test(start_paused = true)]
async fn a_conversation_stays_where_it_began_and_new_ones_return_to_the_first_provider() {
    let (client, _) = start(after_an_outage());
    let mut conversation = Conversation::new([]);
    conversation.turn(&client, 3000).await;
    sleep(10.0).await;
    for _ in 0..5 {
        assert_eq!(conversation.turn(&client, 100).await.provider(), "b");
        assert_eq!(Conversation::new([]).turn(&client, 3000).await.provider(), "a");
    }
    assert_eq!(client.count_events("failover"), 1);
    sleep(300.0).await;
    assert_eq!(conversation.turn(&client, 100).await.provider(), "a");
}

#[tokio::test(start_paused = true)]
async fn nothing_stays_that_is_short_or_cheaper_elsewhere_or_not_meant_to() {
    let (client, _) = start(after_an_outage());
    assert_eq!(second_turn(&client, Conversation::new([]), 900).await, "a");

    let off = ClientConfig { prompt_cache: false, ..ClientConfig::default() };
    let (client, _) = start_with(off, after_an_outage(), |_, _| {});
    assert_eq!(second_turn(&client, Conversation::new([]), 3000).await, "a");

    for (backups_price, expected) in [(0.9, "b"), (30.0, "a")] {
        let (client, _) = start_with(ClientConfig::default(), after_an_outage(), |index, provider| {
            let input = [1.0, backups_price][index];
            provider.prices.usual = Some(Price::new(input, 0.0));
        });
        assert_eq!(second_turn(&client, Conversation::new([]), 3000).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_system_prompt_or_examples_that_all_share_pin_nobody() {
    let (client, _) = start(after_an_outage());
    let shared = [message("system", 5000), message("user", 50), message("assistant", 50)];
    let mut early = Conversation::new(shared.clone());
    assert_eq!(early.turn(&client, 50).await.provider(), "b");
    sleep(10.0).await;
    assert_eq!(Conversation::new(shared).turn(&client, 50).await.provider(), "a");
    assert_eq!(early.turn(&client, 50).await.provider(), "a");
}

#[tokio::test(start_paused = true)]
async fn conversations_that_open_alike_each_keep_their_own_place() {
    let (client, _) = start([Spec { outage: 0.0..2.0, ..Spec::default() }, Spec::default()]);
    let opening = [message("user", 50), message("assistant", 50)];
    let [mut early, mut late] = [(); 2].map(|()| Conversation::new(opening.clone()));
    for tokens in [3000, 100] {
        early.turn(&client, tokens).await;
    }
    sleep(10.0).await;
    for tokens in [3000, 100, 100] {
        assert_eq!(late.turn(&client, tokens).await.provider(), "a");
        assert_eq!(early.turn(&client, 100).await.provider(), "b");
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_session_keeps_separate_questions_on_one_document_together() {
    let (client, _) = start(after_an_outage());
    let document = message("system", 3000);
    let ask = |session: Option<&str>| {
        let options = CallOptions { session: session.map(Box::from), ..CallOptions::default() };
        client.call_with(json!({ "messages": [document, message("user", 20)] }), options)
    };
    ask(Some("contract")).await;
    sleep(10.0).await;
    assert_eq!([ask(Some("contract")).await.provider(), ask(None).await.provider()], ["b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_moves_a_session_at_once_and_for_good() {
    let (client, _) = start([Spec { outage: 5.0..20.0, ..Spec::default() }, Spec::default()]);
    let mut conversation = Conversation::new([]);
    conversation.turn(&client, 3000).await;
    sleep(5.0).await;
    let moved = conversation.turn(&client, 1500).await;
    assert!(moved.provider() == "b" && moved.seconds() < 0.7, "{moved:?}");
    assert_eq!(conversation.turn(&client, 100).await.meta.attempts, 1);
}

#[tokio::test(start_paused = true)]
async fn a_warm_call_waits_for_its_provider_while_that_fits_its_time_and_a_cold_one_spills() {
    let (client, _) = start_with(ClientConfig::default(), [Spec::default(), Spec::default()], |index, provider| {
        provider.limits.rpm = (index == 0).then_some(30.0);
    });
    let mut conversation = Conversation::new([]);
    conversation.turn(&client, 15_000).await;
    assert_eq!(Conversation::new([]).turn(&client, 15_000).await.provider(), "b");
    let warm = conversation.turn(&client, 100).await;
    assert_eq!((warm.provider(), json!(warm.meta.waited_for)), ("a", json!("promptCache")));
    let hurried = CallOptions { max_wait: Some(secs(1.0)), ..CallOptions::default() };
    let hurried = conversation.turn_with(&client, 100, hurried).await;
    assert!(hurried.provider() == "b" && hurried.meta.queued.is_zero(), "{hurried:?}");
}

#[tokio::test(start_paused = true)]
async fn a_warm_call_leaves_a_line_that_does_not_move() {
    let specs = [Spec { latency: 100.0..100.0, ..Spec::default() }, Spec::default()];
    let (client, _) = start_with(ClientConfig::default(), specs, |index, provider| {
        provider.limits.max_concurrent = (index == 0).then_some(1);
    });
    let mut conversation = Conversation::new([]);
    conversation.turn(&client, 3000).await;
    let (_, warm) = tokio::join!(client.call(say("hi")), conversation.turn(&client, 100));
    assert!(warm.provider() == "b" && warm.seconds() < 61.0, "{warm:?}");
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_long_for_a_provider_that_shows_no_cache() {
    let specs = [Spec { outage: 0.0..1.0, ..Spec::default() }, Spec { cache: Cache::None, ..Spec::default() }];
    let (client, _) = start(specs);
    let mut conversations = [(); 3].map(|()| Conversation::new([]));
    join_all(conversations.iter_mut().map(|it| it.turn(&client, 3000))).await;
    sleep(10.0).await;
    join_all(conversations.iter_mut().map(|it| it.turn(&client, 100))).await;
    let third = join_all(conversations.iter_mut().map(|it| it.turn(&client, 100))).await;
    assert!(third.iter().all(|call| call.provider() == "a"));
}
