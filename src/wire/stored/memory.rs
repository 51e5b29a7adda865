//! A cache that is bounded in bytes, and forgets what has not been used for a day.

use std::time::{Duration, Instant};

use lru::LruCache;

use crate::wire::digest::Digest;

pub const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
pub const MOST_BYTES: usize = 16 << 20;
/// One large request must not push out everybody else's.
const MOST_BYTES_EACH: usize = MOST_BYTES / 4;
/// About what a key and its links take.
const OVERHEAD: usize = 200;

pub struct Memory<T> {
    entries: LruCache<Digest, Entry<T>>,
    bytes: usize,
}

struct Entry<T> {
    value: T,
    bytes: usize,
    used: Instant,
}

impl<T> Default for Memory<T> {
    fn default() -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0 }
    }
}

impl<T: Clone> Memory<T> {
    pub fn get(&mut self, key: &Digest, now: Instant) -> Option<T> {
        self.trim(now);
        let entry = self.entries.get_mut(key)?;
        entry.used = now;
        Some(entry.value.clone())
    }

    pub fn put(&mut self, key: Digest, value: T, bytes: usize, now: Instant) {
        self.bytes -= self.entries.pop(&key).map_or(0, |old| old.bytes);
        if bytes <= MOST_BYTES_EACH {
            self.bytes += bytes + OVERHEAD;
            self.entries.put(key, Entry { value, bytes: bytes + OVERHEAD, used: now });
        }
        self.trim(now);
    }

    fn trim(&mut self, now: Instant) {
        while self.entries.peek_lru().is_some_and(|(_, oldest)| self.bytes > MOST_BYTES || now > oldest.used + LIFETIME)
        {
            self.bytes -= self.entries.pop_lru().map_or(0, |(_, oldest)| oldest.bytes);
        }
    }
}
