use std::sync::Arc;
use std::time::Instant;

use napi::Result;
use napi::bindgen_prelude::{Either, Function, Uint8ArraySlice, Utf16String};
use napi_derive::napi;

use super::monitor::Monitor;
use super::port::Port;
use super::{invalid, json};
use crate::engine::call::{Kind, Submission, Utf16};
use crate::engine::options::trim;
use crate::engine::port::Command;
use crate::engine::{batch, client};
use crate::provider::assemble::chunks_from_completion;
use crate::provider::sdk::SdkRequest;
use crate::provider::surroundings::Surroundings;

struct NodeSurroundings<'a> {
    variable: Function<'a, String, Option<String>>,
    roots: Function<'a, (), String>,
}

impl Surroundings for NodeSurroundings<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        Some(trim(&self.variable.call(name.into()).ok()??).to_owned()).filter(|value| !value.is_empty())
    }

    fn root_certificates(&self) -> String {
        self.roots.call(()).unwrap_or_default()
    }
}

#[napi]
pub struct Client {
    inner: Arc<client::Client>,
}

#[napi]
impl Client {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        port: &Port,
        id: u32,
        options: String,
        variable: Function<String, Option<String>>,
        roots: Function<(), String>,
    ) -> Result<Self> {
        let inner = client::Client::new(id, port.inner.clone(), &options, &NodeSurroundings { variable, roots });
        Ok(Self { inner: inner.map_err(invalid)? })
    }

    #[napi(catch_unwind)]
    pub fn start(
        &self,
        id: u32,
        kind: u32,
        skeleton: String,
        lifted: Option<Vec<Utf16String>>,
        options: Option<String>,
    ) {
        let kind = match kind {
            1 => Kind::Text,
            2 => Kind::Embeddings,
            _ => Kind::Chat,
        };
        let call = Submission { kind, options, ..submission(&self.inner, skeleton, lifted) };
        self.inner.port.submit(id, Command::Call(call));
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
        let call = Submission { kind: Kind::Sdk, sdk, ..submission(&self.inner, String::new(), None) };
        self.inner.port.submit(id, Command::Call(call));
    }

    #[napi(catch_unwind)]
    pub fn check_health(&self, id: u32) {
        self.inner.port.submit(id, Command::CheckHealth(self.inner.clone()));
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
    pub fn start(&self, id: u32, skeleton: String, lifted: Option<Vec<Utf16String>>) {
        let call = Submission { batch: Some(self.inner.clone()), ..submission(&self.inner.client, skeleton, lifted) };
        self.inner.client.port.submit(id, Command::Call(call));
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

fn submission(client: &Arc<client::Client>, skeleton: String, lifted: Option<Vec<Utf16String>>) -> Submission {
    let lifted = lifted.into_iter().flatten().map(|text| Box::new(text) as Utf16).collect();
    let (client, started) = (client.clone(), Instant::now());
    Submission { client, kind: Kind::BatchItem, skeleton, lifted, options: None, batch: None, sdk: None, started }
}
