//! A provider's limits, in virtual time. Times are seconds.

use std::collections::VecDeque;
use std::time::Duration;

use llm_breakwater::policy::limiter::{Counts, Quota, Signals};

/// A limit on requests or tokens.
#[derive(Clone, Copy, Debug)]
pub struct Meter {
    pub counts: Counts,
    /// Units a second.
    pub rate: f64,
    pub capacity: f64,
    pub level: f64,
    /// For a fixed window, the share of it that has passed at the start. Else it refills steadily.
    pub phase: Option<f64>,
    pub advertised: bool,
    at: f64,
}

impl Meter {
    /// Requests, in a bucket that holds so many seconds' worth.
    pub fn bucket(rpm: f64, seconds: f64) -> Self {
        let capacity = (rpm / 60.0 * seconds).max(1.0);
        let counts = Counts::Requests;
        Self { counts, rate: rpm / 60.0, capacity, level: capacity, phase: None, advertised: false, at: 0.0 }
    }

    pub fn window(rpm: f64, seconds: f64, phase: f64) -> Self {
        Self { phase: Some(phase), ..Self::bucket(rpm, seconds) }
    }

    pub fn advertised(per_minute: f64, counts: Counts) -> Self {
        Self { counts, advertised: true, ..Self::bucket(per_minute, 60.0) }
    }

    pub fn with_level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    fn windows_at(&self, now: f64, phase: f64) -> f64 {
        now * self.rate / self.capacity + phase
    }

    fn refill(&mut self, now: f64) {
        let now = now.max(self.at);
        self.level = match self.phase {
            Some(phase) if self.windows_at(now, phase).floor() > self.windows_at(self.at, phase).floor() => {
                self.capacity
            }
            Some(_) => self.level,
            None => (self.level + (now - self.at) * self.rate).min(self.capacity),
        };
        self.at = now;
    }

    fn wait_for(&self, level: f64) -> f64 {
        match self.phase {
            _ if level <= self.level => 0.0,
            Some(phase) => (1.0 - self.windows_at(self.at, phase).fract()) * self.capacity / self.rate,
            None => (level - self.level) / self.rate,
        }
    }

    fn quota(&self) -> Quota {
        let reset = Some(Duration::from_secs_f64(self.wait_for(self.capacity))).filter(|reset| !reset.is_zero());
        Quota {
            counts: self.counts,
            limit: self.capacity,
            remaining: self.level.max(0.0).floor(),
            reset,
            period: Quota::MINUTE,
        }
    }
}

/// So many calls or tokens in any stretch of time. No header shows it.
#[derive(Clone, Debug)]
pub struct SlidingWindow {
    counts: Counts,
    seconds: f64,
    free: f64,
    /// When each charge comes back.
    taken: VecDeque<(f64, f64)>,
}

impl SlidingWindow {
    pub fn new(most: f64, counts: Counts, seconds: f64) -> Self {
        Self { counts, seconds, free: most, taken: VecDeque::new() }
    }

    fn wait_for(&mut self, now: f64, tokens: Tokens) -> f64 {
        while let Some(&(_, charge)) = self.taken.front().filter(|(back_at, _)| *back_at <= now) {
            self.free += charge;
            self.taken.pop_front();
        }
        let mut short = tokens.charge(self.counts) - self.free;
        let mut wait = 0.0;
        for (back_at, charge) in &self.taken {
            if short <= 0.0 {
                break;
            }
            short -= charge;
            wait = back_at - now;
        }
        wait
    }

    fn charge(&mut self, now: f64, tokens: Tokens) {
        self.free -= tokens.charge(self.counts);
        self.taken.push_back((now + self.seconds, tokens.charge(self.counts)));
    }
}

/// A call's true tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    pub prompt: u32,
    pub max_output: u32,
    pub output: u32,
}

impl Tokens {
    pub fn charge(&self, counts: Counts) -> f64 {
        f64::from(match counts {
            Counts::Requests => 1,
            Counts::ReservedTokens => self.prompt.max(self.max_output),
            Counts::UsedTokens => self.prompt + self.output,
            Counts::InputTokens => self.prompt,
            Counts::OutputTokens => self.output,
        })
    }
}

/// 429s that no limit causes.
#[derive(Clone, Copy, Debug, Default)]
pub enum Strays {
    #[default]
    None,
    Every(u64),
    Random(f64),
    Between(f64, f64),
}

#[derive(Clone, Debug, Default)]
pub struct Provider {
    pub meters: Vec<Meter>,
    pub sliding: Option<SlidingWindow>,
    pub max_concurrent: Option<u32>,
    /// The share of each prompt that counts against no limit.
    pub cached: f64,
    pub sends_retry_after: bool,
    pub strays: Strays,
    /// From this time, the first meter's rate is multiplied by this.
    pub change: Option<(f64, f64)>,
    /// Least and most time for an answer.
    pub latency: (f64, f64),
    /// The round trip, which is all that a refusal takes.
    pub round_trip: f64,
    pub working: u32,
    pub received: u64,
}

impl Provider {
    pub fn new(meters: &[Meter], latency: f64, round_trip: f64) -> Self {
        Self { meters: meters.to_vec(), latency: (latency, latency), round_trip, ..Self::default() }
    }

    /// Whether it takes the call, and its headers. `dice` is uniform in 0..1.
    pub fn receive(&mut self, now: f64, tokens: Tokens, dice: f64) -> (bool, Signals) {
        self.received += 1;
        let tokens = Tokens { prompt: (f64::from(tokens.prompt) * (1.0 - self.cached)).round() as u32, ..tokens };
        let is_stray = match self.strays {
            Strays::None => false,
            Strays::Every(nth) => self.received.is_multiple_of(nth),
            Strays::Random(share) => dice < share,
            Strays::Between(from, to) => (from..to).contains(&now),
        };
        if is_stray {
            return (false, Signals::default());
        }
        let wait = self.wait_for(now, tokens);
        let is_taken = wait == 0.0 && self.max_concurrent.is_none_or(|most| self.working < most);
        let mut signals = Signals::default();
        if is_taken {
            self.working += 1;
            self.charge(now, tokens);
        } else if self.sends_retry_after {
            signals.retry_after = Some(Duration::from_secs_f64(wait.ceil().max(1.0)));
        }
        for meter in self.meters.iter().filter(|meter| meter.advertised) {
            *match meter.counts {
                Counts::Requests => &mut signals.requests,
                Counts::OutputTokens => &mut signals.output_tokens,
                _ => &mut signals.tokens,
            } = Some(meter.quota());
        }
        (is_taken, signals)
    }

    /// The time that it works on a call. `dice` is uniform in 0..1.
    pub fn time_to_answer(&self, dice: f64) -> f64 {
        let (least, most) = self.latency;
        (least + (most - least) * dice - self.round_trip).max(least / 2.0)
    }

    /// A call of another user of the key, who does not retry. Returns whether it was taken.
    pub fn receive_other(&mut self, now: f64, tokens: Tokens) -> bool {
        let is_taken = self.wait_for(now, tokens) == 0.0;
        if is_taken {
            self.charge(now, tokens);
        }
        is_taken
    }

    fn wait_for(&mut self, now: f64, tokens: Tokens) -> f64 {
        if let Some((at, factor)) = self.change.take_if(|(at, _)| now >= *at) {
            self.meters[0].refill(at);
            self.meters[0].rate *= factor;
        }
        self.meters.iter_mut().for_each(|meter| meter.refill(now));
        let sliding = self.sliding.as_mut().map_or(0.0, |window| window.wait_for(now, tokens));
        self.meters.iter().map(|meter| meter.wait_for(tokens.charge(meter.counts))).fold(sliding, f64::max)
    }

    fn charge(&mut self, now: f64, tokens: Tokens) {
        if let Some(window) = &mut self.sliding {
            window.charge(now, tokens);
        }
        self.meters.iter_mut().for_each(|meter| meter.level -= tokens.charge(meter.counts));
    }
}
