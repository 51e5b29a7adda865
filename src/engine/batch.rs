//! What the calls of one batch share: whether the provider is down, and whether to give up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::client::Client;
use super::failure::{Code, Failure, Outcome};
use super::options::{CallOptions, Checked, Fields};
use super::runtime;
use crate::policy::outage::OutageWatch;

const DEFAULT_WINDOW: u32 = 5000;
const DEFAULT_MAX_OUTAGE: Duration = Duration::from_secs(3600);

pub struct Batch {
    pub client: Arc<Client>,
    pub options: Arc<CallOptions>,
    pub window: u32,
    max_outage: Duration,
    pub(super) outage: Mutex<OutageWatch>,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    /// The first setback after the last answer, and the code of the latest.
    since: Option<(Instant, Code)>,
    is_watched: bool,
    stopped_by: Option<Box<Failure>>,
}

impl Batch {
    pub fn new(client: Arc<Client>, options: &str) -> Checked<Arc<Self>> {
        Fields::parse(options)?.read_all(|fields| {
            fields.function("request")?;
            fields.function("onProgress")?;
            let options = CallOptions::read_for_batch(fields)?;
            // Left to the items, a misspelt name would use up the whole input.
            options.providers.iter().flatten().try_for_each(|name| client.index_of(name).map(drop))?;
            Ok(Arc::new(Self {
                client,
                window: fields.count("window", 1)?.unwrap_or(DEFAULT_WINDOW),
                max_outage: fields.time_limit("maxOutage")?.unwrap_or(DEFAULT_MAX_OUTAGE),
                options: Arc::new(options),
                outage: Mutex::default(),
                trouble: Mutex::default(),
            }))
        })
    }

    /// Attempts in flight go on; every other item fails.
    pub fn halt(&self) {
        self.stop(&mut Failure::new(Code::Shutdown, "the batch was stopped"));
    }

    pub(super) fn stop(&self, failure: &mut Failure) {
        failure.stops_batch = true;
        self.trouble.lock().stopped_by.get_or_insert_with(|| Box::new(failure.clone()));
        self.client.changed.notify_waiters();
    }

    pub(super) fn check(&self) -> Outcome<()> {
        self.trouble.lock().stopped_by.clone().map_or(Ok(()), Err)
    }

    pub(super) fn answered(&self) {
        self.trouble.lock().since = None;
    }

    pub(super) fn set_back(self: &Arc<Self>, now: Instant, code: Code) {
        let mut trouble = self.trouble.lock();
        trouble.since = Some((trouble.since.map_or(now, |(since, _)| since), code));
        if !std::mem::replace(&mut trouble.is_watched, true) {
            let batch = Arc::downgrade(self);
            runtime::spawn(async move {
                while let Some(wait) = batch.upgrade().and_then(|batch| batch.patience_left()) {
                    tokio::time::sleep(wait.min(Duration::from_secs(60))).await;
                }
            });
        }
    }

    /// None ends the watch: answers are back, or the batch has given up.
    fn patience_left(&self) -> Option<Duration> {
        let mut trouble = self.trouble.lock();
        trouble.is_watched = trouble.since.is_some();
        let (since, code) = trouble.since?;
        drop(trouble);
        let left = self.max_outage.checked_sub(since.elapsed());
        if left.is_none() {
            let message = format!("the batch had no answer for {} ms (maxOutage)", self.max_outage.as_millis());
            self.stop(&mut Failure::new(code, message));
        }
        left
    }
}
