use std::sync::Arc;

use napi::bindgen_prelude::{Either3, Float64Array, Function, Uint8Array};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi::{Env, Error, Result};
use napi_derive::napi;

use crate::engine::port::{self, Attachment, Command};

#[napi]
pub struct Port {
    pub(super) inner: Arc<port::Port>,
}

#[napi]
impl Port {
    /// `wake` is held weakly: JavaScript decides when pending calls keep the process alive.
    #[napi(constructor, catch_unwind)]
    pub fn new(env: Env, wake: Function<(), ()>) -> Result<Self> {
        let wake = wake.build_threadsafe_function::<()>().weak::<true>().build()?;
        let inner = port::Port::open(move || _ = wake.call((), ThreadsafeFunctionCallMode::NonBlocking));
        let inner = inner.map_err(Error::from_reason)?;
        env.add_env_cleanup_hook(inner.clone(), |port| port.close())?;
        Ok(Self { inner })
    }

    #[napi(catch_unwind)]
    pub fn marker(&self) -> &str {
        self.inner.marker()
    }

    #[napi(catch_unwind)]
    pub fn set_traced(&self, is_traced: bool) {
        self.inner.set_traced(is_traced);
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, id: u32) {
        self.inner.submit(id, Command::Cancel);
    }

    #[napi(catch_unwind)]
    pub fn reply(&self, id: u32, number: f64) {
        self.inner.submit(id, Command::Reply(number));
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Option<String> {
        // SAFETY: a lot holds only what serde_json wrote and whole `str`s. A check would cost this thread time.
        self.inner.take().map(|lot| unsafe { String::from_utf8_unchecked(lot) })
    }

    #[napi(catch_unwind)]
    pub fn take_attachment(&self) -> Option<Either3<String, Float64Array, Uint8Array>> {
        self.inner.take_attachment().map(|attachment| match attachment {
            Attachment::Text(text) => Either3::A(text),
            Attachment::Numbers(numbers) => Either3::B(Float64Array::new(numbers)),
            Attachment::Bytes(bytes) => Either3::C(Uint8Array::new(bytes)),
        })
    }
}
