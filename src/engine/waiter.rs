//! A call that waits, and the ways in which it is woken.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use super::runtime;
use crate::policy::congestion::Departure;
use crate::policy::fairness::{NO_TENANT, TenantKey};
use crate::policy::limiter::Ticket;
use crate::policy::shedding::WaitReason;

/// So many calls are woken before the sockets get a turn. Few, as each may open a connection, and a stream's chunk
/// needs several turns to reach its reader.
pub const WAKES_PER_TURN: usize = 8;

/// Waiting calls go by priority, tenants in turns, and a tenant's own calls by arrival. A call keeps its position
/// through refusals and retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub priority: u32,
    pub tenant: TenantKey,
    pub arrival: u64,
}

impl Position {
    pub fn last(priority: u32) -> Self {
        static ARRIVALS: AtomicU64 = AtomicU64::new(1);
        Self { priority, tenant: NO_TENANT, arrival: ARRIVALS.fetch_add(1, Ordering::Relaxed) }
    }

    /// Two of four billion tenants would share their turns. Nobody can choose an id to that end.
    pub fn of_tenant(self, id: Option<&str>) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self { tenant: id.map_or(NO_TENANT, |id| (HASHER.hash_one(id) as TenantKey).max(NO_TENANT + 1)), ..self }
    }

    /// Those of one tenant at one priority.
    pub fn all_of(priority: u32, tenant: TenantKey) -> RangeInclusive<Self> {
        Self { priority, tenant, arrival: 0 }..=Self { priority, tenant, arrival: u64::MAX }
    }
}

/// A lane's record of one admitted attempt.
#[derive(Clone, Copy)]
pub struct Grant {
    pub position: Position,
    pub ticket: Ticket,
    pub departure: Departure,
    pub prompt_tokens: u32,
    pub is_stream: bool,
}

/// A lane cannot send the call in its time.
#[derive(Clone, Copy, Debug)]
pub struct Shed {
    pub reason: WaitReason,
    /// Until those ahead of it would have left.
    pub wait: Duration,
}

/// `candidate` tells which of the call's lanes woke it.
pub enum Wake {
    Granted {
        candidate: usize,
        grant: Box<Grant>,
    },
    Shed {
        candidate: usize,
        shed: Shed,
    },
    /// A more urgent call, or a lighter tenant's, has taken its room in the queue.
    Evicted,
    LookAgain,
}

/// One wait of one call. It may stand in several lines, and the first to wake it wins.
#[derive(Default)]
pub struct Waiter(Mutex<State>);

#[derive(Default)]
struct State {
    wake: Option<Wake>,
    waker: Option<Waker>,
    is_over: bool,
    was_granted: bool,
}

impl Waiter {
    pub fn is_waiting(&self) -> bool {
        !self.0.lock().is_over
    }

    pub fn was_granted(&self) -> bool {
        self.0.lock().was_granted
    }

    /// Gives `wake` back if the wait was over already.
    pub fn wake(&self, wake: Wake) -> Option<Wake> {
        let mut state = self.0.lock();
        let overrules = matches!((&wake, &state.wake), (Wake::Evicted, Some(Wake::LookAgain)));
        if state.is_over && !overrules {
            return Some(wake);
        }
        state.is_over = true;
        state.was_granted = matches!(wake, Wake::Granted { .. });
        state.wake = Some(wake);
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
        None
    }

    pub fn woken(&self) -> impl Future<Output = ()> {
        poll_fn(|context| {
            let mut state = self.0.lock();
            if state.is_over {
                return Poll::Ready(());
            }
            state.waker = Some(context.waker().clone());
            Poll::Pending
        })
    }

    /// Ends the wait, and gives what woke it.
    pub fn end(&self) -> Option<Wake> {
        let mut state = self.0.lock();
        state.is_over = true;
        state.wake.take()
    }
}

/// A hundred thousand calls that all woke at once would keep every stream waiting for a second.
pub fn wake_in_turns(wakes: impl Iterator<Item = (Arc<Waiter>, Wake)> + Send + 'static) {
    runtime::spawn(async move {
        for (count, (waiter, wake)) in (1..).zip(wakes) {
            waiter.wake(wake);
            if count % WAKES_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
    });
}

/// A client's waiting calls, which look again when one of its circuits changes or a batch stops.
#[derive(Default)]
pub struct WaitList(Mutex<BTreeMap<Position, Arc<Waiter>>>);

impl WaitList {
    pub fn add(&self, position: Position, waiter: Arc<Waiter>) {
        self.0.lock().insert(position, waiter);
    }

    pub fn remove(&self, position: Position) {
        self.0.lock().remove(&position);
    }

    /// Those of one tenant at one priority.
    pub fn wake_tenant_of(&self, Position { priority, tenant, .. }: Position) {
        let list = &mut *self.0.lock();
        let own: Vec<_> = list.range(Position::all_of(priority, tenant)).map(|(&position, _)| position).collect();
        let waiters: Vec<_> = own.iter().filter_map(|position| list.remove(position)).collect();
        wake_in_turns(waiters.into_iter().map(|waiter| (waiter, Wake::LookAgain)));
    }

    /// The most urgent first, so that it gets a half-open circuit's trial.
    pub fn wake_all(&self) {
        let waiters = std::mem::take(&mut *self.0.lock());
        if !waiters.is_empty() {
            wake_in_turns(waiters.into_values().map(|waiter| (waiter, Wake::LookAgain)));
        }
    }
}
