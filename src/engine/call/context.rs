//! What is fixed for the whole of a call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use crate::engine::batch::Batch;
use crate::engine::client_state::ClientState;
use crate::engine::config::{CallOptions, ClientConfig, FOREVER};
use crate::engine::event::{Event, Observer};
use crate::engine::report::Reporter;
use crate::engine::waiter::Position;
use crate::policy::failover::Rules;
use crate::wire::Request;
use crate::wire::headers::is_credential;
use crate::wire::stored::Recall;

/// The user's judge of answers.
pub trait Scorer: Send + Sync {
    fn score<'a>(&'a self, answer: &'a str) -> BoxFuture<'a, Option<f64>>;
}

pub struct CallRequest {
    pub request: Request,
    pub options: Arc<CallOptions>,
    /// The short form: only an answer with text will do, and the reply is that text as a JSON string.
    pub wants_text: bool,
    pub batch: Option<Arc<Batch>>,
    pub observer: Arc<dyn Observer>,
    pub scorer: Option<Arc<dyn Scorer>>,
    pub started: Instant,
}

pub struct Context {
    pub client: Arc<ClientState>,
    pub given: CallRequest,
    pub deadline: Instant,
    pub position: Position,
    /// What the client knows of the stored ids that the request names.
    pub recall: Option<Arc<Recall>>,
}

impl Context {
    /// A batch takes no limit on its time from its client.
    pub fn new(client: Arc<ClientState>, given: CallRequest) -> Self {
        let usual = if given.batch.is_some() { FOREVER } else { client.services.config.deadline };
        let deadline = given.started + given.options.deadline.unwrap_or(usual);
        let position = Position::last(given.options.priority).of_tenant(given.options.tenant_id());
        Self { position, deadline, client, given, recall: None }
    }

    pub fn config(&self) -> &ClientConfig {
        &self.client.services.config
    }

    pub fn reporter(&self) -> &Arc<Reporter> {
        &self.client.services.reporter
    }

    pub fn rules(&self) -> &Rules {
        self.given.batch.as_ref().map_or(&self.config().rules, |batch| &batch.rules)
    }

    pub fn emit(&self, event: Event) {
        self.reporter().emit(&*self.given.observer, event);
    }

    pub fn max_wait(&self) -> Duration {
        self.given.options.max_wait.unwrap_or(if self.given.batch.is_some() { FOREVER } else { self.config().max_wait })
    }

    pub fn weight(&self) -> f32 {
        self.given.options.tenant.as_ref().map_or(1.0, |tenant| tenant.weight as f32)
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.given.options.timeout.or(self.config().timeout)
    }

    pub fn has_own_credential(&self) -> bool {
        self.given.options.headers.keys().any(is_credential)
    }

    /// Sending it twice at once could pay for a whole batch twice, or do a thing twice.
    pub fn is_single_file(&self) -> bool {
        self.given.batch.is_some() || self.given.request.is_pinned()
    }

    pub fn has_fallback(&self) -> bool {
        self.config().has_fallback && self.given.options.fallback && self.given.request.takes_prose()
    }
}
