//! A backup that nobody calls may be down when it is needed. A probe asks it for one token.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::attempt::{Attempt, Fault};
use super::circuit::Gate;
use super::client::{Client, NO_CALL};
use super::lane::{Ask, Place};
use super::options::CallOptions;
use super::runtime;
use crate::net::NetError;
use crate::node::message::Message;
use crate::policy::limiter::Cost;
use crate::wire::Request;
use crate::wire::classify::Class;
use crate::wire::is_lane_name;

pub fn start(client: &Arc<Client>) {
    let Some(interval) = client.options.probes.interval else { return };
    for provider in 0..client.upstreams.len() {
        runtime::spawn(repeat(Arc::downgrade(client), provider, interval));
    }
}

pub async fn check_all(id: u32, client: Arc<Client>) {
    futures_util::future::join_all((0..client.upstreams.len()).map(|provider| probe(&client, provider, id))).await;
    client.port.post(id, Message::Go);
}

/// Holds the client only while a probe runs, so that a dropped client is freed.
async fn repeat(client: Weak<Client>, provider: usize, interval: Duration) {
    while let Some(client) = client.upgrade().filter(|client| !client.is_gone()) {
        let last_check = client.upstreams[provider].state.lock().health.last_check;
        let mut wait = last_check.map_or(Duration::ZERO, |at| interval.saturating_sub(at.elapsed()));
        if wait.is_zero() {
            Box::pin(probe(&client, provider, NO_CALL)).await;
            wait = interval;
        }
        drop(client);
        tokio::time::sleep(wait).await;
    }
}

async fn probe(client: &Arc<Client>, provider: usize, call: u32) -> Option<()> {
    let (upstream, options, started) = (&client.upstreams[provider], CallOptions::standard(), Instant::now());
    let last_used = || upstream.memberships().into_iter().map(|(model, _)| model).rfind(|it| !is_lane_name(it));
    let model = upstream.options.model.clone().or_else(last_used);
    let model = model.as_deref().filter(|model| !model.is_empty());
    let request = Request::probe(model);
    let prepared = upstream.options.endpoint.dialect.prepare(&request, model).ok()?;
    let limit = client.options.probes.timeout;
    // A probe never waits in line: the calls there will show how the provider is.
    let ask = Ask::plain(Place::last(u32::MAX), Cost { prompt: 8, max_output: 1 }, started + limit);
    let permit = upstream.membership(model, &options.headers).lane.admit_probe(started, ask).await?;
    let trial = Gate::admit(client, provider, call, started).filter(Gate::is_trial);
    let attempt = Attempt { client: client.clone(), provider, request: request.clone(), prepared, options, permit };
    let result = attempt.run(limit).await;

    let now = Instant::now();
    let failure = match result {
        Ok(_) => None,
        // Some models refuse a cap of one token, which shows that they are there.
        Err(Fault::Refused { refusal, .. }) if refusal.class == Class::BadRequest => None,
        Err(Fault::Refused { refusal, .. }) if refusal.class == Class::RateLimit => return None,
        Err(Fault::Wire(NetError::NoSocket)) => return None,
        Err(fault) => Some(fault.describe(upstream, &CallOptions::standard(), request.json())),
    };
    client.update(provider, call, now, None, |state| match failure {
        None => state.health.probe_passed(now, now - started),
        Some(_) => state.health.probe_failed(now),
    });
    match failure {
        None => trial?.pass_trial(now),
        Some(failure) => trial?.fail_trial(now, &failure),
    }
    Some(())
}
