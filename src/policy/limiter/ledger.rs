//! The books of this process's attempts. Replies come back late and out of order, so each is judged by how things
//! stood when its attempt was sent, which its ticket records.

use serde::{Deserialize, Serialize};

use super::time::Seconds;
use super::types::{Cost, Counts, Usage};
use super::unit::Unit;

/// A refusal is awaited for this many of its usual round trips; after that the attempt counts as taken.
const ROUND_TRIPS: f64 = 1.25;
/// Bounds on that wait: timers are no finer than the first, and a slower 429 sat in a queue, not on the wire.
const ROUND: (Seconds, Seconds) = (0.01, 2.0);
/// A per-minute limit lets some call through within this time.
const TAKING: Seconds = 65.0;
/// Beside this many, a few refused trials are little.
pub const MANY_CALLS: u64 = 24;
/// The weight of one answer in the running token averages.
const USAGE_WEIGHT: f64 = 0.1;

/// A moment at which the provider had nothing left, and the weight of the attempts that it had taken by then.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub at: Seconds,
    pub taken: f64,
}

/// What one call, or all calls so far, may be charged.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Charge {
    calls: f64,
    input: f64,
    output: f64,
    reserved: f64,
}

impl Charge {
    pub fn of(&self, counts: Counts) -> f64 {
        match counts {
            Counts::Requests => self.calls,
            Counts::ReservedTokens => self.reserved,
            Counts::UsedTokens => self.input + self.output,
            Counts::InputTokens => self.input,
            Counts::OutputTokens => self.output,
        }
    }
}

/// One admitted attempt. Hand it back exactly once, to `refused`, `forget` or `finished`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub(super) sent_at: Seconds,
    /// Attempts sent before it.
    pub(super) number: u64,
    /// All charges up to and including its own.
    pub(super) total: Charge,
    pub(super) cost: Cost,
    /// What it took from a given token ceiling.
    pub(super) ceiling_tokens: f32,
    /// Attempts sent in about the second before it.
    pub(super) burst: f32,
    /// Other attempts in flight as it left.
    pub(super) beside: u32,
    pub(super) refusals_before: u32,
    /// What it counts for against a learned rate, and the sum of that for all attempts before it.
    pub(super) weight: f64,
    pub(super) weight_before: f64,
    /// It went although the provider had said to stay away for long.
    pub(super) is_trial: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub sent: u64,
    /// It wraps.
    pub refusals: u32,
    pub in_flight: u32,
    pub total: Charge,
    /// Added to each round trip, where a reaction to it takes longer to have its effect.
    pub lag: Seconds,
    /// When an attempt was last sent or refused.
    pub tried_at: Seconds,
    pub last_cost: Cost,
    pub unit: Unit,
    /// When the latest rush began: many attempts, with no second between any two.
    pub rush_began_at: Option<Seconds>,
    /// The time and the number of the first attempt after a second with none.
    resumed: (Seconds, u64),
    sent_weight: f64,
    refused_weight: f64,
    last_sent_at: Seconds,
    /// The weight of those sent in about the second up to the last.
    pub burst: f64,
    refusal_time: Option<Seconds>,
    accepted_at: Option<Seconds>,
    elders: Elders,
    /// Counted over estimated prompt tokens, and the tokens of a usual answer.
    usage: Option<(f64, f64)>,
}

/// The oldest attempts in flight, as one group, so that their age is known without a list.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Elders {
    below_number: u64,
    sent_by: Seconds,
    in_flight: u32,
}

impl Ledger {
    /// The estimate, corrected by what the provider has counted for earlier calls.
    pub fn charge(&self, cost: Cost) -> Charge {
        let (ratio, usual_output) = self.usage.unwrap_or((1.0, 0.0));
        let (input, cap) = (f64::from(cost.prompt) * ratio, f64::from(cost.max_output));
        let (output, reserved) = match cost.max_output {
            0 => (usual_output, input + usual_output),
            _ => (usual_output.min(cap), input.max(cap)),
        };
        Charge { calls: 1.0, input, output, reserved }
    }

    /// What a call counts for against a learned rate.
    pub fn weigh(&self, cost: Cost) -> f64 {
        self.unit.weigh(self.charge(cost).reserved)
    }

    /// The most that a call is expected to use.
    pub fn most_tokens(&self, cost: Cost) -> f64 {
        let charge = self.charge(cost);
        charge.input + charge.output.max(f64::from(cost.max_output))
    }

    pub fn send(&mut self, now: Seconds, cost: Cost) -> Ticket {
        let charge = self.charge(cost);
        self.total.calls += charge.calls;
        self.total.input += charge.input;
        self.total.output += charge.output;
        self.total.reserved += charge.reserved;
        self.burst *= (self.last_sent_at - now).exp();
        let ticket = self.ticket(now, cost);
        self.burst += ticket.weight;
        self.sent_weight += ticket.weight;
        self.unit.count_sent(charge.reserved, self.sent);
        if self.sent == 0 || now - self.last_sent_at > 1.0 {
            self.resumed = (now, self.sent);
        } else if self.sent - self.resumed.1 == MANY_CALLS {
            self.rush_began_at = Some(self.resumed.0);
        }
        self.sent += 1;
        self.in_flight += 1;
        self.last_sent_at = now;
        self.tried_at = now;
        self.last_cost = cost;
        self.renew_elders();
        ticket
    }

    fn ticket(&self, now: Seconds, cost: Cost) -> Ticket {
        Ticket {
            sent_at: now,
            number: self.sent,
            total: self.total,
            cost,
            ceiling_tokens: self.most_tokens(cost) as f32,
            burst: self.burst as f32,
            beside: self.in_flight,
            weight: self.weigh(cost),
            weight_before: self.sent_weight,
            is_trial: false,
            refusals_before: self.refusals,
        }
    }

    pub fn accept(&mut self, now: Seconds) {
        self.accepted_at = Some(now);
    }

    pub fn refuse(&mut self, now: Seconds, ticket: &Ticket) {
        let took = (now - ticket.sent_at + self.lag).min(ROUND.1);
        self.refusal_time = Some(self.refusal_time.map_or(took, |usual| usual + (took - usual) / 4.0));
        self.count_not_taken(ticket.weight);
        self.tried_at = now;
        self.burst = (self.burst - ticket.weight * (ticket.sent_at - self.last_sent_at).exp()).max(0.0);
        self.end(ticket);
    }

    pub fn count_not_taken(&mut self, weight: f64) {
        self.refusals = self.refusals.wrapping_add(1);
        self.refused_weight += weight;
    }

    /// A limit ran out on this attempt, whose size hints at what the limit counts.
    pub fn ran_out_on(&mut self, ticket: &Ticket) {
        self.unit.count_refused(self.charge(ticket.cost).reserved);
    }

    pub fn end(&mut self, ticket: &Ticket) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if ticket.number < self.elders.below_number {
            self.elders.in_flight = self.elders.in_flight.saturating_sub(1);
            self.renew_elders();
        }
    }

    pub fn learn_usage(&mut self, cost: Cost, usage: Usage) {
        // Bounded, so that one call with an image, or a server that reports zeros, cannot skew the rest.
        let ratio = (usage.input as f64 / f64::from(cost.prompt.max(1))).clamp(0.5, 2.0);
        let output = usage.output.min(u32::MAX.into()) as f64;
        let (usual_ratio, usual_output) = self.usage.get_or_insert((ratio, output));
        *usual_ratio += (ratio - *usual_ratio) * USAGE_WEIGHT;
        *usual_output += (output - *usual_output) * USAGE_WEIGHT;
    }

    /// How long an attempt must go unrefused to count as taken.
    pub fn round(&self) -> Seconds {
        self.refusal_time.map_or(ROUND.1, |took| (took * ROUND_TRIPS).clamp(ROUND.0, ROUND.1))
    }

    /// How things stood when the attempt that has just been refused was sent.
    pub fn mark_before(&self, refused: &Ticket) -> Mark {
        Mark { at: refused.sent_at, taken: refused.weight_before + refused.weight - self.refused_weight }
    }

    /// How things stand now, counting attempts in flight as taken.
    pub fn mark(&self) -> Mark {
        Mark { at: self.last_sent_at, taken: self.sent_weight - self.refused_weight }
    }

    /// How many attempts the provider was working on when it refused this one.
    pub fn working_beside(&self, refused: &Ticket) -> u32 {
        let refused_since = self.refusals.wrapping_sub(refused.refusals_before);
        (refused.beside + 1).saturating_sub(refused_since).max(self.in_flight)
    }

    pub fn is_taking_calls(&self, now: Seconds) -> bool {
        self.has_accepted_lately(now) || (self.elders.in_flight > 0 && now - self.elders.sent_by > self.round())
    }

    pub fn has_accepted_lately(&self, now: Seconds) -> bool {
        self.accepted_at.is_some_and(|at| now - at <= TAKING)
    }

    fn renew_elders(&mut self) {
        if self.elders.in_flight == 0 {
            self.elders = Elders { below_number: self.sent, sent_by: self.last_sent_at, in_flight: self.in_flight };
        }
    }
}
