//! The rules for a provider's refusal: its advice on retrying, a second opinion, and repair.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::FaultKind::*;
use super::*;

/// Every candidate has room, and all but `shut` have a closed circuit.
struct Circuits {
    shut: &'static [usize],
}

impl Providers for Circuits {
    fn admits(&mut self, candidate: usize) -> bool {
        !self.shut.contains(&candidate)
    }

    fn room(&mut self, _: usize, _: bool) -> Room {
        Room::Now
    }
}

/// Where a call's attempts go when they meet these faults and then an answer. `!` follows one that is blamed, and `.`
/// stands for giving up.
fn attempts(rules: &Rules, candidates: usize, shut: &'static [usize], faults: &[Fault]) -> String {
    let mut now = Instant::now();
    let deadline = now + Duration::from_secs(600);
    let (mut plan, mut rng) = (Plan::new(candidates, 0, deadline), ChaCha8Rng::seed_from_u64(1));
    let (mut faults, mut story) = (faults.iter(), String::new());
    loop {
        let index = match plan.next(rules, now, deadline, &mut Circuits { shut }, &mut rng) {
            Action::Send(index) => index,
            Action::Retry { delay, .. } => {
                now += delay;
                continue;
            }
            Action::Wait { .. } => return story + " waits",
            Action::GiveUp => return story + ".",
        };
        plan.sent(index);
        story.push(['a', 'b', 'c'][index]);
        let Some(fault) = faults.next() else { return story };
        let verdict = plan.failed(rules, now, index, fault);
        if verdict.blame != Blame::None {
            story.push('!');
        }
        if verdict.step == Step::GiveUp {
            return story + ".";
        }
    }
}

#[test]
fn a_refusal_leads_where_the_table_says() {
    let usual = Rules::default();
    let no_retries = Rules { max_retries: 0, is_capped: true, ..Rules::default() };
    let patient = Rules { waits_when_open: true, ..Rules::default() };
    let by_circuit = Rules { strategy: Strategy::CircuitBreaker, ..Rules::default() };
    let listed = Rules { retry_on: Some(vec![503]), ..Rules::default() };
    let batch = Rules { max_retries: 2, ..usual.for_batch() };

    let [bad, down, forbidden, garbled] = [BadRequest, Server, Forbidden, FailedGeneration].map(Fault::of);
    let limited = Fault { is_taking_calls: true, ..Fault::of(RateLimit) };
    let repairable = Fault { is_repairable: true, ..bad };
    let advised = |kind, status, advice| Fault { status: Some(status), should_retry: Some(advice), ..Fault::of(kind) };

    #[rustfmt::skip]
    let table = [
        ("a second opinion",                   &usual,      3, &[][..], &[bad][..],                        "ab"),
        ("under any strategy",                 &by_circuit, 3, &[],     &[bad],                            "ab"),
        ("at no retry",                        &no_retries, 3, &[],     &[bad],                            "ab"),
        ("but no third",                       &usual,      3, &[],     &[bad, bad],                       "ab."),
        ("nor a retry of it, nor blame",       &usual,      3, &[],     &[bad, down],                      "ab."),
        ("nor a wait for it",                  &usual,      3, &[],     &[bad, limited],                   "ab."),
        ("past an open circuit",               &usual,      3, &[1],    &[bad],                            "ac"),
        ("which is not waited for",            &patient,    2, &[1],    &[bad],                            "a."),
        ("not from one that has failed",       &usual,      2, &[],     &[down, down, bad],                "a!b!a."),
        ("not on a matter of policy",          &usual,      3, &[],     &[forbidden],                      "a."),
        ("not in a batch",                     &batch,      3, &[],     &[bad],                            "a."),
        ("a backup that refuses is skipped",   &usual,      3, &[],     &[down, bad],                      "a!bc"),
        ("a repair uses no retry",             &no_retries, 1, &[],     &[repairable, repairable],         "aaa"),
        ("and comes before a second opinion",  &usual,      2, &[],     &[repairable, bad],                "aab"),
        ("which may be repaired too",          &usual,      3, &[],     &[bad, repairable],                "abb"),
        ("repairs end",                        &usual,      1, &[],     &[repairable; 9],                  "aaaaa."),
        ("a failed generation is not blamed",  &usual,      2, &[],     &[garbled, garbled],               "aba"),
        ("nor waited out by a batch",          &batch,      1, &[],     &[garbled; 9],                     "aaa."),
        ("advice to retry",                    &usual,      1, &[],     &[advised(BadRequest, 400, true)], "aa"),
        ("yields to retryOn",                  &listed,     1, &[],     &[advised(BadRequest, 400, true)], "a."),
        ("and to no credit",                   &usual,      1, &[],     &[advised(Quota, 429, true)],      "a!."),
        ("advice not to retry",                &listed,     1, &[],     &[advised(Server, 503, false)],    "a!."),
        ("still fails over",                   &usual,      2, &[],     &[advised(Server, 503, false)],    "a!b"),
        ("and loses no batch to an outage",    &batch,      1, &[],     &[advised(Server, 503, false)],    "a!a"),
    ];
    for (rule, rules, candidates, shut, faults, expected) in table {
        assert_eq!(attempts(rules, candidates, shut, faults), expected, "{rule}");
    }
}
