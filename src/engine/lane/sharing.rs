//! A lane's part in a fleet.

use std::sync::{Arc, Weak};

use tokio::sync::Notify;

use crate::engine::fleet::Link;
use crate::policy::fleet::Lease;

pub struct Sharing {
    pub lease: Lease,
    /// Weak, since an idle lane outlives its clients and must not keep their connection.
    pub link: Weak<Link>,
    /// Wakes the task that talks to Redis.
    pub look_again: Arc<Notify>,
}

impl Sharing {
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Lease) -> T) -> T {
        let due = self.lease.due();
        let result = change(&mut self.lease);
        if self.lease.due() != due {
            self.look_again.notify_one();
        }
        result
    }
}

impl Drop for Sharing {
    fn drop(&mut self) {
        self.look_again.notify_one();
    }
}
