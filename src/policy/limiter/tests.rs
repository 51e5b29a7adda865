//! Single rules. How they work together under load is in `tests/simulation`.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const MAX_DELAY: Duration = Duration::from_secs(32);
const SMALL: Cost = Cost { prompt: 20, max_output: 0 };

/// A limiter with a clock, in milliseconds, that moves only when told.
struct Lane {
    limiter: Limiter,
    now: Instant,
    rng: ChaCha8Rng,
}

impl Lane {
    fn new(seed: u64) -> Self {
        let now = Instant::now();
        Self { limiter: Limiter::new(now), now, rng: ChaCha8Rng::seed_from_u64(seed) }
    }

    fn given(limits: Limits) -> Self {
        let mut lane = Self::new(0);
        lane.limiter.set_ceilings(lane.now, limits);
        lane
    }

    fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
    }

    fn admit(&mut self, cost: Cost) -> Result<Ticket, Hold> {
        self.limiter.admit(self.now, cost, &mut self.rng)
    }

    /// Waits for the call's turn; returns its ticket and the seconds that it waited.
    fn wait_for(&mut self, cost: Cost) -> (Ticket, f64) {
        let start = self.now;
        loop {
            match self.admit(cost) {
                Ok(ticket) => return (ticket, (self.now - start).as_secs_f64()),
                Err(hold) => self.now = hold.until.unwrap(),
            }
        }
    }

    fn refuse(&mut self, ticket: Ticket, retry_after: Option<u64>) {
        let signals = Signals { retry_after: retry_after.map(Duration::from_secs), ..Signals::default() };
        self.limiter.refused(self.now, ticket, &signals, MAX_DELAY);
    }

    fn answer(&mut self, ticket: Ticket, signals: Signals, usage: Option<Usage>) {
        self.limiter.accepted(self.now, &ticket, &signals);
        self.limiter.finished(self.now, ticket, usage);
    }

    fn hear(&mut self, signals: Signals) {
        let (ticket, _) = self.wait_for(SMALL);
        self.answer(ticket, signals, None);
    }

    fn certain_wait(&self, cost: Cost, calls_ahead: usize) -> f64 {
        self.limiter.certain_wait(self.now, cost, Backlog { calls: calls_ahead, tokens: 0 }).as_secs_f64()
    }
}

fn prompt(prompt: u32) -> Cost {
    Cost { prompt, max_output: 0 }
}

fn quota(counts: Counts, limit: f64, remaining: f64) -> Option<Quota> {
    let reset = Some(Duration::from_secs_f64(60.0 * (limit - remaining) / limit));
    Some(Quota { counts, limit, remaining, reset, period: Quota::MINUTE })
}

fn tokens(limit: f64, remaining: f64) -> Signals {
    Signals { tokens: quota(Counts::ReservedTokens, limit, remaining), ..Signals::default() }
}

#[test]
fn a_cold_lane_sends_32_calls_and_then_waits_for_word() {
    let mut lane = Lane::new(0);
    assert!((0..32).all(|_| lane.admit(SMALL).is_ok()));
    assert_eq!(lane.admit(SMALL).unwrap_err().reason, Reason::Ramp);
    assert!((0.1..0.102).contains(&lane.wait_for(SMALL).1));
}

#[test]
fn a_lane_that_is_never_refused_soon_takes_any_rate() {
    let mut lane = Lane::new(0);
    let waited: f64 = (0..100_000).map(|_| lane.wait_for(SMALL).1).sum();
    assert!(waited < 2.5, "{waited}");
}

#[test]
fn a_lone_429_holds_nothing_back() {
    let mut lane = Lane::new(0);
    let ticket = lane.admit(SMALL).unwrap();
    lane.pass(20);
    lane.refuse(ticket, None);
    assert!((0..20).all(|_| lane.admit(SMALL).is_ok()));
    assert_eq!(lane.limiter.limits(), Limits::default());
}

#[test]
fn retry_after_pauses_the_lane_which_resumes_jittered_and_one_call_first() {
    let waits = [1, 2].map(|seed| {
        let mut lane = Lane::new(seed);
        let ticket = lane.admit(SMALL).unwrap();
        lane.pass(20);
        lane.refuse(ticket, Some(10));
        assert_eq!(lane.admit(SMALL).unwrap_err().reason, Reason::Pause);
        assert!(((lane.limiter.paused_until(lane.now).unwrap() - lane.now).as_secs_f64() - 10.0).abs() < 1e-6);
        assert!((lane.certain_wait(SMALL, 0) - 10.0).abs() < 1e-6);
        let (_, wait) = lane.wait_for(SMALL);
        assert!((10.0..=10.5).contains(&wait));
        assert_eq!(lane.limiter.paused_until(lane.now), None);
        assert!(lane.wait_for(SMALL).1 >= 0.025);
        wait
    });
    assert_ne!(waits[0], waits[1]);
}

#[test]
fn one_429_does_not_space_a_quiet_lane_for_good() {
    let mut lane = Lane::new(0);
    lane.hear(Signals { requests: quota(Counts::Requests, 500.0, 499.0), ..Signals::default() });
    lane.pass(5000);
    let ticket = lane.admit(SMALL).unwrap();
    lane.refuse(ticket, Some(1));
    let mut wait_of_five = || {
        lane.pass(30_000);
        let sent: Vec<_> = (0..5).map(|_| lane.wait_for(SMALL)).collect();
        sent.iter().for_each(|(ticket, _)| lane.answer(*ticket, Signals::default(), None));
        sent.iter().map(|(_, wait)| wait).sum::<f64>()
    };
    let waits: Vec<_> = (0..25).map(|_| wait_of_five()).collect();
    assert!(waits[0] > 0.0 && waits[24] < 0.002, "{waits:?}");
}

#[test]
fn a_pause_of_our_own_is_no_certain_wait_and_never_past_max_delay() {
    let mut lane = Lane::new(0);
    let waits: Vec<_> = (0..25)
        .map(|_| {
            let (ticket, wait) = lane.wait_for(SMALL);
            lane.pass(20);
            lane.refuse(ticket, None);
            assert_eq!((lane.certain_wait(SMALL, 1000), lane.limiter.paused_until(lane.now)), (0.0, None));
            wait
        })
        .collect();
    assert!(waits.iter().all(|wait| *wait <= 33.0) && waits[24] >= 32.0, "{waits:?}");
}

#[test]
fn a_provider_is_taking_calls_for_65_s_after_an_answer_or_while_it_works_on_one() {
    let mut lane = Lane::new(0);
    let (working, refused) = (lane.admit(SMALL).unwrap(), lane.admit(SMALL).unwrap());
    lane.pass(20);
    lane.refuse(refused, None);
    assert!(!lane.limiter.is_taking_calls(lane.now));
    lane.pass(10);
    assert!(lane.limiter.is_taking_calls(lane.now));
    lane.limiter.finished(lane.now, working, None);
    assert!(!lane.limiter.is_taking_calls(lane.now));

    lane.hear(Signals::default());
    lane.pass(64_000);
    assert!(lane.limiter.is_taking_calls(lane.now));
    lane.pass(2000);
    assert!(!lane.limiter.is_taking_calls(lane.now));
}

#[test]
fn a_given_concurrency_waits_for_an_attempt_to_end() {
    let mut lane = Lane::given(Limits { max_concurrent: Some(1), ..Limits::default() });
    let ticket = lane.admit(SMALL).unwrap();
    assert_eq!(lane.admit(SMALL).unwrap_err(), Hold { until: None, reason: Reason::GivenConcurrency });
    lane.limiter.finished(lane.now, ticket, None);
    assert!(lane.admit(SMALL).is_ok());
}

#[test]
fn a_given_rate_is_a_certain_wait_and_may_change_at_any_time() {
    let rpm = |rpm| Limits { rpm: Some(rpm), ..Limits::default() };
    let mut lane = Lane::given(rpm(1.0));
    lane.admit(SMALL).unwrap();
    assert!((180.0..181.0).contains(&lane.certain_wait(SMALL, 2)));
    lane.limiter.set_ceilings(lane.now, rpm(60.0));
    assert!((0.98..1.01).contains(&lane.wait_for(SMALL).1));
    lane.limiter.set_ceilings(lane.now, Limits::default());
    assert!(lane.admit(SMALL).is_ok());
}

#[test]
fn a_ceiling_that_is_lifted_and_given_again_remembers_what_was_sent() {
    let tpm = Limits { tpm: Some(6000.0), ..Limits::default() };
    let rpm = Limits { rpm: Some(60.0), ..Limits::default() };
    for (limits, wait) in [(rpm, 0.98..1.01), (tpm, 60.0..62.0)] {
        let mut lane = Lane::given(limits);
        lane.admit(prompt(4000)).unwrap();
        lane.limiter.set_ceilings(lane.now, Limits::default());
        lane.limiter.set_ceilings(lane.now, limits);
        assert!(wait.contains(&lane.wait_for(prompt(4000)).1));
    }
}

#[test]
fn tokens_reserved_and_not_used_go_back_to_a_given_ceiling() {
    let mut lane = Lane::given(Limits { tpm: Some(6000.0), ..Limits::default() });
    let cost = Cost { prompt: 50, max_output: 4000 };
    let ticket = lane.admit(cost).unwrap();
    assert!(lane.admit(cost).is_err());
    lane.answer(ticket, Signals::default(), Some(Usage { input: 50, output: 50 }));
    assert!(lane.wait_for(cost).1 < 1.1);
}

#[test]
fn a_header_is_dated_by_its_request_and_later_sends_are_subtracted() {
    let mut lane = Lane::new(0);
    let first = lane.admit(prompt(100)).unwrap();
    lane.admit(prompt(2000)).unwrap();
    lane.pass(5000);
    lane.answer(first, tokens(6000.0, 2000.0), None);
    // 2,000 remained, 2,000 were sent since and 500 have come back.
    assert!((5.0..5.1).contains(&lane.wait_for(prompt(1000)).1));
    assert_eq!(lane.limiter.limits().tpm, Some(6000.0));
}

#[test]
fn an_older_header_does_not_replace_a_newer_one() {
    let mut lane = Lane::new(0);
    let (older, newer) = (lane.admit(SMALL).unwrap(), lane.admit(SMALL).unwrap());
    lane.answer(newer, tokens(6000.0, 0.0), None);
    lane.answer(older, tokens(6000.0, 5000.0), None);
    assert!(lane.wait_for(prompt(1000)).1 >= 10.0);
}

#[test]
fn an_advertised_limit_is_a_certain_wait() {
    let mut lane = Lane::new(0);
    lane.hear(Signals { requests: quota(Counts::Requests, 60.0, 0.0), ..Signals::default() });
    assert!((28.0..=31.0).contains(&lane.certain_wait(SMALL, 30)));
    lane.pass(60_000);
    assert_eq!(lane.certain_wait(SMALL, 30), 0.0);
}

#[test]
fn a_daily_limit_is_no_rate_a_minute() {
    let mut lane = Lane::new(0);
    let requests =
        Some(Quota { counts: Counts::Requests, limit: 1000.0, remaining: 1.0, reset: None, period: Quota::DAY });
    lane.hear(Signals { requests, ..Signals::default() });
    assert_eq!(lane.limiter.limits().rpm, None);
    assert!(lane.wait_for(SMALL).1 < 0.1);
    assert!((60.0..61.0).contains(&lane.wait_for(SMALL).1));
}

#[test]
fn only_a_prompt_surely_too_large_never_fits_and_any_other_call_goes_in_the_end() {
    let mut advertised = Lane::new(0);
    advertised.hear(tokens(10_000.0, 0.0));
    let given = Lane::given(Limits { tpm: Some(10_000.0), ..Limits::default() });
    assert!(given.limiter.never_fits(prompt(15_000)) && !advertised.limiter.never_fits(prompt(15_000)));
    for mut lane in [advertised, given] {
        for cost in [prompt(13_000), Cost { prompt: 10, max_output: u32::MAX }, SMALL] {
            assert!(!lane.limiter.never_fits(cost));
            assert!(lane.wait_for(cost).1 < 62.0);
        }
    }
}

#[test]
fn a_cold_lane_counts_large_prompts_as_several_calls() {
    let at_once = |tokens| {
        let mut lane = Lane::new(0);
        (0..).take_while(|_| lane.admit(prompt(tokens)).is_ok()).count()
    };
    assert_eq!([500, 2000, 1_000_000].map(at_once), [32, 8, 2]);
}

#[test]
fn a_large_call_leaves_the_rest_of_a_given_minute_to_the_others() {
    let mut lane = Lane::given(Limits { tpm: Some(200_000.0), ..Limits::default() });
    lane.admit(prompt(100_000)).unwrap();
    assert!(lane.admit(SMALL).is_ok());
    assert!((0..25).map(|_| lane.wait_for(prompt(3000)).1).sum::<f64>() < 0.3);
    assert_eq!(lane.admit(prompt(50_000)).unwrap_err().reason, Reason::GivenTokens);
    assert!((60.0..62.0).contains(&lane.wait_for(prompt(50_000)).1));
}

#[test]
fn a_backlog_under_a_given_tpm_never_leaves_an_urgent_call_a_long_wait() {
    let mut lane = Lane::given(Limits { tpm: Some(200_000.0), ..Limits::default() });
    let waits: Vec<_> = (0..2000).map(|_| lane.wait_for(prompt(500)).1).collect();
    assert!(waits.iter().all(|wait| *wait < 3.0), "{waits:?}");
}

#[test]
fn the_tokens_ahead_are_a_certain_wait() {
    let mut advertised = Lane::new(0);
    advertised.hear(tokens(60_000.0, 60_000.0));
    for lane in [advertised, Lane::given(Limits { tpm: Some(60_000.0), ..Limits::default() })] {
        let wait = |tokens| lane.limiter.certain_wait(lane.now, SMALL, Backlog { calls: 10, tokens }).as_secs_f64();
        assert_eq!(wait(60_000), 0.0);
        // They take nine minutes if the estimates are right.
        assert!((290.0..540.0).contains(&wait(600_000)), "{}", wait(600_000));
    }
}

#[test]
fn a_prompt_over_an_advertised_limit_goes_soon_and_holds_nobody() {
    let mut lane = Lane::new(0);
    lane.hear(tokens(10_000.0, 0.0));
    assert_eq!(lane.certain_wait(prompt(50_000), 0), 0.0);
    let (ticket, wait) = lane.wait_for(prompt(50_000));
    assert!(wait < 3.5);
    lane.refuse(ticket, Some(60));
    assert!(lane.wait_for(SMALL).1 < 0.5);
}

#[test]
fn a_header_from_before_the_quota_was_last_full_does_not_refill_it_twice() {
    let mut lane = Lane::new(0);
    lane.hear(tokens(6000.0, 6000.0));
    let slow = lane.admit(SMALL).unwrap();
    lane.pass(60_000);
    lane.wait_for(prompt(5900));
    lane.answer(slow, tokens(6000.0, 5980.0), None);
    assert!(lane.wait_for(prompt(3000)).1 > 25.0);
}

#[test]
fn a_long_block_gets_a_trial_each_minute_until_one_is_accepted() {
    let day = Some(Quota { counts: Counts::Requests, limit: 50.0, remaining: 0.0, reset: None, period: Quota::DAY });
    for block in [
        Signals { retry_after: Some(Quota::DAY), ..Signals::default() },
        Signals { requests: day, ..Signals::default() },
    ] {
        let mut lane = Lane::new(0);
        let mut ticket = lane.admit(SMALL).unwrap();
        assert_eq!(lane.limiter.trial_at(lane.now), None);
        for _ in 0..3 {
            lane.limiter.refused(lane.now, ticket, &block, MAX_DELAY);
            assert!(lane.certain_wait(SMALL, 60) > 3600.0);
            assert_eq!((lane.limiter.trial_at(lane.now).unwrap() - lane.now).as_secs_f64().round(), 60.0);
            let wait;
            (ticket, wait) = lane.wait_for(SMALL);
            assert_eq!(wait.round(), 60.0);
            assert!(lane.admit(SMALL).is_err());
        }
        lane.answer(ticket, Signals::default(), None);
        assert_eq!(lane.limiter.trial_at(lane.now), None);
        assert!((0..20).all(|_| lane.admit(SMALL).is_ok()));
    }
}

#[test]
fn a_reset_forgets_all_but_the_ceilings_and_what_is_in_flight() {
    let given = Limits { max_concurrent: Some(2), ..Limits::default() };
    let mut lane = Lane::given(given);
    lane.hear(tokens(6000.0, 6000.0));
    let [_, refused] = [(); 2].map(|()| lane.admit(SMALL).unwrap());
    lane.refuse(refused, Some(86_400));
    lane.limiter.reset(lane.now);
    assert_eq!(lane.limiter.limits(), given);
    assert!(lane.admit(prompt(5000)).is_ok());
    assert_eq!(lane.admit(SMALL).unwrap_err().reason, Reason::GivenConcurrency);
}

#[test]
fn an_idle_lane_and_a_ticket_are_small() {
    assert!(size_of::<Limiter>() <= 900, "{}", size_of::<Limiter>());
    assert!(size_of::<Ticket>() <= 96);
}

#[test]
fn no_order_of_events_or_extreme_figure_panics_spins_or_wedges_a_lane() {
    let figures = [1.0, 3.0, 1000.0, 1e9, 1e300];
    for seed in 0..200 {
        let (mut lane, mut dice) = (Lane::new(seed), ChaCha8Rng::seed_from_u64(seed));
        let mut out = Vec::new();
        for _ in 0..400 {
            let mut figure = || figures[dice.random_range(0..figures.len())];
            let (limit, other) = (figure(), figure());
            let some = |counts| quota(counts, limit, (other - 1.0).min(limit)).filter(|_| seed % 2 == 0);
            let signals = Signals {
                retry_after: [None, None, None, Some(Duration::ZERO), Some(Duration::MAX)][dice.random_range(0..5)],
                requests: some(Counts::Requests),
                tokens: some(Counts::UsedTokens),
                output_tokens: some(Counts::OutputTokens),
            };
            let ticket = (!out.is_empty() && dice.random()).then(|| out.swap_remove(dice.random_range(0..out.len())));
            match (ticket, dice.random_range(0..12)) {
                (Some(ticket), 0..6) => lane.limiter.refused(lane.now, ticket, &signals, Duration::MAX),
                (Some(ticket), _) => {
                    lane.answer(ticket, signals, Some(Usage { input: limit as u64, output: other as u64 }))
                }
                (None, 0) => {
                    let ceilings = Limits { rpm: Some(limit), tpm: Some(other), max_concurrent: None };
                    lane.limiter.set_ceilings(lane.now, if seed % 3 == 0 { ceilings } else { Limits::default() });
                }
                (None, 1) => lane.pass(limit.min(1e6) as u64),
                (None, _) => {
                    let cost = Cost { prompt: limit as u32, max_output: other as u32 };
                    let admitted = (0..50).find_map(|_| match lane.admit(cost) {
                        Ok(ticket) => Some(ticket),
                        Err(hold) => {
                            assert!(hold.until.unwrap() > lane.now, "seed {seed}");
                            lane.now = hold.until.unwrap();
                            None
                        }
                    });
                    out.push(admitted.unwrap_or_else(|| panic!("seed {seed}: wedged in {:?}", lane.limiter)));
                }
            }
            assert_eq!(lane.limiter.in_flight() as usize, out.len());
        }
    }
}
