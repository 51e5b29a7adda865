use std::time::Instant;

use lru::LruCache;

/// About 7 MB.
const MOST_ENTRIES: usize = 100_000;

/// A map by hash whose entries expire. When it is full, the one that was written longest ago goes.
pub struct Recent<T>(LruCache<u64, (T, Instant)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(LruCache::unbounded())
    }
}

impl<T: Copy> Recent<T> {
    pub fn get(&self, now: Instant, key: u64) -> Option<T> {
        self.0.peek(&key).filter(|(_, expires)| now < *expires).map(|(value, _)| *value)
    }

    pub fn put(&mut self, now: Instant, key: u64, value: T, expires: Instant) {
        self.0.put(key, (value, expires));
        if self.0.len() > MOST_ENTRIES || self.0.peek_lru().is_some_and(|(_, (_, expires))| *expires <= now) {
            self.0.pop_lru();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_never_outgrows_its_bound_and_reuses_the_room_of_what_has_expired() {
        let (start, minute) = (Instant::now(), Duration::from_secs(60));
        let mut recent = Recent::default();
        (0..MOST_ENTRIES as u64 + 5).for_each(|key| recent.put(start, key, key, start + minute));
        assert_eq!((recent.0.len(), recent.get(start, 4), recent.get(start, 5)), (MOST_ENTRIES, None, Some(5)));
        assert_eq!(recent.get(start + minute, 5), None);

        let mut recent = Recent::default();
        (0..100).for_each(|key| recent.put(start + minute * key, key.into(), (), start + minute * (key + 3)));
        assert_eq!(recent.0.len(), 3);
    }
}
