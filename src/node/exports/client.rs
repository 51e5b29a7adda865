use std::sync::Arc;
use std::time::Instant;

use napi::bindgen_prelude::{Either, Function, ObjectFinalize, Uint8ArraySlice, Utf16String};
use napi::{Env, Result};
use napi_derive::napi;

use super::bridge::JsBridge;
use super::convert::{invalid, json};
use super::monitor::Monitor;
use crate::engine::{self, ChangingKey, Scope};
use crate::net::Environment;
use crate::node::call::{self, Input, Unread};
use crate::node::caller::{Caller, NO_CALL};
use crate::node::key_function::KeyFunction;
use crate::node::message::Message;
use crate::node::options::{read_batch_options, read_client_options, read_spender, trim};
use crate::node::submission::{Packed, Utf16};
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
    inner: Arc<engine::Client>,
    caller: Arc<Caller>,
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
        let environment = NodeEnvironment { variable, roots };
        let caller = Arc::new(Caller { bridge: bridge.inner.clone(), client: id, call: NO_CALL });
        let key_function = |entry| Arc::new(ChangingKey::new(KeyFunction { owner: caller.clone(), entry })) as _;
        let (config, providers) = read_client_options(&options, &environment, &key_function).map_err(invalid)?;
        let inner = engine::Client::connect(config, providers, &environment, caller.clone()).map_err(invalid)?;
        env.adjust_external_memory(CLIENT_BYTES)?;
        Ok(Self { inner: Arc::new(inner), caller })
    }

    #[napi(catch_unwind)]
    pub fn start(&self, numbers: &[u32], count: u32, parts: Vec<Utf16String>) {
        submit(&self.inner, &self.caller, None, &numbers[..count as usize], parts);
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
        options: Option<String>,
    ) {
        let body = match body {
            Either::A(text) => text.into_bytes(),
            Either::B(bytes) => bytes.to_vec(),
        };
        let input = Input::Sdk(SdkRequest { method, url, headers, body });
        let unread = Box::new(Unread { input, options, batch: None, started: Instant::now() });
        let (client, caller) = (self.inner.clone(), self.caller.of_call(id));
        self.caller.bridge.submit(move |bridge| bridge.spawn(id, || call::run(client, caller, unread)));
    }

    #[napi(catch_unwind)]
    pub fn check_health(&self, id: u32) {
        let (client, caller) = (self.inner.clone(), self.caller.of_call(id));
        let check = async move {
            client.check_health(caller.clone()).await;
            caller.post(Message::Go);
        };
        self.caller.bridge.submit(move |bridge| bridge.spawn(id, || check));
    }

    #[napi(catch_unwind)]
    pub fn spend(&self, id: u32, of: String) -> Result<()> {
        let (tenant, provider) = read_spender(&of).map_err(invalid)?;
        let scope =
            tenant.as_ref().map(|tenant| Scope::Tenant(&tenant.id)).or(provider.as_deref().map(Scope::Provider));
        let spend = self.inner.spend(scope.unwrap_or(Scope::Total)).map_err(invalid)?;
        let caller = self.caller.of_call(id);
        let post = async move { caller.post(Message::Spend { spend: spend.await }) };
        self.caller.bridge.submit(move |bridge| bridge.spawn(id, || post));
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn batch(&self, options: String) -> Result<Batch> {
        let (config, window) = read_batch_options(&options).map_err(invalid)?;
        let inner = self.inner.batch(config).map_err(invalid)?;
        Ok(Batch { inner, window, client: self.inner.clone(), caller: self.caller.clone() })
    }

    #[napi(catch_unwind)]
    pub fn monitor(&self) -> Monitor {
        Monitor::of(self.inner.clone())
    }

    #[napi(catch_unwind)]
    pub fn count_late_call(&self) {
        self.inner.count_late_call();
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
        self.inner.hold_open(provider.as_deref(), open).map_err(invalid)
    }

    #[napi(catch_unwind)]
    pub fn reset_limits(&self, provider: Option<String>) -> Result<()> {
        self.inner.reset_limits(provider.as_deref()).map_err(invalid)
    }

    #[napi(catch_unwind)]
    pub fn shut_down(&self) {
        self.inner.shut_down();
    }
}

#[napi]
pub struct Batch {
    inner: Arc<engine::Batch>,
    window: u32,
    client: Arc<engine::Client>,
    caller: Arc<Caller>,
}

#[napi]
impl Batch {
    #[napi(catch_unwind)]
    pub fn window(&self) -> u32 {
        self.window
    }

    #[napi(catch_unwind)]
    pub fn start(&self, numbers: &[u32], count: u32, parts: Vec<Utf16String>) {
        submit(&self.client, &self.caller, Some(self.inner.clone()), &numbers[..count as usize], parts);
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

fn submit(
    client: &Arc<engine::Client>,
    owner: &Arc<Caller>,
    batch: Option<Arc<engine::Batch>>,
    numbers: &[u32],
    parts: Vec<Utf16String>,
) {
    let parts = parts.into_iter().map(|text| Box::new(text) as Utf16).collect();
    let packed = Arc::new(Packed { numbers: numbers.to_vec(), parts, placeholder: owner.bridge.placeholder().clone() });
    let (client, caller, started) = (client.clone(), owner.clone(), Instant::now());
    owner.bridge.submit(move |bridge| {
        for call in packed.unpack() {
            let input = Input::Own(call.form, call.request);
            let unread = Box::new(Unread { input, options: call.options, batch: batch.clone(), started });
            bridge.spawn(call.id, || call::run(client.clone(), caller.of_call(call.id), unread));
        }
    });
}
