//! Calls that are about to put a prefix into a cache. A thousand calls that all went at once would each pay in full for
//! what only one needs to write, so the first claims the prefix and the others may wait for it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use crate::engine::waiter::{Position, WaitList};
use crate::wire::Request;

/// Only live calls are in it.
static LEADERS: LazyLock<Mutex<HashMap<u64, Arc<Leader>>>> = LazyLock::new(Mutex::default);

/// A call with a claim, as the others see it.
pub struct Leader {
    pub position: Position,
    pub sent_at: OnceLock<Instant>,
    /// They look again when the claim ends.
    pub followers: WaitList,
    /// The request of one of them, which shows what they share.
    pub sibling: OnceLock<Request>,
}

impl Leader {
    /// The other call that has claimed `key`, unless a call at this position would be sent before it.
    pub fn of(key: u64, position: Position) -> Option<Arc<Self>> {
        let is_ahead = |leader: &Self| leader.position.tenant == position.tenant && leader.position < position;
        let leader = LEADERS.lock().get(&key)?.clone();
        (leader.position != position && (leader.sent_at.get().is_some() || is_ahead(&leader))).then_some(leader)
    }
}

/// It ends when it is dropped, so an abort or a failure leaves nobody waiting.
pub struct Claim {
    pub leader: Arc<Leader>,
    keys: Vec<u64>,
}

impl Claim {
    pub fn new(position: Position) -> Self {
        let leader =
            Leader { position, sent_at: OnceLock::new(), followers: WaitList::default(), sibling: OnceLock::new() };
        Self { leader: Arc::new(leader), keys: Vec::new() }
    }

    /// Takes it from any call that is behind this one.
    pub fn add(&mut self, key: u64) {
        LEADERS.lock().insert(key, self.leader.clone());
        if !self.keys.contains(&key) {
            self.keys.push(key);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut leaders = LEADERS.lock();
        for key in &self.keys {
            if leaders.get(key).is_some_and(|leader| Arc::ptr_eq(leader, &self.leader)) {
                leaders.remove(key);
            }
        }
        drop(leaders);
        self.leader.followers.wake_all();
    }
}
