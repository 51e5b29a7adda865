use super::common::rank;
use super::fields::{Checked, Fields, text};
use super::tenant::read_tenant;
use crate::engine::config::{BatchConfig, CallOptions};

const DEFAULT_WINDOW: u32 = 5000;

pub fn read_call_options(json: &str) -> Checked<CallOptions> {
    Fields::parse(json)?.read_all(|fields| read(fields, CallOptions::default()))
}

/// Also gives the batch's `window`, which JavaScript keeps to.
pub fn read_batch_options(json: &str) -> Checked<(BatchConfig, u32)> {
    Fields::parse(json)?.read_all(|fields| {
        fields.function("request")?;
        fields.function("onProgress")?;
        let usual = BatchConfig::default();
        let call = read(fields, usual.call)?;
        let window = fields.count("window", 1)?.unwrap_or(DEFAULT_WINDOW);
        Ok((BatchConfig { call, max_outage: fields.time_limit("maxOutage")?.unwrap_or(usual.max_outage) }, window))
    })
}

fn read(fields: &mut Fields, usual: CallOptions) -> Checked<CallOptions> {
    // JavaScript keeps the tag and the signal to itself.
    fields.take("tag", "a string", |value| value.as_str().map(drop))?;
    fields.take("signal", "an AbortSignal", |_| None::<()>)?;
    Ok(CallOptions {
        priority: fields.take("priority", "a number", |value| value.as_f64())?.map_or(Ok(usual.priority), rank)?,
        timeout: fields.time_limit("timeout")?,
        deadline: fields.time_limit("deadline")?,
        max_wait: fields.delay("maxWait")?,
        headers: fields.headers()?,
        providers: fields.list("providers", "an array of names", |name| text(name).map(String::from))?,
        fallback: fields.take("fallback", "false", |value| value.as_bool())?.unwrap_or(true) && usual.fallback,
        session: fields.take("session", "a string that is not empty", |value| text(value).map(Box::from))?,
        tenant: read_tenant(fields)?,
    })
}
