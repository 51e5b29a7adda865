//! Batches of about three minutes from a cold start, at a hosted provider: limits by the minute, prompts of thousands
//! of tokens, answers of seconds. Every 429 counts here, the cold start's too.

use llm_breakwater::policy::limiter::Counts;

use crate::provider::{Meter, Provider, SlidingWindow};
use crate::world::{Call, World, at_once, sized, steady};
use crate::{Bounds, sample};

const PROMPTS: [u32; 8] = [200, 400, 800, 1500, 3000, 6000, 12_000, 500];

#[derive(Clone, Copy, Debug)]
struct Setting {
    /// A factor on the limit and the number of calls.
    rate: f64,
    /// A factor on the prompts, and on a limit in tokens.
    size: f64,
    longest_answer: f64,
    refusal: f64,
    /// The share of a fixed window that has passed at the start.
    phase: f64,
}

const SETTINGS: [Setting; 7] = [
    Setting { rate: 1.0, size: 1.0, longest_answer: 12.0, refusal: 0.15, phase: 0.0 },
    Setting { rate: 0.5, size: 1.0, longest_answer: 12.0, refusal: 0.15, phase: 0.3 },
    Setting { rate: 1.0, size: 0.3, longest_answer: 4.0, refusal: 0.15, phase: 0.5 },
    Setting { rate: 1.0, size: 2.5, longest_answer: 40.0, refusal: 0.15, phase: 0.7 },
    Setting { rate: 2.0, size: 2.0, longest_answer: 12.0, refusal: 0.25, phase: 0.2 },
    Setting { rate: 0.7, size: 0.6, longest_answer: 20.0, refusal: 0.05, phase: 0.6 },
    Setting { rate: 3.0, size: 1.0, longest_answer: 12.0, refusal: 0.15, phase: 0.9 },
];

impl Setting {
    fn provider(&self, meters: &[Meter]) -> Provider {
        let latency = (self.longest_answer / 6.0, self.longest_answer);
        Provider { latency, ..Provider::new(meters, 0.0, self.refusal) }
    }

    fn mixed(&self, calls: f64) -> Vec<Call> {
        sized(at_once(calls * self.rate), &PROMPTS.map(|prompt| (f64::from(prompt) * self.size) as u32))
    }

    fn tokens(&self, tpm: f64) -> f64 {
        tpm * self.rate * self.size
    }
}

/// `batch` also gives the soonest that the last call can be sent. The bounds are on time and on 429s.
///
/// The 429s of the first round trip are as many at any limit, so a smaller batch is allowed the count of a full one.
fn check(name: &str, most: (f64, f64), batch: impl Fn(Setting) -> (World, f64)) {
    let mut bounds = Bounds::default();
    for (seed, &setting) in (0..).zip(sample(&SETTINGS, 4)) {
        let (world, last_send) = batch(setting);
        let outcome = world.run(seed);
        let figures = [
            ("time", outcome.elapsed / (last_send + setting.longest_answer), most.0),
            ("429s", outcome.refused_pct(), most.1 / setting.rate.min(1.0)),
        ];
        bounds.check(&format!("{name}, setting {seed}"), &figures);
    }
    bounds.assert_met();
}

/// The minutes' worth of a token limit that the calls take.
fn minutes(calls: &[Call], tpm: f64) -> f64 {
    calls.iter().map(|call| f64::from(call.tokens.prompt)).sum::<f64>() / tpm
}

fn token_bucket(setting: Setting, is_advertised: bool) -> (World, f64) {
    let tpm = setting.tokens(200_000.0);
    let mut meters =
        [Meter::advertised(tpm, Counts::ReservedTokens), Meter::advertised(500.0 * setting.rate, Counts::Requests)];
    meters.iter_mut().for_each(|meter| meter.advertised = is_advertised);
    let calls = setting.mixed(260.0);
    let last_send = (minutes(&calls, tpm) - 1.0) * 60.0;
    (World::new(Provider { sends_retry_after: is_advertised, ..setting.provider(&meters) }, calls), last_send)
}

#[test]
fn advertised_tokens() {
    check("advertised tokens", (1.05, 30.0), |setting| token_bucket(setting, true));
}

#[test]
fn hidden_tokens() {
    check("hidden tokens", (1.05, 45.0), |setting| token_bucket(setting, false));
}

#[test]
fn enforced_by_the_second() {
    check("by the second", (1.05, 10.0), |setting| {
        let rpm = 500.0 * setting.rate;
        let meters = [Meter::bucket(rpm, 1.2), Meter::advertised(rpm, Counts::Requests)];
        let provider = Provider { sends_retry_after: true, ..setting.provider(&meters) };
        (World::new(provider, at_once(3.0 * rpm)), 178.8)
    });
}

#[test]
fn sliding_calls() {
    for (seconds, sends_retry_after) in [(60.0, false), (60.0, true), (30.0, false)] {
        check(&format!("calls in a sliding {seconds} s, Retry-After {sends_retry_after}"), (1.12, 40.0), |setting| {
            let most = (150.0 * setting.rate).round();
            let sliding = Some(SlidingWindow::new(most, Counts::Requests, seconds));
            let provider = Provider { sliding, sends_retry_after, ..setting.provider(&[]) };
            (World::new(provider, at_once(most * (1.0 + 180.0 / seconds))), 180.0)
        });
    }
}

#[test]
fn sliding_tokens() {
    for sends_retry_after in [false, true] {
        check(&format!("tokens in a sliding minute, Retry-After {sends_retry_after}"), (1.12, 45.0), |setting| {
            let sliding = Some(SlidingWindow::new(setting.tokens(250_000.0), Counts::InputTokens, 60.0));
            (World::new(Provider { sliding, sends_retry_after, ..setting.provider(&[]) }, setting.mixed(320.0)), 180.0)
        });
    }
}

#[test]
fn windows_of_ten_seconds() {
    // With no Retry-After, each window's end has to be found by trials.
    for (sends_retry_after, refused) in [(true, 24.0), (false, 28.0)] {
        check(&format!("ten seconds, Retry-After {sends_retry_after}"), (1.08, refused), |setting| {
            let window = Meter::window(300.0 * setting.rate, 10.0, setting.phase);
            let provider = Provider { sends_retry_after, ..setting.provider(&[window]) };
            (World::new(provider, at_once(900.0 * setting.rate)), 170.0 - 10.0 * setting.phase)
        });
    }
}

#[test]
fn a_token_limit_and_a_limit_on_calls_are_told_apart() {
    let mut bounds = Bounds::default();
    for (seed, setting) in (0..).zip(sample(&SETTINGS, 1)) {
        let tpm = setting.tokens(200_000.0);
        let mut tokens = Meter::bucket(tpm, 60.0);
        tokens.counts = Counts::InputTokens;
        let rpm = 65.0 * setting.rate;
        let [by_tokens, by_calls] = [tokens, Meter::bucket(rpm, 60.0)]
            .map(|meter| World::new(setting.provider(&[meter]), setting.mixed(800.0)).run(seed));
        let error = |learned: Option<f64>, limit: f64| learned.map_or(1.0, |learned| (learned / limit - 1.0).abs());
        let figures = [
            ("tpm error", error(by_tokens.learned.tpm, tpm), 0.25),
            ("rpm error", error(by_calls.learned.rpm, rpm), 0.25),
            ("429s by tokens", by_tokens.later_refused_pct(), 12.0),
            ("429s by calls", by_calls.later_refused_pct(), 12.0),
        ];
        bounds.check(&format!("told apart, setting {seed}"), &figures);
    }
    bounds.assert_met();
}

/// Under overload, every turn that the limiter lets pass is a call that goes unanswered.
#[test]
fn a_standing_queue_uses_the_whole_limit_from_the_start() {
    let mut bounds = Bounds::default();
    for (rpm, burst, seconds, over) in [(300.0, 2.0, 150.0, 2.0), (300.0, 2.0, 180.0, 1.2), (3000.0, 1.0, 20.0, 2.0)] {
        for (seed, setting) in (0..).zip(sample(&SETTINGS, 2)) {
            let rpm = rpm * setting.rate;
            let meters = [Meter::bucket(rpm, burst), Meter::advertised(rpm, Counts::Requests)];
            let calls = steady(rpm / 60.0 * over, rpm / 60.0 * over * seconds);
            let outcome = World::new(setting.provider(&meters), calls).run(seed);
            let taken = outcome.sends.iter().filter(|(at, _)| *at < seconds).count() as f64;
            let figures = [("unused", 1.0 - taken / (rpm / 60.0 * seconds), 0.0), ("429s", outcome.refused_pct(), 5.0)];
            bounds.check(&format!("{over} times {rpm} rpm, setting {seed}"), &figures);
        }
    }
    bounds.assert_met();
}
