//! Finds the provider that can take the next attempt soonest, and waits for it: for a backoff, a circuit, a lane.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Call;
use super::flight::Flight;
use super::route::{Next, Retry};
use crate::engine::circuit::Gate;
use crate::engine::failure::{Code, Failure, Outcome};
use crate::engine::lane::{Ask, Claim, Permit, Waiting};
use crate::engine::options::Strategy;
use crate::monitor::millis;
use crate::policy::limiter::{Cost, Reason};

/// What a call that cannot go now is waiting for.
#[derive(Default)]
struct Waits {
    lanes: Vec<(usize, Gate, Ask)>,
    time: Option<Instant>,
    circuit: bool,
    /// Held by something brief, or by the strategy: there is no reason to try elsewhere.
    is_staying: bool,
}

impl Call {
    /// What lives across its `await` is most of what a waiting call costs.
    pub(super) async fn next_flight(&mut self) -> Outcome<Flight> {
        loop {
            let client = self.client.clone();
            // Made before the circuits are read, so that no change is missed.
            let changed = pin!(client.changed.notified());
            let now = Instant::now();
            // A call that waits in no lane must hold its own claim, or `called` would end at once.
            let (places, _claim, woken);
            woken = match self.look(now)? {
                Ok(flight) => return Ok(flight),
                Err(waits) => {
                    let until = waits.time.map_or(self.deadline, |at| at.min(self.deadline));
                    let (caller, called) = oneshot::channel();
                    let claim = Arc::new(Mutex::new(Some(caller)));
                    (places, _claim) = (self.line_up(waits, &claim)?, claim);
                    tokio::time::timeout_at(until.into(), select(called, changed))
                }
            };
            let woken = woken.await;
            if !places.is_empty() {
                self.queued += now.elapsed();
            }
            let Ok(Either::Left((Ok(Some((stop, permit))), _))) = woken else { continue };
            let gate = places.into_iter().find_map(|(waiting, gate, _)| (waiting == stop).then_some(gate));
            if let Some(flight) = gate.and_then(|gate| self.use_grant(stop, gate, *permit)) {
                return Ok(flight);
            }
        }
    }

    fn line_up(&mut self, waits: Waits, claim: &Claim) -> Outcome<Box<[(usize, Gate, Waiting)]>> {
        self.take_seat(waits.lanes.first().map_or(self.current, |(stop, ..)| *stop))?;
        let join = |(stop, gate, ask)| (stop, gate, self.lane(stop).join(ask, stop, claim.clone()));
        let mut places = Vec::with_capacity(waits.lanes.len());
        places.extend(waits.lanes.into_iter().map(join));
        Ok(places.into())
    }

    fn use_grant(&mut self, stop: usize, gate: Gate, permit: Permit) -> Option<Flight> {
        let now = Instant::now();
        let may_send = now < self.deadline && self.batch.as_ref().is_none_or(|batch| batch.check().is_ok());
        may_send.then(|| self.depart(stop, gate, permit, now)).flatten()
    }

    /// An attempt that is on its way, or what to wait for. An error if there is nothing to wait for.
    fn look(&mut self, now: Instant) -> Outcome<Result<Flight, Waits>> {
        if let Some(batch) = &self.batch {
            batch.check()?;
        }
        if now >= self.deadline {
            return Err(self.out_of_time(now));
        }
        loop {
            let waits = match self.try_stops(now) {
                Ok(flight) => return Ok(Ok(flight)),
                Err(waits) => waits,
            };
            if !waits.is_staying && self.schedule_any_retry(now) {
                continue;
            }
            let is_idle = waits.lanes.is_empty() && waits.time.is_none();
            if is_idle && !(waits.circuit && self.waits_for_circuits()) {
                return Err(self.give_up(now));
            }
            if let Some(batch) = self.batch.as_ref().filter(|_| is_idle) {
                batch.set_back(now, Code::OpenBreaker);
            }
            return Ok(Err(waits));
        }
    }

    fn try_stops(&mut self, now: Instant) -> Result<Flight, Waits> {
        let mut waits = Waits::default();
        let spills = self.client.options.strategy == Strategy::OnError;
        for stop in 0..self.stops.len() {
            let Next::Ready { at, retry } = self.stops[stop].next else { continue };
            let mut is_brief = false;
            // A call in its backoff takes no gate, which might be the one trial.
            if let Some(at) = at.filter(|&at| at > now && self.admits(stop)) {
                waits.time = Some(waits.time.map_or(at, |time| time.min(at)));
            } else {
                let gate = Gate::admit(&self.client, self.stops[stop].provider, self.id, now);
                let Some(gate) = gate.filter(|_| at.is_none_or(|at| at <= now)) else {
                    waits.circuit = true;
                    continue;
                };
                let ask = self.ask(stop, retry == Some(Retry::AfterFault) && !gate.is_trial());
                is_brief = match self.try_lane(stop, &ask, now) {
                    Ok(permit) => match self.depart(stop, gate, permit, now) {
                        Some(flight) => return Ok(flight),
                        None => continue,
                    },
                    Err(None) => continue,
                    Err(Some(reason)) => reason == Reason::Ramp,
                };
                waits.lanes.reserve_exact(1);
                waits.lanes.push((stop, gate, Ask { could_spill: spills && is_brief && ask.has_other_lanes, ..ask }));
            }
            if is_brief || !spills {
                waits.is_staying = true;
                break;
            }
        }
        Err(waits)
    }

    pub(super) fn ask(&mut self, stop: usize, needs_budget: bool) -> Ask {
        self.lane(stop);
        let max_output = self.max_output(stop).unwrap_or(0);
        let cost = Cost { prompt: self.request_for(stop).prompt_tokens(), max_output };
        Ask {
            gap: self.client.options.spacing.gap(&mut *self.client.rng.lock()),
            is_first_attempt: self.stops[stop].attempts == 0,
            needs_budget,
            has_other_lanes: self.stops.len() > 1,
            ..Ask::plain(self.place, cost, self.deadline)
        }
    }

    /// A permit, or why the lane holds the call. None if the lane could never admit it in time.
    fn try_lane(&mut self, stop: usize, ask: &Ask, now: Instant) -> Result<Permit, Option<Reason>> {
        let lane = self.lane(stop);
        let name = &self.upstream(stop).name;
        let failure = if lane.never_fits(ask.cost) {
            Failure::at(name, Code::BadRequest, "allows fewer tokens a minute than this one request needs")
        } else {
            let held = match lane.try_admit(now, ask) {
                Ok(permit) => return Ok(permit),
                Err(held) => held,
            };
            if held.certain_wait <= self.deadline - now {
                if let Some(batch) = self.batch.as_ref().filter(|_| held.reason == Reason::Pause) {
                    batch.set_back(now, Code::RateLimit);
                }
                return Err(Some(held.reason));
            }
            let what = format!("is at its limit for {} ms, past the deadline", held.certain_wait.as_millis());
            let mut failure = Failure::at(name, Code::RateLimit, what);
            failure.retry_after = Some(millis(held.certain_wait));
            failure
        };
        self.stops[stop].rule_out(failure);
        Err(None)
    }

    /// Only a new call can be turned away: one that was let in is never dropped for want of room.
    fn take_seat(&mut self, stop: usize) -> Outcome<()> {
        if self.seat.is_none() {
            let (calls, bytes) = (self.client.options.max_waiting, self.client.options.max_waiting_bytes);
            let bounds = (self.attempts == 0 && self.batch.is_none()).then_some((calls, bytes));
            let seat = self.lane(stop).seat(self.bytes(), bounds).ok_or_else(|| {
                let full = format!("has a full queue (queue.maxSize {calls}, queue.maxBytes {bytes})");
                Failure::at(&self.upstream(stop).name, Code::QueueFull, full)
            })?;
            self.seat = Some(seat);
        }
        Ok(())
    }

    pub(super) fn waits_for_circuits(&self) -> bool {
        self.best.is_none() && (self.client.options.waits_when_open || self.batch.is_some())
    }

    fn out_of_time(&mut self, now: Instant) -> Box<Failure> {
        let mut waited_for = self.stops.iter().filter(|stop| matches!(stop.next, Next::Ready { .. }));
        let is_paused = waited_for.any(|stop| {
            stop.membership.as_ref().is_some_and(|membership| membership.lane.is_paused())
                || stop.failure.as_ref().is_some_and(|failure| failure.code == Code::RateLimit)
        });
        let (code, state) = match is_paused {
            true => (Code::RateLimit, "was refusing calls"),
            false if !self.admits(self.preferred) => (Code::TimedOut, "had an open circuit"),
            false if self.attempts == 0 => (Code::TimedOut, "still had this call in its queue"),
            false => (Code::TimedOut, "had not answered"),
        };
        let what = format!("{state} when the deadline of {} ms passed", self.deadline_millis());
        let mut failure = Failure::at(&self.upstream(self.preferred).name, code, what);
        if self.attempts > 0 {
            let last = self.give_up(now);
            failure.message += &format!("; before that, {}", last.message);
            if is_paused {
                (failure.status, failure.retry_after) = (last.status, last.retry_after);
            }
            failure.errors = last.errors;
        }
        failure
    }
}
