use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::HeaderMap;

use super::fields::{Checked, Fields, text};
use super::{DEFAULT_PRIORITY, rank};

/// A batch yields to calls that someone is waiting for.
const BATCH_PRIORITY: f64 = 9.0;

#[derive(Debug)]
pub struct CallOptions {
    pub priority: u32,
    pub timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    pub headers: HeaderMap,
    pub providers: Option<Vec<String>>,
    pub fallback: bool,
}

impl CallOptions {
    /// Those of a call that gives none.
    pub fn standard() -> Arc<Self> {
        static STANDARD: LazyLock<Arc<CallOptions>> =
            LazyLock::new(|| Arc::new(CallOptions::parse("{}").expect("no option is required")));
        STANDARD.clone()
    }

    pub fn parse(json: &str) -> Checked<Self> {
        Fields::parse(json)?.read_all(|fields| Self::read(fields, DEFAULT_PRIORITY))
    }

    pub fn read_for_batch(fields: &mut Fields) -> Checked<Self> {
        Ok(Self { fallback: false, ..Self::read(fields, BATCH_PRIORITY)? })
    }

    fn read(fields: &mut Fields, priority: f64) -> Checked<Self> {
        // JavaScript keeps the tag and the signal to itself.
        fields.take("tag", "a string", |value| value.as_str().map(drop))?;
        fields.take("signal", "an AbortSignal", |_| None::<()>)?;
        Ok(Self {
            priority: rank(fields.take("priority", "a number", |value| value.as_f64())?.unwrap_or(priority))?,
            timeout: fields.time_limit("timeout")?,
            deadline: fields.time_limit("deadline")?,
            headers: fields.headers()?,
            providers: fields.list("providers", "an array of names", |name| text(name).map(String::from))?,
            fallback: fields.take("fallback", "false", |value| value.as_bool())?.unwrap_or(true),
        })
    }
}
