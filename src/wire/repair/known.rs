//! The repairs that have worked for one model, so that the next request is not refused first.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::change::Repair;

const CAPACITY: usize = 32;
/// Providers learn to take more, and one refusal an hour is cheap.
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct KnownRepairs {
    /// Oldest first.
    entries: VecDeque<Entry>,
}

struct Entry {
    /// One model may take a field in one of its APIs, and refuse it in another.
    path: String,
    repair: Repair,
    expires_at: Instant,
}

impl KnownRepairs {
    pub fn learn(&mut self, now: Instant, path: &str, repair: &Repair) {
        if !repair.is_about_the_model() || self.at(now, path).any(|known| known == repair) {
            return;
        }
        if self.entries.len() == CAPACITY {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry { path: path.to_owned(), repair: repair.clone(), expires_at: now + LIFETIME });
    }

    pub fn at(&self, now: Instant, path: &str) -> impl Iterator<Item = &Repair> {
        self.entries.iter().filter(move |entry| entry.path == path && entry.expires_at > now).map(|entry| &entry.repair)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_repairs_are_kept_for_an_hour_and_for_their_own_api() {
        let (now, mut known) = (Instant::now(), KnownRepairs::default());
        let cap = |most| Repair::LowerCap { path: "max_tokens", most };
        for repair in (0..100).map(cap).chain([cap(99), Repair::Reasoning]) {
            known.learn(now, "/messages", &repair);
        }
        assert_eq!(known.at(now, "/messages").cloned().collect::<Vec<_>>(), (68..100).map(cap).collect::<Vec<_>>());
        assert_eq!(known.at(now, "/responses").count(), 0);
        assert_eq!(known.at(now + LIFETIME, "/messages").count(), 0);
    }
}
