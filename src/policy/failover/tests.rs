use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::policy::backoff::Backoff;
use crate::policy::streak::Suspicion;

const DEADLINE: Duration = Duration::from_secs(600);

/// A letter for each provider: `.` has room, `s` will soon, `l` later, `n` never, and `x` has an open circuit.
struct Letters(Vec<u8>);

impl Providers for Letters {
    fn admits(&mut self, candidate: usize) -> bool {
        self.0[candidate] != b'x'
    }

    fn room(&mut self, candidate: usize, _: bool) -> Room {
        match self.0[candidate] {
            b'.' => Room::Now,
            b's' => Room::Soon,
            b'l' => Room::Later,
            _ => Room::Never,
        }
    }
}

/// A status or a word, with `+` where the provider takes other calls, `!` where only this one is refused, `~` where
/// it may be, and `@` before the seconds of a Retry-After.
fn fault(text: &str) -> Fault {
    let (text, retry_after) = text.split_once('@').map_or((text, None), |(text, wait)| (text, wait.parse().ok()));
    let name = text.trim_end_matches(['+', '!', '~']);
    let kind = match name {
        "429" => FaultKind::RateLimit,
        "402" => FaultKind::Quota,
        "401" | "403" => FaultKind::Auth,
        "404" => FaultKind::UnknownModel,
        "400" => FaultKind::BadRequest,
        "long" => FaultKind::TooLong,
        "timeout" => FaultKind::Timeout,
        "congestion" => FaultKind::Congestion,
        "socket" => FaultKind::NoSocket,
        _ => FaultKind::Server,
    };
    let suspicion = match text.chars().last() {
        Some('!') => Suspicion::Proven,
        Some('~') => Suspicion::Alone,
        _ => Suspicion::None,
    };
    Fault {
        status: name.parse().ok(),
        retry_after: retry_after.map(Duration::from_secs),
        is_taking_calls: text.contains('+'),
        suspicion,
        ..Fault::of(kind)
    }
}

/// Runs a call whose attempts meet these faults in turn, and then an answer. A fault may be followed by `/` and what
/// a check would find. Gives each provider that it was sent to, each wait in seconds, and how it ended.
fn run(rules: &Rules, max_wait: Duration, providers: &str, faults: &str) -> String {
    let (start, rng) = (Instant::now(), &mut ChaCha8Rng::seed_from_u64(0));
    let (mut now, mut letters, mut faults) = (start, Letters(providers.into()), faults.split_whitespace());
    let mut plan = Plan::new(providers.len(), 0, start + DEADLINE);
    let mut story = Vec::new();
    let end = loop {
        let candidate = match plan.next(rules, now, start + max_wait, &mut letters, rng) {
            Action::Send(candidate) => candidate,
            Action::Retry { .. } => continue,
            Action::Wait { until: Some(until) } => {
                story.push((until - now).as_secs_f64().to_string());
                now = until;
                continue;
            }
            Action::Wait { until: None } => break "waits",
            Action::GiveUp => break "fails",
        };
        plan.sent(candidate);
        story.push(char::from(b'a' + candidate as u8).into());
        let Some(text) = faults.next() else { break "answered" };
        let (text, check) = text.split_once('/').unwrap_or((text, "unasked"));
        let step = match (plan.failed(rules, now, candidate, &fault(text)).step, check) {
            (Step::CheckProvider, "up") => plan.checked(rules, now, candidate, &fault(text), Check::Answered, rng),
            (Step::CheckProvider, "down") => plan.checked(rules, now, candidate, &fault(text), Check::Down, rng),
            (Step::CheckProvider, "denied") => plan.checked(rules, now, candidate, &fault(text), Check::Denied, rng),
            (step, "unasked") => step,
            (step, _) => panic!("{text} led to {step:?}, and to no check"),
        };
        match step {
            Step::Continue | Step::Requeue(_) => {}
            Step::Shorten | Step::Repair => plan.resend(candidate),
            Step::GiveUp => break "fails",
            Step::StopBatch => break "stops",
            Step::CheckProvider => break "checks",
        }
    };
    story.push(end.into());
    story.join(" ")
}

fn rules() -> Rules {
    Rules { max_retries: 2, backoff: Backoff { jitter_factor: 0.0, ..Backoff::default() }, ..Rules::default() }
}

fn check(rules: &Rules, table: &[(&str, &str, &str)]) {
    for (providers, faults, expected) in table {
        assert_eq!(run(rules, DEADLINE, providers, faults), *expected, "{providers}: {faults}");
    }
}

#[test]
fn one_provider() {
    check(
        &rules(),
        &[
            (".", "", "a answered"),
            (".", "503 503", "a 1 a 2 a answered"),
            (".", "503 503 503", "a 1 a 2 a fails"),
            (".", "503@7", "a 7 a answered"),
            (".", "503@300", "a 60 a answered"),
            (".", "503@600", "a fails"),
            (".", "timeout timeout", "a 1 a fails"),
            (".", "402", "a fails"),
            (".", "401", "a fails"),
            (".", "long long", "a a a answered"),
            (".", "socket socket socket socket", "a 0.1 a 0.1 a 0.1 a 0.1 a answered"),
            (".", "congestion congestion congestion", "a a a a answered"),
            ("x", "", "fails"),
            ("l", "", "waits"),
            ("n", "", "fails"),
        ],
    );
}

#[test]
fn a_429_costs_no_retry_while_others_are_served_unless_it_is_for_this_call_alone() {
    check(
        &rules(),
        &[
            (".", "429+ 429+ 429+ 429+", "a a 0.05 a 0.1 a 0.2 a answered"),
            (".", "429+@3 429+@3", "a a 3.05 a answered"),
            (".", "429 429 429", "a 1 a 2 a fails"),
            (".", "429+ 429+! 429+! 429+!", "a a 1 a 2 a fails"),
            (".", "429+@86400", "a fails"),
        ],
    );
    check(
        &Rules { is_capped: true, ..rules() },
        &[(".", "429+@3 429+ 429+", "a 3 a 2 a fails"), (".", "congestion congestion congestion", "a 1 a 2 a fails")],
    );
}

#[test]
fn several_providers() {
    check(
        &rules(),
        &[
            ("..", "503", "a b answered"),
            ("..", "503 503 503 503", "a b 1 a 2 b fails"),
            ("..", "401 503 503", "a b 1 b 2 b answered"),
            ("...", "503 400", "a b c answered"),
            ("x.", "", "b answered"),
            ("l.", "", "b answered"),
            ("n.", "", "b answered"),
            ("s.", "", "waits"),
            ("ll", "", "waits"),
            (".l", "503", "a 1 a answered"),
            (".x", "503 503 503", "a 1 a 2 a fails"),
        ],
    );
}

#[test]
fn each_strategy_leaves_at_its_own_moment() {
    check(
        &Rules { strategy: Strategy::AfterRetry, ..rules() },
        &[("..", "503 503 503", "a 1 a 2 a b answered"), ("..", "402", "a b answered"), ("l.", "", "waits")],
    );
    check(
        &Rules { strategy: Strategy::CircuitBreaker, ..rules() },
        &[("..", "503 503 503", "a 1 a 2 a fails"), ("x.", "", "b answered")],
    );
    check(&Rules { waits_when_open: true, ..rules() }, &[("xx", "", "waits"), ("x.", "402", "b waits")]);
    check(
        &Rules { retry_on: Some(vec![400]), ..rules() },
        &[(".", "400 reset", "a 1 a 2 a answered"), (".", "503", "a fails")],
    );
}

#[test]
fn no_backoff_outlasts_max_wait() {
    assert_eq!(run(&rules(), Duration::from_secs(2), ".", "503 503"), "a 1 a fails");
    assert_eq!(run(&rules(), Duration::ZERO, "..", "503"), "a b answered");
}

#[test]
fn a_batch_tells_an_items_own_fault_from_an_outage() {
    check(
        &rules().for_batch(),
        &[
            (".", "500/up 500/up 500/up", "a 1 a 2 a fails"),
            (".", "503/down 503/down 503/down 503/up 503/down", "a 1 a 2 a 4 a 8 a 16 a answered"),
            (".", "timeout/down timeout/down timeout/up timeout/up", "a 1 a 2 a 4 a fails"),
            (".", "403/up", "a fails"),
            (".", "403/denied", "a stops"),
            (".", "403/down", "a 1 a answered"),
            (".", "404/denied", "a stops"),
            (".", "401", "a stops"),
            (".", "402", "a stops"),
            (".", "400", "a fails"),
            (".", "429 429 429 429", "a a 0.05 a 0.1 a 0.2 a answered"),
            (".", "429 429~/up 429~/up 429~/up", "a a 1 a 2 a fails"),
            ("x", "", "waits"),
        ],
    );
    let usual = Rules { max_retries: 5, ..rules() }.for_batch();
    check(&usual, &[(".", "500 500 500 500/up 500/up 500/up", "a 1 a 2 a 4 a 8 a 16 a fails")]);
}

#[test]
fn only_the_providers_own_faults_are_held_against_it() {
    let last_chance = Rules { max_retries: 0, ..rules() };
    for (text, is_excused, expected) in [
        ("503", false, Blame::Fault),
        ("402", false, Blame::Fault),
        ("timeout", false, Blame::Fault),
        ("timeout", true, Blame::None),
        ("congestion", false, Blame::None),
        ("429", false, Blame::Throttling),
        ("429+", false, Blame::None),
        ("429+!", false, Blame::None),
        ("401", false, Blame::IfAnsweredElsewhere),
        ("400", false, Blame::None),
    ] {
        let now = Instant::now();
        let verdict =
            Plan::new(1, 0, now + DEADLINE).failed(&last_chance, now, 0, &Fault { is_excused, ..fault(text) });
        assert_eq!(verdict.blame, expected, "{text}");
    }
}

#[test]
fn given_max_retries_no_run_of_faults_draws_more_requests() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let faults = ["503", "503@2", "429", "429+", "429+!", "timeout", "congestion", "401", "402", "404"];
    for _ in 0..2000 {
        let strategy = [Strategy::OnError, Strategy::AfterRetry, Strategy::CircuitBreaker][rng.random_range(0..3)];
        let rules = Rules { max_retries: rng.random_range(0..5), is_capped: true, strategy, ..rules() };
        let providers: String =
            (0..rng.random_range(1..5)).map(|_| ['.', '.', 'x', 'n'][rng.random_range(0..4)]).collect();
        let met: Vec<_> = (0..20).map(|_| faults[rng.random_range(0..faults.len())]).collect();
        let story = run(&rules, DEADLINE, &providers, &met.join(" "));
        let sent = story.split(' ').filter(|word| ("a"..="d").contains(word) && word.len() == 1).count();
        assert!(story.ends_with("fails"), "{story}");
        assert!(sent <= providers.matches('.').count() + rules.max_retries as usize, "{rules:?} {providers}: {story}");
    }
}
