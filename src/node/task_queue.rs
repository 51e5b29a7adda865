//! A line for functions that JavaScript runs itself, shared by name across the threads of the process.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;

use super::bridge::Bridge;
use super::message::Message;
use super::options::{Checked, Fields, read_rng, read_spacing};
use crate::engine::config::QueueBounds;
use crate::engine::runtime;
use crate::policy::backoff::Spacing;

const DEFAULT_SPACING: Spacing =
    Spacing { interval: Duration::from_millis(100), jitter: (Duration::from_millis(50), Duration::from_millis(150)) };

static LINES: LazyLock<Mutex<HashMap<String, Weak<Mutex<Line>>>>> = LazyLock::new(Mutex::default);

/// For queues and arrivals alike.
fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    priority: u32,
    arrival: u64,
}

/// What a queue holds of its line, to be given back if its thread ends.
#[derive(Clone, Copy, Default)]
struct Holding {
    running: u32,
    /// Told to start, but not yet started: the next gap counts from the real start.
    starting: u32,
}

struct Task {
    bridge: Arc<Bridge>,
    queue: u64,
    id: u32,
    gap: Duration,
    max_concurrent: u32,
}

#[derive(Default)]
struct Line {
    waiting: BTreeMap<Position, Task>,
    by_queue: BTreeMap<u64, Holding>,
    total: Holding,
    last_start: Option<Instant>,
    timer: Option<Instant>,
}

pub enum Entry {
    StartNow,
    /// Its arrival number, for `cancel`.
    Waiting(u64),
    Full,
}

pub struct TaskQueue {
    name: String,
    line: Arc<Mutex<Line>>,
    bridge: Arc<Bridge>,
    number: u64,
    spacing: Spacing,
    max_concurrent: u32,
    max_size: u32,
    rng: ChaCha8Rng,
}

impl TaskQueue {
    pub fn new(bridge: Arc<Bridge>, options: &str) -> Checked<Self> {
        let (name, spacing, max_concurrent, max_size, rng) = Fields::parse(options)?.read_all(|fields| {
            Ok((
                fields.text("name")?.unwrap_or_default(),
                read_spacing(fields, DEFAULT_SPACING)?,
                fields.count("maxConcurrent", 1)?.unwrap_or(1),
                fields.count("maxSize", 0)?.unwrap_or(QueueBounds::default().calls),
                read_rng(fields)?,
            ))
        })?;
        let mut lines = LINES.lock();
        let line = lines.get(&name).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(name.clone(), Arc::downgrade(&line));
        Ok(Self { name, line, bridge, number: next_number(), spacing, max_concurrent, max_size, rng })
    }

    pub fn size(&self) -> usize {
        self.line.lock().waiting.len()
    }

    pub fn enqueue(&mut self, id: u32, priority: u32) -> Entry {
        let gap = self.spacing.gap(&mut self.rng);
        let task =
            Task { bridge: self.bridge.clone(), queue: self.number, id, gap, max_concurrent: self.max_concurrent };
        let mut line = self.line.lock();
        let position = Position { priority, arrival: next_number() };
        let is_head = line.waiting.first_key_value().is_none_or(|(head, _)| position < *head);
        if is_head && line.may_start(&task).is_ok() {
            line.start(self.number, 0);
            return Entry::StartNow;
        }
        if line.waiting.len() >= self.max_size as usize {
            return Entry::Full;
        }
        line.waiting.insert(position, task);
        if is_head {
            line.advance(&self.line, None);
        }
        Entry::Waiting(position.arrival)
    }

    /// False if it was told to start already: then it must still be `started` and `finished`.
    pub fn cancel(&self, priority: u32, arrival: u64) -> bool {
        let mut line = self.line.lock();
        let was_waiting = line.waiting.remove(&Position { priority, arrival }).is_some();
        line.advance(&self.line, None);
        was_waiting
    }

    /// A function that a message told to start has started.
    pub fn started(&self) {
        let mut line = self.line.lock();
        line.release(self.number, Holding { running: 0, starting: 1 });
        line.last_start = Some(Instant::now());
        line.advance(&self.line, None);
    }

    /// Returns this queue's next function, if it may start at once.
    pub fn finished(&self) -> Option<u32> {
        let mut line = self.line.lock();
        line.release(self.number, Holding { running: 1, starting: 0 });
        line.advance(&self.line, Some(self.number))
    }
}

impl Drop for TaskQueue {
    fn drop(&mut self) {
        let mut lines = LINES.lock();
        let mut line = self.line.lock();
        line.waiting.retain(|_, task| task.queue != self.number);
        let held = line.by_queue.get(&self.number).copied().unwrap_or_default();
        line.release(self.number, held);
        line.by_queue.remove(&self.number);
        line.advance(&self.line, None);
        if Arc::strong_count(&self.line) == 1 {
            lines.remove(&self.name);
        }
    }
}

impl Line {
    /// If not: when it may, where only time stands in the way.
    fn may_start(&self, task: &Task) -> Result<(), Option<Instant>> {
        if self.total.running >= task.max_concurrent || (self.total.starting > 0 && !task.gap.is_zero()) {
            return Err(None);
        }
        let at = self.last_start.filter(|_| !task.gap.is_zero()).map(|last| last + task.gap);
        at.filter(|&at| at > Instant::now()).map_or(Ok(()), |at| Err(Some(at)))
    }

    fn start(&mut self, queue: u64, starting: u32) {
        self.last_start = Some(Instant::now());
        for holding in [&mut self.total, self.by_queue.entry(queue).or_default()] {
            holding.running += 1;
            holding.starting += starting;
        }
    }

    fn release(&mut self, queue: u64, released: Holding) {
        for holding in [&mut self.total, self.by_queue.entry(queue).or_default()] {
            holding.running = holding.running.saturating_sub(released.running);
            holding.starting = holding.starting.saturating_sub(released.starting);
        }
    }

    /// Starts all that may start. The first task of the `calling` queue is returned, which saves it a message.
    fn advance(&mut self, shared: &Arc<Mutex<Self>>, calling: Option<u64>) -> Option<u32> {
        let mut returned = None;
        while let Some((_, head)) = self.waiting.first_key_value() {
            if let Err(at) = self.may_start(head) {
                if let Some(at) = at {
                    self.advance_at(shared, at);
                }
                break;
            }
            let (_, task) = self.waiting.pop_first()?;
            let is_returned = returned.is_none() && calling == Some(task.queue);
            self.start(task.queue, u32::from(!is_returned));
            if is_returned { returned = Some(task.id) } else { task.bridge.post(task.id, Message::Go) }
        }
        returned
    }

    fn advance_at(&mut self, shared: &Arc<Mutex<Self>>, at: Instant) {
        if self.timer.is_some_and(|set| set <= at) {
            return;
        }
        self.timer = Some(at);
        let shared = Arc::downgrade(shared);
        runtime::spawn(async move {
            runtime::sleep_until(Some(at)).await;
            if let Some(shared) = shared.upgrade() {
                let mut line = shared.lock();
                line.timer.take_if(|set| *set == at);
                line.advance(&shared, None);
            }
        });
    }
}
