use std::sync::Arc;
use std::time::Instant;

use napi::bindgen_prelude::{Either, Function, ObjectFinalize, Uint8ArraySlice, Utf16String};
use napi::{Env, Result};
use napi_derive::napi;

use super::bridge::JsBridge;
use super::convert::{invalid, json};
use super::monitor::Monitor;
use crate::engine::call::{Kind, Submission};
use crate::engine::options::trim;
use crate::engine::{batch, call, client, probe};
use crate::net::Environment;
use crate::node::submission::{Form, Packed, Utf16};
use crate::wire::chunks_from_completion;
use crate::wire::sdk::SdkRequest;

struct NodeEnvironment<'a> {
    variable: Function<'a, String, Option<String>>,
    roots: Function<'a, (), String>,
}

impl Environment for NodeEnvironment<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        Some(trim(&self.variable.call(name.into()).ok()??).to_owned()).filter(|value| !value.is_empty())
    }

    fn root_certificates(&self) -> String {
        self.roots.call(()).unwrap_or_default()
    }
}

/// About what a client, its lane and its counts take here. V8 sees a tenth of that, and unless it is told of the rest
/// lets dropped clients pile up by the hundred megabytes before it collects them.
const CLIENT_BYTES: i64 = 10 << 10;

#[napi(custom_finalize)]
pub struct Client {
    inner: Arc<client::Client>,
}

impl ObjectFinalize for Client {
    fn finalize(self, env: Env) -> Result<()> {
        // It fails only while the thread is ending, when nothing needs the count.
        let _ = env.adjust_external_memory(-CLIENT_BYTES);
        Ok(())
    }
}

#[napi]
impl Client {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: Env,
        bridge: &JsBridge,
        id: u32,
        options: String,
        variable: Function<String, Option<String>>,
        roots: Function<(), String>,
    ) -> Result<Self> {
        let inner = client::Client::new(id, bridge.inner.clone(), &options, &NodeEnvironment { variable, roots });
        let inner = inner.map_err(invalid)?;
        env.adjust_external_memory(CLIENT_BYTES)?;
        Ok(Self { inner })
    }

    #[napi(catch_unwind)]
    pub fn start(&self, numbers: &[u32], count: u32, parts: Vec<Utf16String>) {
        submit(&self.inner, None, &numbers[..count as usize], parts);
    }

    /// A request as another SDK gave it to `fetch`.
    #[napi(catch_unwind)]
    pub fn forward(
        &self,
        id: u32,
        method: String,
        url: String,
        headers: String,
        body: Either<String, Uint8ArraySlice>,
    ) {
        let body = match body {
            Either::A(text) => text.into_bytes(),
            Either::B(bytes) => bytes.to_vec(),
        };
        let sdk = Some(Box::new(SdkRequest { method, url, headers, body }));
        let call = Submission { sdk, ..Submission::of(self.inner.clone(), Kind::Sdk, Instant::now()) };
        self.inner.port.submit(move |bridge| bridge.spawn(id, || call::start(id, call)));
    }

    #[napi(catch_unwind)]
    pub fn check_health(&self, id: u32) {
        let client = self.inner.clone();
        self.inner.port.submit(move |bridge| bridge.spawn(id, || probe::check_all(id, client)));
    }

    #[napi(catch_unwind)]
    pub fn batch(&self, options: String) -> Result<Batch> {
        Ok(Batch { inner: batch::Batch::new(self.inner.clone(), &options).map_err(invalid)? })
    }

    #[napi(catch_unwind)]
    pub fn monitor(&self) -> Monitor {
        Monitor::of(self.inner.clone())
    }

    #[napi(catch_unwind)]
    pub fn keep_history(&self) {
        self.inner.keep_history();
    }

    #[napi(catch_unwind)]
    pub fn snapshot(&self) -> Result<String> {
        json(&self.inner.snapshot())
    }

    #[napi(catch_unwind)]
    pub fn status(&self) -> Result<String> {
        json(&self.inner.status())
    }

    #[napi(catch_unwind)]
    pub fn best_provider(&self) -> Result<String> {
        json(&self.inner.best_provider())
    }

    #[napi(catch_unwind)]
    pub fn set_circuit(&self, provider: Option<String>, open: bool) -> Result<()> {
        self.inner.set_circuit(provider.as_deref(), open).map_err(invalid)
    }

    #[napi(catch_unwind)]
    pub fn shut_down(&self) {
        self.inner.shut_down();
    }
}

#[napi]
pub struct Batch {
    inner: Arc<batch::Batch>,
}

#[napi]
impl Batch {
    #[napi(catch_unwind)]
    pub fn window(&self) -> u32 {
        self.inner.window
    }

    #[napi(catch_unwind)]
    pub fn start(&self, numbers: &[u32], count: u32, parts: Vec<Utf16String>) {
        submit(&self.inner.client, Some(self.inner.clone()), &numbers[..count as usize], parts);
    }

    #[napi(catch_unwind)]
    pub fn halt(&self) {
        self.inner.halt();
    }
}

/// For an answer that did not come as a stream. Joined as a stream's chunks are.
#[napi(catch_unwind)]
pub fn chunks_of(completion: String) -> String {
    chunks_from_completion(&completion).join(",\n")
}

fn submit(client: &Arc<client::Client>, batch: Option<Arc<batch::Batch>>, numbers: &[u32], parts: Vec<Utf16String>) {
    let parts = parts.into_iter().map(|text| Box::new(text) as Utf16).collect();
    let packed = Packed { numbers: numbers.to_vec(), parts };
    let started = Instant::now();
    let owner = client.clone();
    client.port.submit(move |bridge| {
        for call in packed.unpack(bridge.placeholder()) {
            let kind = match call.form {
                _ if batch.is_some() => Kind::BatchItem,
                Form::Chat => Kind::Chat,
                Form::Text => Kind::Text,
                Form::Embeddings => Kind::Embeddings,
            };
            let plain = Submission::of(owner.clone(), kind, started);
            let submission = Submission { json: call.request, options: call.options, batch: batch.clone(), ..plain };
            bridge.spawn(call.id, || call::start(call.id, submission));
        }
    });
}
