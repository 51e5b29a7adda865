use std::sync::Arc;

use napi::bindgen_prelude::{Either3, Float64Array, Function, Uint8Array};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Env, Error, Result};
use napi_derive::napi;

use crate::node::askings::KeyReply;
use crate::node::bridge::Bridge;
use crate::node::message::Attachment;

#[napi(js_name = "Bridge")]
pub struct JsBridge {
    pub(super) inner: Arc<Bridge>,
    /// Those of the messages that were taken last, by id.
    attachments: Vec<Option<Attachment>>,
}

#[napi]
impl JsBridge {
    /// `wake` is held weakly: JavaScript decides when pending calls keep the process alive.
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, wake: Function<(), ()>) -> Result<Self> {
        let wake = wake.build_threadsafe_function::<()>().weak::<true>().build()?;
        let inner = Bridge::open(move || _ = wake.call((), ThreadsafeFunctionCallMode::NonBlocking));
        let inner = inner.map_err(Error::from_reason)?;
        env.add_env_cleanup_hook(inner.clone(), |bridge| bridge.close())?;
        Ok(Self { inner, attachments: Vec::new() })
    }

    #[napi(catch_unwind)]
    pub fn placeholder(&self) -> &str {
        self.inner.placeholder()
    }

    #[napi(catch_unwind)]
    pub fn set_traced(&self, is_traced: bool) {
        self.inner.set_traced(is_traced);
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, id: u32) {
        self.inner.cancel(id);
    }

    #[napi(catch_unwind)]
    pub fn reply(&self, id: u32, number: f64) {
        self.inner.reply(id, number);
    }

    #[napi(catch_unwind)]
    pub fn give_key(&self, asking: u32, key: String) {
        self.inner.askings.answer(asking, KeyReply::Key(key));
    }

    /// With nothing `returned`, the function has thrown.
    #[napi(catch_unwind)]
    pub fn give_no_key(&self, asking: u32, returned: Option<String>) {
        self.inner.askings.answer(asking, returned.map_or(KeyReply::Threw, KeyReply::NoString));
    }

    #[napi(catch_unwind)]
    pub fn take(&mut self) -> Option<String> {
        let delivery = self.inner.take().unwrap_or_default();
        self.attachments = delivery.attachments;
        Some(delivery.text).filter(|text| !text.is_empty())
    }

    #[napi(catch_unwind)]
    pub fn take_attachment(&mut self, id: u32) -> Option<Either3<String, Float64Array, Uint8Array>> {
        Some(match self.attachments.get_mut(id as usize)?.take()? {
            Attachment::Text(text) => Either3::A(text),
            Attachment::Numbers(numbers) => Either3::B(Float64Array::new(numbers)),
            Attachment::Bytes(bytes) => Either3::C(Uint8Array::new(bytes)),
        })
    }
}
