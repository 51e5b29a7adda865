//! The life of one call: choose a provider and wait for leave (`admission`), send (`flight`), decide what a fault
//! means (`verdict`, `retry`), and tell JavaScript (`settle`, `relay`).

mod admission;
mod context;
mod count;
mod flight;
mod relay;
mod retry;
mod route;
mod settle;
mod verdict;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::client::Client;
use super::failure::{Failure, Outcome};
use super::lane::{Place, Seat};
use super::options::{CallOptions, FOREVER};
use super::upstream::Upstream;
use crate::wire::Operation;
use crate::wire::Request;
use crate::wire::headers::is_credential;
use crate::wire::sdk::SdkRequest;
use flight::Flight;
use route::Stop;
use settle::Answer;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Chat,
    /// The short form: the answer's text alone.
    Text,
    Embeddings,
    /// Chat or embeddings, by what the request holds.
    BatchItem,
    /// From another SDK, which parses the answer itself.
    Sdk,
}

/// A call as it leaves JavaScript. All reading and checking happens on the engine's thread.
pub struct Submission {
    pub client: Arc<Client>,
    pub kind: Kind,
    pub json: Result<String, String>,
    pub options: Option<String>,
    pub batch: Option<Arc<Batch>>,
    /// In place of `json`.
    pub sdk: Option<Box<SdkRequest>>,
    pub started: Instant,
}

impl Submission {
    pub fn of(client: Arc<Client>, kind: Kind, started: Instant) -> Self {
        Self { client, kind, json: Ok(String::new()), options: None, batch: None, sdk: None, started }
    }
}

struct Call {
    id: u32,
    client: Arc<Client>,
    kind: Kind,
    operation: Operation,
    request: Request,
    options: Arc<CallOptions>,
    batch: Option<Arc<Batch>>,
    started: Instant,
    deadline: Instant,
    place: Place,
    /// In the order of trying.
    stops: Box<[Stop]>,
    /// The stop that the call would use if all were well.
    preferred: usize,
    /// The stop of the latest attempt that was no hedge.
    current: usize,
    attempts: u32,
    retries: u32,
    queued: Duration,
    seat: Option<Seat>,
    /// A batch item that has failed while others succeeded.
    is_suspect: bool,
    /// Of every answer that was paid for.
    cost: Option<f64>,
    /// The best of the answers that scored too low.
    best: Option<Box<Answer>>,
    is_running: bool,
}

/// Reads the submission at once, so that only one copy of the request lives while the call waits.
pub fn start(id: u32, submission: Submission) -> impl Future<Output = ()> + Send {
    let (client, started) = (submission.client.clone(), submission.started);
    client.stats.lock().fires += 1;
    let call = Call::new(id, submission).map_err(|failure| settle::refuse(&client, id, started, &failure));
    async move {
        let Ok(mut call) = call else { return };
        while call.is_running {
            let flight = call.next_flight().await;
            // Boxed, so that a call that only waits stays small.
            Box::pin(call.advance(flight)).await;
        }
    }
}

impl Call {
    fn new(id: u32, submission: Submission) -> Outcome<Box<Self>> {
        let Submission { client, kind, json, options, batch, sdk, started } = submission;
        let read = sdk.map_or_else(|| read_own(kind, json?), |sdk| sdk.read());
        let (request, headers) = read.map_err(Failure::invalid)?;
        let options = match (&batch, options) {
            (Some(batch), _) => batch.options.clone(),
            (None, Some(json)) => Arc::new(CallOptions::parse(&json).map_err(Failure::invalid)?),
            (None, None) if headers.is_empty() => CallOptions::standard(),
            (None, None) => Arc::new(CallOptions { headers, ..CallOptions::parse("{}").map_err(Failure::invalid)? }),
        };
        let usual_deadline = if batch.is_some() { FOREVER } else { client.options.deadline };
        let mut call = Box::new(Self {
            id,
            kind,
            operation: request.operation(),
            request,
            started,
            deadline: started + options.deadline.unwrap_or(usual_deadline),
            place: Place::last(options.priority),
            stops: Box::default(),
            preferred: 0,
            current: 0,
            attempts: 0,
            retries: 0,
            queued: Duration::ZERO,
            seat: None,
            is_suspect: false,
            cost: None,
            best: None,
            is_running: false,
            client,
            options,
            batch,
        });
        call.plan_route().map_err(Failure::invalid)?;
        if call.client.options.hedge.is_some() {
            call.client.hedge_budget.lock().deposit();
        }
        call.is_running = true;
        Ok(call)
    }

    /// The call is still running afterwards only if it needs another attempt.
    async fn advance(&mut self, flight: Outcome<Flight>) {
        let flown = match flight {
            Ok(flight) => self.fly(flight).await,
            Err(failure) => Err(failure),
        };
        self.is_running = flown.map_err(|failure| self.fail(failure)).is_ok_and(|flow| flow.is_continue());
    }

    fn upstream(&self, stop: usize) -> &Upstream {
        &self.client.upstreams[self.stops[stop].provider]
    }

    fn model(&self, stop: usize) -> Option<&str> {
        if self.is_verbatim() { self.request.model() } else { self.upstream(stop).model(self.request.model()) }
    }

    fn is_verbatim(&self) -> bool {
        self.operation == Operation::Verbatim
    }

    fn is_pinned(&self) -> bool {
        self.request.is_pinned()
    }

    fn has_own_credential(&self) -> bool {
        self.options.headers.keys().any(is_credential)
    }

    fn deadline_millis(&self) -> u128 {
        (self.deadline - self.started).as_millis()
    }

    /// What it takes of the queue's `maxBytes`.
    fn bytes(&self) -> usize {
        self.request.size()
    }

    fn admits(&self, stop: usize) -> bool {
        self.upstream(stop).state.lock().breaker.would_admit()
    }
}

fn read_own(kind: Kind, json: String) -> Result<(Request, http::HeaderMap), String> {
    let request = match kind {
        Kind::Chat | Kind::Sdk => Request::chat(json)?,
        Kind::Text => Request::chat(json)?.without_stream()?,
        Kind::Embeddings => Request::embeddings(json)?,
        Kind::BatchItem => Request::batch_item(json)?,
    };
    Ok((request, Default::default()))
}
