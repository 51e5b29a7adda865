use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::policy::limiter::Backlog;

fn calls(calls: usize, tokens_each: u64) -> Backlog {
    Backlog { calls, tokens: calls as u64 * tokens_each }
}

/// Sends so many calls, and gives their tenants. Each tenant's calls have the size at its index.
fn send(turns: &mut Turns, unit: Unit, sizes: &[u64], count: usize) -> Vec<TenantKey> {
    let next = |_| {
        let tenant = turns.first()?;
        let call = calls(1, sizes[tenant as usize % sizes.len()]);
        turns.serve(unit, tenant, unit.of(call));
        turns.leave(unit, tenant, call);
        Some(tenant)
    };
    (0..count).map_while(next).collect()
}

fn count(sent: &[TenantKey], tenant: TenantKey) -> usize {
    sent.iter().filter(|&&other| other == tenant).count()
}

#[test]
fn a_late_tenant_goes_within_a_round_and_has_saved_up_nothing() {
    let mut turns = Turns::default();
    turns.join(Unit::Calls, 1, 1.0, calls(1000, 10));
    assert_eq!(send(&mut turns, Unit::Calls, &[10], 500), [1; 500]);
    turns.join(Unit::Calls, 2, 1.0, calls(1000, 10));
    assert_eq!(send(&mut turns, Unit::Calls, &[10], 6), [2, 1, 2, 1, 2, 1]);
}

#[test]
fn a_tenant_that_waits_with_one_call_at_a_time_gains_nothing_by_it() {
    let mut turns = Turns::default();
    turns.join(Unit::Calls, 1, 1.0, calls(1000, 10));
    let mut sent = vec![2];
    for _ in 0..100 {
        if sent.last() == Some(&2) {
            turns.join(Unit::Calls, 2, 1.0, calls(1, 10));
        }
        sent.extend(send(&mut turns, Unit::Calls, &[10], 1));
    }
    assert_eq!(count(&sent, 1), 50);
}

#[test]
fn an_endless_run_of_new_tenants_starves_nobody() {
    let mut turns = Turns::default();
    turns.join(Unit::UsedTokens, 0, 1.0, calls(10, 10_000));
    let mut sent = Vec::new();
    for tenant in (1..100).step_by(2) {
        turns.join(Unit::UsedTokens, tenant, 1.0, calls(1, 1000));
        sent.extend(send(&mut turns, Unit::UsedTokens, &[10_000, 1000], 1));
    }
    assert!(matches!(sent.iter().position(|&tenant| tenant == 0), Some(9 | 10)), "{sent:?}");
}

#[test]
fn any_tenants_are_served_by_weight_to_within_a_call_and_as_foreseen() {
    for seed in 0..50 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let unit = [Unit::Calls, Unit::UsedTokens][seed as usize % 2];
        let sizes: Vec<u64> = (0..6).map(|_| rng.random_range(100..5000)).collect();
        let weights: Vec<f64> = (0..6).map(|_| rng.random_range(0.5..4.0)).collect();
        let mut turns = Turns::default();
        for tenant in 0..6 {
            turns.join(unit, tenant as TenantKey, weights[tenant], calls(300, sizes[tenant]));
        }
        let foreseen: Vec<_> = turns.iter(unit).collect();
        let sent = send(&mut turns, unit, &sizes, 300);
        assert_eq!((foreseen.len(), &foreseen[..300]), (1800, &sent[..]), "seed {seed}");

        let step = |tenant: usize| unit.of(calls(1, sizes[tenant])) / weights[tenant];
        let served = |tenant: usize| count(&sent, tenant as TenantKey) as f64 * step(tenant);
        for tenant in 1..6 {
            assert!((served(tenant) - served(0)).abs() <= step(tenant).max(step(0)) * (1.0 + 0.001), "seed {seed}");
        }
    }
}

#[test]
fn a_forecast_counts_only_the_rounds_before_the_call() {
    let mut turns = Turns::default();
    turns.join(Unit::Calls, 1, 1.0, calls(1000, 10));
    turns.join(Unit::Calls, 2, 1.0, calls(4, 10));
    for tenant in 3..13 {
        turns.join(Unit::Calls, tenant, 1.0, calls(1, 10));
    }
    let ahead = |tenant, is_first| turns.ahead_of(Unit::Calls, tenant, 1.0, calls(1, 10), is_first).calls;
    assert_eq!([ahead(99, false), ahead(2, false), ahead(1, false), ahead(1, true)], [12, 19, 1014, 11]);
}

#[test]
fn a_hundred_thousand_tenants_go_in_order_of_arrival_and_leave_nothing() {
    let mut turns = Turns::default();
    for tenant in (0..100_000).rev() {
        turns.join(Unit::Calls, tenant, 1.0, calls(1, 10));
    }
    assert_eq!(turns.ahead_of(Unit::Calls, 100_000, 1.0, calls(1, 10), false), calls(100_000, 10));
    assert!(send(&mut turns, Unit::Calls, &[10], 100_001).into_iter().eq((0..100_000).rev()));
    assert_eq!(turns.ahead_of(Unit::Calls, 1, 1.0, calls(1, 10), false), Backlog::default());
}

#[test]
fn room_is_taken_from_the_least_urgent_and_then_from_whoever_holds_most_of_what_is_short() {
    let mut holdings = Holdings::default();
    (0..5).for_each(|_| holdings.add(5, 1, 1.0, 10));
    (0..8).for_each(|_| holdings.add(5, 2, 2.0, 1000));
    assert_eq!(holdings.yields_to(Scarce::Calls, (5, 3), 1.0, 10), Some((5, 1)));
    assert_eq!(holdings.yields_to(Scarce::Bytes, (5, 3), 1.0, 10), Some((5, 2)));
    assert_eq!(holdings.yields_to(Scarce::Bytes, (5, 3), 1.0, 4000), None);
    assert_eq!(holdings.yields_to(Scarce::Calls, (5, 1), 1.0, 10), None);
    assert_eq!(holdings.yields_to(Scarce::Calls, (6, 3), 1.0, 10), None);
    holdings.add(9, 3, 1.0, 10);
    assert_eq!(holdings.yields_to(Scarce::Calls, (5, 1), 1.0, 10), Some((9, 3)));
    holdings.remove(9, 3, 10);
    assert_eq!(holdings.yields_to(Scarce::Calls, (1, 1), 1.0, 10), Some((5, 1)));
}
