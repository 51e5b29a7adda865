//! The accounts of one process, or of one Redis prefix.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::account::{Account, Backing};
use crate::engine::fleet::{Counters, Link};
use crate::engine::runtime::now;
use crate::monitor::epoch_millis;
use crate::wire::digest::Digest;

/// Of the accounts that are not in use and have no budget, the most recently used.
const MOST_IDLE: usize = 10_000;

static BOOKS: LazyLock<Mutex<HashMap<Option<Digest>, Arc<Book>>>> = LazyLock::new(Mutex::default);

/// Whose spend an account counts.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Total,
    Provider(&'a str),
    Tenant(&'a str),
}

pub struct Book {
    backing: Arc<Backing>,
    total: Arc<Account>,
    accounts: Mutex<Accounts>,
}

#[derive(Default)]
struct Accounts {
    by_name: HashMap<String, Arc<Account>>,
    /// A sweep visits every account, so it waits for a share of new ones.
    sweep_at: usize,
}

impl Book {
    /// The process's own, or that of a link and its prefix.
    pub fn shared(redis: Option<(&Arc<Link>, &str)>) -> Arc<Self> {
        let make = || {
            let counters = redis.map(|(link, prefix)| Counters::new(prefix, RandomState::new().hash_one(link.id)));
            Self::new(Backing { clock: Box::new(|| epoch_millis(now())), counters })
        };
        let book = BOOKS.lock().entry(redis.map(|(link, _)| link.id)).or_insert_with(make).clone();
        if let Some((counters, (link, _))) = book.backing.counters.as_ref().zip(redis) {
            counters.connect(link);
        }
        book
    }

    /// One that no other client shares. Its calendar follows the runtime's clock, from the start of a month.
    pub fn apart() -> Arc<Self> {
        let start = now();
        Self::new(Backing { clock: Box::new(move || (now() - start).as_millis() as u64), counters: None })
    }

    fn new(backing: Backing) -> Arc<Self> {
        let backing = Arc::new(backing);
        Arc::new(Self { total: Arc::new(Account::new("total", backing.clone())), backing, accounts: Mutex::default() })
    }

    pub fn account(&self, scope: Scope) -> Arc<Account> {
        let name = match scope {
            Scope::Total => return self.total.clone(),
            Scope::Provider(name) => ["provider:", name].concat(),
            Scope::Tenant(id) => ["tenant:", id].concat(),
        };
        let accounts = &mut *self.accounts.lock();
        if accounts.by_name.len() >= accounts.sweep_at {
            accounts.sweep((self.backing.clock)());
        }
        let make = |name: &String| Arc::new(Account::new(name, self.backing.clone()));
        accounts.by_name.entry(name).or_insert_with_key(make).clone()
    }
}

impl Accounts {
    fn sweep(&mut self, now: u64) {
        let idle_since = |account: &Arc<Account>| {
            let state = account.state.lock();
            (Arc::strong_count(account) == 1 && now >= state.needed_until).then_some(state.used_at)
        };
        let mut idle: Vec<_> = self.by_name.iter().filter_map(|(name, it)| Some((idle_since(it)?, name))).collect();
        idle.sort_unstable_by_key(|&(since, _)| std::cmp::Reverse(since));
        let dropped: Vec<String> = idle.into_iter().skip(MOST_IDLE).map(|(_, name)| name.clone()).collect();
        for name in dropped {
            self.by_name.remove(&name);
        }
        self.sweep_at = self.by_name.len().max(MOST_IDLE) * 9 / 8;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::hold::Hold;
    use super::*;
    use crate::policy::budget::{Budget, Claim};

    #[tokio::test(start_paused = true)]
    async fn a_tenant_with_a_budget_is_kept_until_its_period_ends_and_the_others_are_bounded() {
        let book = Book::apart();
        let claim = Claim { amount: 1.0, budget: Budget([Some(5.0), None, None]), priority: 0, tenant: 0 };
        Hold::reserve(book.account(Scope::Tenant("kept")), claim, false).await.unwrap().settle(1.0);
        for (round, is_kept) in [true, false].into_iter().enumerate() {
            tokio::time::sleep(Duration::from_secs(2000)).await;
            for number in 0..15_000 {
                Hold::unreserved(book.account(Scope::Tenant(&format!("{round}-{number}")))).settle(1.0);
            }
            let accounts = &book.accounts.lock().by_name;
            assert_eq!((accounts.contains_key("tenant:kept"), accounts.len() <= MOST_IDLE * 5 / 4), (is_kept, true));
        }
    }
}
