//! Every attempt is counted once, even one that is dropped in flight. Its start and end cross to JavaScript only
//! while something there traces calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::client::Client;
use super::event::Event;
use super::failure::{Code, Failure};
use crate::monitor::millis;
use crate::monitor::tally::AttemptResult;
use crate::wire::TokenUsage;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    First,
    Retry,
    Failover,
    Hedge,
}

/// Times are milliseconds from the start of the call, as JavaScript may hear of them late.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptStart<'a> {
    number: u32,
    purpose: Purpose,
    provider: &'a str,
    vendor: &'a str,
    host: &'a str,
    port: Option<u16>,
    model: Option<&'a str>,
    started: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptEnd<'a> {
    number: u32,
    result: &'a str,
    ended: f64,
    error: Option<&'a Failure>,
    response: Option<Response>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

/// The parts of an answer that hold none of its content.
#[derive(Deserialize, Serialize)]
struct Response {
    id: Option<String>,
    model: Option<String>,
    choices: Option<Vec<Choice>>,
}

#[derive(Deserialize, Serialize)]
struct Choice {
    finish_reason: Option<String>,
}

pub struct Departure<'a> {
    pub call: u32,
    pub call_started: Instant,
    pub provider: usize,
    pub model: Option<&'a str>,
    pub number: u32,
    pub purpose: Purpose,
}

pub struct AttemptRecord {
    /// None once it has ended.
    client: Option<Arc<Client>>,
    call: u32,
    provider: usize,
    number: u32,
    /// When the call started, if it is traced.
    traced_from: Option<Instant>,
}

impl AttemptRecord {
    pub fn begin(client: &Arc<Client>, now: Instant, departure: Departure) -> Self {
        let Departure { call, call_started, provider, model, number, purpose } = departure;
        match purpose {
            Purpose::Retry => client.monitor.lock().tallies.of(Some(provider)).retries += 1,
            Purpose::Hedge => client.monitor.lock().tallies.of(Some(provider)).hedges += 1,
            Purpose::First | Purpose::Failover => {}
        }
        let traced_from = client.port.is_traced().then_some(call_started);
        if traced_from.is_some() {
            let upstream = &client.upstreams[provider];
            let (endpoint, started) = (&upstream.options.endpoint, millis(now - call_started));
            let (host, port) = endpoint.address();
            let vendor = endpoint.dialect.vendor();
            let start = AttemptStart { number, purpose, provider: &upstream.name, vendor, host, port, model, started };
            client.emit(call, Event::AttemptStart(start));
        }
        Self { client: Some(client.clone()), call, provider, number, traced_from }
    }

    /// `latency` ends at the answer, or at a stream's first content.
    pub fn succeeded(mut self, latency: Duration, usage: Option<&TokenUsage>, json: Option<&str>) {
        let Some(client) = self.client.take() else { return };
        {
            let mut monitor = client.monitor.lock();
            let tally = monitor.tallies.of(Some(self.provider));
            tally.attempts[AttemptResult::Success as usize] += 1;
            tally.attempt_duration.record(latency);
        }
        if let Some(end) = self.traced_end(AttemptResult::Success) {
            let (input_tokens, output_tokens) = usage.map(|usage| (usage.input, usage.output)).unzip();
            let response = json.and_then(|json| serde_json::from_str(json).ok());
            client.emit(self.call, Event::AttemptEnd(AttemptEnd { response, input_tokens, output_tokens, ..end }));
        }
    }

    pub fn failed(mut self, failure: &Failure) {
        let result = match failure.code {
            Code::RateLimit => AttemptResult::RateLimited,
            Code::Network => AttemptResult::NetworkError,
            Code::TimedOut => AttemptResult::Timeout,
            Code::Auth | Code::Quota => AttemptResult::Denied,
            code if code.is_callers() => AttemptResult::BadRequest,
            _ => AttemptResult::ServerError,
        };
        self.end(result, Some(failure));
    }

    /// No request left the process, so there is nothing to count.
    pub fn never_sent(mut self) {
        if let Some((client, end)) = self.client.take().zip(self.traced_end(AttemptResult::Cancelled)) {
            client.emit(self.call, Event::AttemptEnd(end));
        }
    }

    fn end(&mut self, result: AttemptResult, error: Option<&Failure>) {
        let Some(client) = self.client.take() else { return };
        client.monitor.lock().tallies.of(Some(self.provider)).attempts[result as usize] += 1;
        if let Some(end) = self.traced_end(result) {
            client.emit(self.call, Event::AttemptEnd(AttemptEnd { error, ..end }));
        }
    }

    fn traced_end(&self, result: AttemptResult) -> Option<AttemptEnd<'static>> {
        Some(AttemptEnd {
            ended: millis(self.traced_from?.elapsed()),
            number: self.number,
            result: AttemptResult::NAMES[result as usize],
            error: None,
            response: None,
            input_tokens: None,
            output_tokens: None,
        })
    }
}

impl Drop for AttemptRecord {
    fn drop(&mut self) {
        self.end(AttemptResult::Cancelled, None);
    }
}
