//! Which provider holds a stored response or item. A conversation that began on a backup can only go on there.

use std::hash::BuildHasher;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

/// About 5 MB.
const MOST_IDS: usize = 100_000;

pub struct StoredIds(LruCache<u64, usize>);

impl Default for StoredIds {
    fn default() -> Self {
        Self(LruCache::unbounded())
    }
}

impl StoredIds {
    pub fn find(&mut self, id: &str) -> Option<usize> {
        self.0.get(&FxBuildHasher.hash_one(id)).copied()
    }

    /// `None` is the provider that a request goes to anyway. It takes no room, so a healthy day evicts nothing.
    pub fn note(&mut self, id: &str, provider: Option<usize>) {
        let key = FxBuildHasher.hash_one(id);
        match provider {
            Some(provider) => _ = self.0.put(key, provider),
            None => _ = self.0.pop(&key),
        }
        if self.0.len() > MOST_IDS {
            self.0.pop_lru();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_in_use_outlasts_the_bound_and_the_latest_holder_stands() {
        let mut ids = StoredIds::default();
        for number in 0..MOST_IDS + 10 {
            ids.note(&format!("resp_{number}"), Some(1));
            assert_eq!(ids.find("resp_0"), Some(1));
        }
        assert_eq!((ids.0.len(), ids.find("resp_1")), (MOST_IDS, None));
        ids.note("resp_0", None);
        assert_eq!(ids.find("resp_0"), None);
    }
}
