//! A client of scripted providers, and how its calls end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::join_all;
use llm_breakwater::engine::config::{CallOptions, ClientConfig, ProviderConfig};
use llm_breakwater::engine::{
    Batch, CallRequest, Client, Code, Event, Failed, Failure, FixedKey, Meta, Observer, Reply,
};
use llm_breakwater::engine::{parse_base_url, runtime};
use llm_breakwater::net::Transport;
use llm_breakwater::policy::limiter::Limits;
use llm_breakwater::wire::{Dialect, Request, catalog};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::provider::Scripted;
use super::sleep;

/// The names of a client's events, in order.
#[derive(Default)]
pub struct Events(Mutex<Vec<String>>);

impl Observer for Events {
    fn notify(&self, event: Event) {
        self.0.lock().push(json!(event)["name"].as_str().unwrap().into());
    }
}

#[derive(Clone)]
pub struct TestClient {
    pub engine: Arc<Client>,
    events: Arc<Events>,
}

#[derive(Debug)]
pub struct Ended {
    pub meta: Meta,
    pub failure: Option<Box<Failure>>,
}

impl Ended {
    pub fn code(&self) -> Option<Code> {
        self.failure.as_ref().map(|failure| failure.code)
    }

    pub fn is_answered(&self) -> bool {
        self.failure.is_none()
    }

    /// Who answered, or nothing.
    pub fn provider(&self) -> &str {
        self.meta.provider.as_deref().unwrap_or_default()
    }

    pub fn seconds(&self) -> f64 {
        self.meta.latency.as_secs_f64()
    }
}

impl From<Box<Failed>> for Ended {
    fn from(failed: Box<Failed>) -> Self {
        Self { meta: failed.meta, failure: Some(failed.failure) }
    }
}

pub fn say(prompt: &str) -> Value {
    json!({ "messages": [{ "role": "user", "content": prompt }] })
}

pub fn streamed(prompt: &str) -> Value {
    json!({ "messages": [{ "role": "user", "content": prompt }], "stream": true })
}

impl TestClient {
    /// The providers are called a, b, ... Each has a key of its own, and so a lane of its own.
    pub fn new(config: ClientConfig, providers: &[&Arc<Scripted>]) -> Self {
        Self::with_limits(config, providers, Limits::default())
    }

    /// The first provider has these ceilings.
    pub fn with_limits(config: ClientConfig, providers: &[&Arc<Scripted>], limits: Limits) -> Self {
        Self::adjusted(config, providers, |index, provider| {
            if index == 0 {
                provider.limits = limits;
            }
        })
    }

    pub fn adjusted(
        config: ClientConfig,
        providers: &[&Arc<impl Transport + 'static>],
        adjust: impl Fn(usize, &mut ProviderConfig),
    ) -> Self {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let providers = providers.iter().zip('a'..).enumerate().map(|(index, (scripted, name))| {
            let key = FixedKey(Some(format!("key-{}", KEYS.fetch_add(1, Ordering::Relaxed)).into()));
            let dialect = Dialect::new(None, catalog::by_host("provider.test"), Default::default());
            let mut provider =
                ProviderConfig::new(parse_base_url("http://provider.test").unwrap(), Arc::new(key), dialect);
            provider.name = name.to_string().into();
            provider.model = Some("model".into());
            adjust(index, &mut provider);
            (provider, Arc::clone(scripted) as Arc<dyn Transport>)
        });
        let events = Arc::<Events>::default();
        Self { engine: Arc::new(Client::over(config, providers.collect(), events.clone())), events }
    }

    pub fn count_events(&self, name: &str) -> usize {
        self.events.0.lock().iter().filter(|event| *event == name).count()
    }

    /// The call begins at once.
    pub fn open(
        &self,
        request: Value,
        options: Arc<CallOptions>,
        batch: Option<Arc<Batch>>,
    ) -> JoinHandle<Result<Reply, Box<Failed>>> {
        tokio::spawn(self.engine.call(CallRequest {
            request: Request::chat(request.to_string()).unwrap(),
            options,
            wants_text: false,
            batch,
            observer: self.events.clone(),
            scorer: None,
            started: runtime::now(),
        }))
    }

    /// The same, and a stream is read to its end.
    pub fn call_with(&self, request: Value, options: CallOptions) -> impl Future<Output = Ended> + use<> {
        end_of(self.open(request, Arc::new(options), None))
    }

    pub fn call(&self, request: Value) -> impl Future<Output = Ended> + use<> {
        self.call_with(request, CallOptions::default())
    }

    pub async fn at_once(&self, calls: usize, request: &Value) -> Vec<Ended> {
        join_all((0..calls).map(|_| self.call(request.clone()))).await
    }

    /// So many calls a second for so long. `request` is given each one's number.
    pub async fn steady(&self, per_second: f64, seconds: f64, request: impl Fn(usize) -> Value) -> Vec<Ended> {
        let (started, mut calls) = (runtime::now(), Vec::new());
        for number in 0..(per_second * seconds).round() as usize {
            sleep((number as f64 / per_second - (runtime::now() - started).as_secs_f64()).max(0.0)).await;
            calls.push(self.call(request(number)));
        }
        join_all(calls).await
    }

    /// Each prompt is an item.
    pub async fn batch(&self, prompts: &[String]) -> Vec<Ended> {
        let batch = self.engine.batch(Default::default()).unwrap();
        let item = |prompt: &String| end_of(self.open(say(prompt), batch.options.clone(), Some(batch.clone())));
        join_all(prompts.iter().map(item)).await
    }
}

fn end_of(opened: JoinHandle<Result<Reply, Box<Failed>>>) -> impl Future<Output = Ended> {
    let reading = tokio::spawn(async {
        match opened.await.unwrap() {
            Ok(Reply::Answer(answer)) => Ended { meta: answer.meta, failure: None },
            Ok(Reply::Stream(mut stream)) => {
                while stream.next().await.is_some() {}
                stream.finish().await.map_or_else(Ended::from, |end| Ended { meta: end.meta, failure: None })
            }
            Err(failed) => failed.into(),
        }
    });
    async { reading.await.unwrap() }
}
