//! The tenants that have lately used the most tokens, in bounded memory however many there are.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::policy::budget::Budget;

/// This window and the one before it count.
const WINDOW: Duration = Duration::from_secs(300);
/// When a window has so many tenants, the lighter half is forgotten.
const MOST_TENANTS: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TenantUse {
    pub attempts: u64,
    pub tokens: u64,
    pub cost: Option<f64>,
    /// The latest that it gave.
    pub budget: Option<Budget>,
}

impl TenantUse {
    fn add(&mut self, later: Self) {
        self.attempts += later.attempts;
        self.tokens = self.tokens.saturating_add(later.tokens);
        self.cost = self.cost.into_iter().chain(later.cost).reduce(|one, other| one + other);
        self.budget = later.budget;
    }
}

#[derive(Default)]
pub struct HeavyTenants {
    /// The earlier first.
    windows: [HashMap<Arc<str>, TenantUse>; 2],
    turns_at: Option<Instant>,
}

impl HeavyTenants {
    pub fn record(&mut self, now: Instant, id: &Arc<str>, used: TenantUse) {
        self.turn(now);
        let window = &mut self.windows[1];
        if window.len() >= MOST_TENANTS {
            *window = heaviest(std::mem::take(window), MOST_TENANTS / 2).into_iter().collect();
        }
        window.entry(id.clone()).or_default().add(used);
    }

    /// The heaviest first.
    pub fn top(&mut self, now: Instant, count: usize) -> Vec<(Arc<str>, TenantUse)> {
        self.turn(now);
        let mut both = self.windows[0].clone();
        for (id, &used) in &self.windows[1] {
            both.entry(id.clone()).or_default().add(used);
        }
        heaviest(both, count)
    }

    fn turn(&mut self, now: Instant) {
        let due = *self.turns_at.get_or_insert(now + WINDOW);
        if now >= due {
            let ended = std::mem::take(&mut self.windows[1]);
            self.windows[0] = if now < due + WINDOW { ended } else { HashMap::new() };
            self.turns_at = Some(now + WINDOW);
        }
    }
}

fn heaviest(tenants: HashMap<Arc<str>, TenantUse>, count: usize) -> Vec<(Arc<str>, TenantUse)> {
    let mut tenants: Vec<_> = tenants.into_iter().collect();
    tenants.sort_unstable_by(|(id, used), (other_id, other)| (other.tokens, id).cmp(&(used.tokens, other_id)));
    tenants.truncate(count);
    tenants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_tenant_outlasts_a_crowd_of_light_ones_and_is_forgotten_after_two_windows() {
        let (start, mut tenants) = (Instant::now(), HeavyTenants::default());
        let used = |tokens| TenantUse { attempts: 1, tokens, ..TenantUse::default() };
        for number in 0..10_000 {
            let now = start + Duration::from_millis(40) * number;
            tenants.record(now, &number.to_string().into(), used(10));
            tenants.record(now, &"heavy".into(), used(1));
        }
        assert!(tenants.windows.iter().all(|window| window.len() <= MOST_TENANTS));
        let heavy = TenantUse { attempts: 10_000, ..used(10_000) };
        assert_eq!(tenants.top(start + Duration::from_secs(400), 1), [("heavy".into(), heavy)]);
        assert_eq!(tenants.top(start + WINDOW * 4, 1), []);
    }
}
