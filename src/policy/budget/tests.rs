use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const HOUR: u64 = 3_600_000;
/// 2028-02-29T23:00Z
const LEAP_NIGHT: u64 = 1_835_478_000_000;

fn hourly(limit: f64) -> Budget {
    Budget([Some(limit), None, None])
}

#[test]
fn periods_are_the_calendars_in_utc() {
    assert_eq!(Period::ALL.map(|period| period.label(LEAP_NIGHT + 5)), ["2028-02-29T23", "2028-02-29", "2028-02"]);
    let spans = Period::ALL.map(|period| period.around(LEAP_NIGHT + 5));
    assert_eq!(
        spans.map(|span| ((span.end - span.start) / HOUR, span.end)),
        [1, 24, 29 * 24].map(|hours| (hours, LEAP_NIGHT + HOUR))
    );
    // 2099-12-31T23:59:59.999Z, and the February after it, which has no leap day.
    let new_year = 4_102_444_800_000;
    assert_eq!([new_year - 1, new_year].map(|at| Period::Hour.label(at)), ["2099-12-31T23", "2100-01-01T00"]);
    assert_eq!(Period::Day.label(new_year + (31 + 28) * 24 * HOUR), "2100-03-01");
}

#[test]
fn a_call_is_held_by_reservations_and_refused_by_spend_until_the_longest_spent_period_ends() {
    let (now, budget, mut balance) = (LEAP_NIGHT - 3 * HOUR, Budget([Some(1.0), Some(1.5), None]), Balance::default());
    for _ in 0..10 {
        assert_eq!(balance.check(now, &budget, 0.1), Ok(()));
        balance.reserve(0.1);
    }
    assert_eq!(balance.check(now, &budget, 0.1), Err(Denial::Reserved));
    for _ in 0..10 {
        balance.release(0.1);
        balance.spend(now, 0.1);
    }
    assert_eq!(balance.check(now + 1, &budget, 0.1), Err(Denial::Spent { period: Period::Hour, lasts: HOUR - 1 }));
    assert_eq!(balance.check(now, &budget, 0.6), Err(Denial::Spent { period: Period::Day, lasts: 4 * HOUR }));
    assert_eq!(balance.check(now + HOUR, &budget, 0.5), Ok(()));
    assert_eq!(balance.check(now + 4 * HOUR, &budget, 1.1), Err(Denial::NeverFits { period: Period::Hour }));
    assert_eq!(balance.spent(now + 4 * HOUR), [0.0; 3]);
}

#[test]
fn calls_that_cost_at_most_their_reservation_never_overshoot() {
    for seed in 0..20 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (mut balance, mut in_flight) = (Balance::default(), Vec::new());
        for step in 0..2000 {
            let (now, amount) = (LEAP_NIGHT + step * 10_000, rng.random_range(0.1..3.0));
            if rng.random_bool(0.6) && balance.check(now, &hourly(50.0), amount).is_ok() {
                balance.reserve(amount);
                in_flight.push(amount);
            } else if !in_flight.is_empty() {
                let amount = in_flight.swap_remove(rng.random_range(0..in_flight.len()));
                balance.release(amount);
                balance.spend(now, amount * rng.random_range(0.0..=1.0));
            }
            assert!(balance.spent(now)[0] <= 50.0, "seed {seed}");
        }
    }
}

#[test]
fn an_unanswered_report_is_repeated_as_it_was_and_later_spend_is_kept_from_the_others() {
    let mut balance = Balance::default();
    balance.spend(LEAP_NIGHT, 2.0);
    let lost = balance.report(LEAP_NIGHT, 7);
    balance.hear(&lost, None);
    balance.spend(LEAP_NIGHT, 3.0);
    let again = balance.report(LEAP_NIGHT, 8);
    assert_eq!(again, Report { number: 7, at: LEAP_NIGHT, spent: [2.0; 3], reserved: 3.0 });
    balance.hear(&again, Some(&Statement { spent: [12.0; 3], reserved_elsewhere: 4.0 }));
    assert_eq!(balance.spent(LEAP_NIGHT), [15.0; 3]);
    assert_eq!(balance.check(LEAP_NIGHT, &hourly(20.0), 2.0), Err(Denial::Reserved));

    let late = balance.report(LEAP_NIGHT, 9);
    assert_eq!((late.number, late.spent), (9, [3.0; 3]));
    balance.spend(LEAP_NIGHT + HOUR, 1.0);
    balance.hear(&late, Some(&Statement { spent: [15.0; 3], reserved_elsewhere: 0.0 }));
    assert_eq!(balance.spent(LEAP_NIGHT + HOUR), [1.0; 3]);
}

#[test]
fn claims_go_by_priority_and_then_tenants_in_turns() {
    let mut claims = Claims::default();
    for (name, priority, tenant) in [('a', 5, 1), ('b', 5, 1), ('c', 5, 1), ('d', 5, 1), ('e', 5, 2), ('f', 1, 1)] {
        claims.add(Claim { amount: 1.0, budget: hourly(1.0), priority, tenant }, name);
    }
    assert_eq!(claims.total(), 6.0);
    let order: String = std::iter::from_fn(|| Some(claims.remove(claims.first()?.0)?.1)).collect();
    assert_eq!(order, "fabecd");
}
