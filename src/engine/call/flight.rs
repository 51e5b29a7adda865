//! Attempts in flight: one, or two while a slow one is hedged. The loser is dropped, which closes its connection.

use std::ops::ControlFlow;
use std::pin::Pin;
use std::time::{Duration, Instant};

use super::Call;
use super::route::{Blame, Next};
use crate::engine::attempt::{Attempt, Fault, Reply};
use crate::engine::attempt_record::AttemptRecord;
use crate::engine::circuit::Gate;
use crate::engine::event::Event;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::lane::{Ask, Permit};
use crate::engine::runtime::sleep_until;
use crate::policy::breaker::CircuitState;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// With no `timeout` given, the one repeat of a timed-out attempt may be a model that really is this slow.
const PATIENT_TIMEOUT: Duration = Duration::from_secs(600);
/// How often, at most, an attempt that could not be hedged looks again.
const HEDGE_RECHECK: Duration = Duration::from_millis(25);

pub struct Sent {
    pub stop: usize,
    pub gate: Gate,
    pub record: AttemptRecord,
    pub at: Instant,
    /// Its number among the attempts of its batch.
    pub in_batch: u64,
}

pub struct Flight {
    sent: Sent,
    reply: Pin<Box<dyn Future<Output = Result<Reply, Fault>> + Send>>,
}

impl Call {
    /// Sends the next attempt. None if the stop cannot take it after all.
    pub(super) fn depart(&mut self, stop: usize, gate: Gate, permit: Permit, now: Instant) -> Option<Flight> {
        let flight = self.send(stop, gate, permit, false, now)?;
        self.seat = None;
        let left = std::mem::replace(&mut self.current, stop);
        if left != stop {
            self.count_against(left);
            if self.stops[stop].attempts == 1 && stop != self.preferred {
                self.client.stats.lock().failovers += 1;
                let (from, to) = (&self.upstream(left).name, &self.upstream(stop).name);
                self.client.emit(self.id, Event::Failover { from, to, error: self.stops[left].failure.as_deref() });
            }
        }
        Some(flight)
    }

    fn send(&mut self, stop: usize, mut gate: Gate, permit: Permit, is_hedge: bool, now: Instant) -> Option<Flight> {
        let upstream = self.upstream(stop);
        let dialect = &upstream.options.endpoint.dialect;
        let prepared = match dialect.prepare(self.request_for(stop), self.model(stop)) {
            Ok(prepared) => prepared,
            Err(why) => {
                let failure =
                    Failure::at(&upstream.name, Code::Invalid, format!("cannot take this request: {}", why.0));
                self.stops[stop].rule_out(failure);
                return None;
            }
        };
        if !gate.send() {
            return None;
        }
        let (client, options, provider) = (self.client.clone(), self.options.clone(), self.stops[stop].provider);
        let attempt = Attempt { client, provider, request: self.request.clone(), prepared, options, permit };
        let reply = Box::pin(attempt.run(self.timeout(stop).min(self.deadline - now)));
        let record = self.record_attempt(stop, is_hedge, now);
        self.attempts += 1;
        self.stops[stop].attempts += 1;
        let in_batch = self.batch.as_ref().map_or(0, |batch| batch.outage.lock().send());
        Some(Flight { sent: Sent { stop, gate, record, at: now, in_batch }, reply })
    }

    pub(super) fn timeout(&self, stop: usize) -> Duration {
        let usual = if self.stops[stop].timeouts > 0 { PATIENT_TIMEOUT } else { DEFAULT_TIMEOUT };
        self.options.timeout.or(self.client.options.timeout).unwrap_or(usual)
    }

    /// Breaks once the call is settled; continues if it needs another attempt.
    pub(super) async fn fly(&mut self, mut first: Flight) -> Outcome<ControlFlow<()>> {
        let mut hedge: Option<Flight> = None;
        let mut hedge_at = self.hedge_time(&first.sent, first.sent.at);
        loop {
            let hedge_reply = async {
                if let Some(hedge) = &mut hedge { (&mut hedge.reply).await } else { std::future::pending().await }
            };
            let (result, is_hedge) = tokio::select! {
                biased;
                result = &mut first.reply => (result, false),
                result = hedge_reply => (result, true),
                () = sleep_until(hedge_at) => {
                    let now = Instant::now();
                    hedge = self.try_hedge(&first.sent, now);
                    hedge_at = self.hedge_time(&first.sent, now).filter(|_| hedge.is_none());
                    continue;
                }
            };
            let (ended, other) = match hedge.take() {
                Some(hedge) if is_hedge => (hedge.sent, Some(first)),
                hedge => (first.sent, hedge),
            };
            match (result, other) {
                (Ok(reply), other) => {
                    if let Some(sent) = other.filter(|_| is_hedge).map(|loser| loser.sent) {
                        self.outrun(sent, ended.stop);
                    }
                    return self.answered(ended, reply).await;
                }
                (Err(fault), None) => return self.faulted(ended, fault).await.map(ControlFlow::Continue),
                (Err(fault), Some(other)) => {
                    self.judge(ended, fault)?;
                    (first, hedge_at) = (other, None);
                }
            }
        }
    }

    fn hedge_delay(&self, stop: usize) -> Option<Duration> {
        self.client.options.hedge?.after.or_else(|| self.upstream(stop).state.lock().hedge_delay.get())
    }

    fn hedge_time(&self, sent: &Sent, now: Instant) -> Option<Instant> {
        self.client.options.hedge.filter(|_| self.batch.is_none() && !self.is_pinned())?;
        let due = self.hedge_delay(sent.stop).map(|delay| sent.at + delay);
        Some(due.filter(|&due| due > now || now == sent.at).unwrap_or(now + HEDGE_RECHECK.max((now - sent.at) / 8)))
    }

    /// A hedge never waits in line: it would take the turn of a call that has not been sent at all.
    fn try_hedge(&mut self, slow: &Sent, now: Instant) -> Option<Flight> {
        self.hedge_delay(slow.stop).filter(|&delay| now >= slow.at + delay && now < self.deadline)?;
        let is_free = self.upstream(slow.stop).state.lock().breaker.state() != CircuitState::Closed;
        if !is_free && !self.client.hedge_budget.lock().allows() {
            return None;
        }
        let is_ready = |stop: usize| self.stops[stop].next == Next::Ready { at: None, retry: None };
        let others: Vec<_> = (0..self.stops.len()).filter(|&stop| stop != slow.stop && is_ready(stop)).collect();
        let hedge = others.into_iter().chain((!is_free).then_some(slow.stop)).find_map(|stop| {
            let gate = Gate::admit(&self.client, self.stops[stop].provider, self.id, now);
            let gate = gate.filter(|gate| !gate.is_trial())?;
            let ask = Ask { is_hedge: true, ..self.ask(stop, false) };
            let permit = self.lane(stop).try_admit(now, &ask).ok()?;
            self.send(stop, gate, permit, true, now)
        })?;
        if !is_free {
            self.client.hedge_budget.lock().withdraw();
        }
        Some(hedge)
    }

    /// A hedge that wins elsewhere counts against the provider that hung.
    fn outrun(&mut self, loser: Sent, winner: usize) {
        let (now, upstream) = (Instant::now(), self.upstream(loser.stop));
        upstream.state.lock().hedge_delay.record_outrun();
        if loser.stop != winner {
            let failure = Fault::TimedOut(now - loser.at).describe(upstream, &self.options, "");
            let pass = loser.gate.faulted(now, &failure);
            self.stops[loser.stop].failure = Some(failure);
            self.hold_against(loser.stop, Blame::Pending(pass));
        }
    }
}
