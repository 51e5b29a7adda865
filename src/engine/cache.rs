//! Good answers, kept to stand in when no provider can answer the very same request.

use std::sync::Arc;

use lru::LruCache;

use crate::wire::digest::Digest;

/// A count alone would let a few hundred large answers fill the memory.
const MAX_BYTES: usize = 64 << 20;

pub struct Cache {
    answers: LruCache<Digest, Arc<str>>,
    capacity: usize,
    bytes: usize,
}

impl Cache {
    pub fn new(capacity: u32) -> Self {
        Self { answers: LruCache::unbounded(), capacity: capacity as usize, bytes: 0 }
    }

    pub fn get(&mut self, key: &Digest) -> Option<Arc<str>> {
        self.answers.get(key).cloned()
    }

    pub fn put(&mut self, key: Digest, answer: &str) {
        self.bytes += answer.len();
        self.bytes -= self.answers.put(key, answer.into()).map_or(0, |replaced| replaced.len());
        while self.answers.len() > self.capacity || self.bytes > MAX_BYTES {
            self.bytes -= self.answers.pop_lru().map_or(0, |(_, oldest)| oldest.len());
        }
    }
}
