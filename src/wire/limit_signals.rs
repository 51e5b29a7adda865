//! Reads what a reply says about limits. Each provider has its own headers, units and ways to say "unknown", and a
//! misread one would stall a lane or flood it.

use std::time::{Duration, SystemTime};

use http::HeaderMap;

use crate::policy::limiter::{Counts, LONGEST_WAIT, Quota, Signals};

/// Hints stand near the start of an error; a long body is a page of HTML.
const HINT_BYTES: usize = 8192;
/// Anthropic rounds remaining tokens to the nearest thousand.
const ANTHROPIC_ROUNDING: f64 = 500.0;
/// A quota that takes longer than this to come back is not one per minute.
const OVER_A_MINUTE: Duration = Duration::from_secs(150);
/// No quota is for longer than a month, so a longer wait is nonsense.
const MONTH_SECONDS: f64 = 31.0 * 86_400.0;

/// One quota's headers, as text.
#[derive(Clone, Copy, Default)]
struct Fields<'a> {
    limit: Option<&'a str>,
    remaining: Option<&'a str>,
    reset: Option<&'a str>,
    /// Azure's: the seconds that the limit is for.
    period: Option<&'a str>,
}

#[derive(Default)]
struct Found<'a> {
    retry_after: Option<&'a str>,
    retry_after_ms: Option<&'a str>,
    requests: Fields<'a>,
    tokens: Fields<'a>,
    project_tokens: Fields<'a>,
    used_tokens: Fields<'a>,
    input_tokens: Fields<'a>,
    output_tokens: Fields<'a>,
    /// OpenRouter's, which names no unit and resets at a time since the epoch.
    unnamed: Fields<'a>,
}

impl<'a> Found<'a> {
    fn place_for(&mut self, name: &str) -> Option<&mut Option<&'a str>> {
        let (fields, field) = if let Some(rest) = name.strip_prefix("x-ratelimit-") {
            let (field, unit) = rest.split_once('-').unwrap_or((rest, ""));
            let fields = match unit {
                "requests" | "req-minute" => &mut self.requests,
                "tokens" => &mut self.tokens,
                "project-tokens" => &mut self.project_tokens,
                "tokens-minute" => &mut self.used_tokens,
                "" => &mut self.unnamed,
                _ => return None,
            };
            (fields, field)
        } else if let Some(rest) = name.strip_prefix("anthropic-ratelimit-") {
            // Its quotas refill steadily within a minute, so their reset times add nothing.
            let (unit, field) = rest.rsplit_once('-').filter(|(_, field)| *field != "reset")?;
            let fields = match unit {
                "requests" => &mut self.requests,
                "tokens" => &mut self.used_tokens,
                "input-tokens" => &mut self.input_tokens,
                "output-tokens" => &mut self.output_tokens,
                _ => return None,
            };
            (fields, field)
        } else {
            return match name {
                "retry-after" => Some(&mut self.retry_after),
                "retry-after-ms" => Some(&mut self.retry_after_ms),
                _ => None,
            };
        };
        match field {
            "limit" => Some(&mut fields.limit),
            "remaining" => Some(&mut fields.remaining),
            "reset" => Some(&mut fields.reset),
            "renewalperiod" => Some(&mut fields.period),
            _ => None,
        }
    }
}

impl Fields<'_> {
    fn quota(&self, counts: Counts, wall: SystemTime) -> Option<Quota> {
        let limit = number(self.limit?).filter(|limit| *limit >= 1.0)?;
        let remaining = number(self.remaining?)?.min(limit);
        let stated = self.period.and_then(span).filter(|period| period.as_secs() > 0);
        // Azure's reset has come in milliseconds too, so one that outlasts the stated period says nothing.
        let reset = self.reset.and_then(|reset| wait(reset, wall));
        let reset = reset.filter(|&reset| !reset.is_zero() && stated.is_none_or(|period| reset <= period));
        let period = stated.unwrap_or(if reset > Some(OVER_A_MINUTE) { Quota::DAY } else { Quota::MINUTE });
        Some(Quota { counts, limit, remaining, reset, period })
    }

    fn rounded_quota(&self, counts: Counts, wall: SystemTime) -> Option<Quota> {
        let quota = self.quota(counts, wall)?;
        Some(Quota { remaining: (quota.remaining - ANTHROPIC_ROUNDING).max(0.0), ..quota })
    }
}

/// `error_body` is given for refusals only. `requests_per_day`: the request headers count a day, as Groq's do.
pub fn read_signals(
    headers: &HeaderMap,
    error_body: Option<&str>,
    requests_per_day: bool,
    wall: SystemTime,
) -> Signals {
    let mut found = Found::default();
    for (name, value) in headers {
        if let Some(place) = found.place_for(name.as_str()) {
            *place = value.to_str().ok();
        }
    }

    let requests = found.requests.quota(Counts::Requests, wall);
    let reserved = [found.tokens, found.project_tokens].map(|fields| fields.quota(Counts::ReservedTokens, wall));
    // Azure may send a zero here beside a real wait in seconds.
    let exact_wait = found.retry_after_ms.and_then(|ms| wait_or_epoch(number(ms)? / 1000.0, wall));
    let mut signals = Signals {
        retry_after: (exact_wait.filter(|wait| !wait.is_zero()))
            .or_else(|| wait(found.retry_after?, wall))
            .or(exact_wait),
        requests: requests.map(|quota| if requests_per_day { Quota { period: Quota::DAY, ..quota } } else { quota }),
        tokens: (found.input_tokens.rounded_quota(Counts::InputTokens, wall))
            .or_else(|| reserved.into_iter().flatten().min_by(|a, b| a.remaining.total_cmp(&b.remaining)))
            .or_else(|| found.used_tokens.quota(Counts::UsedTokens, wall)),
        output_tokens: found.output_tokens.rounded_quota(Counts::OutputTokens, wall),
    };
    // On an answer, the unnamed headers are some gateway's, for a period that nothing tells.
    if let Some(body) = error_body {
        let end = (0..=body.len().min(HINT_BYTES)).rfind(|&end| body.is_char_boundary(end)).unwrap_or(0);
        add_hints(&mut signals, found.unnamed, &body[..end], wall);
    }
    signals
}

/// Mistral answers with a 429 for a model that the key's plan does not include. No wait will clear that.
pub fn allows_no_requests(headers: &HeaderMap) -> bool {
    headers.get("x-ratelimit-limit-req-minute").is_some_and(|limit| limit == "0")
}

fn add_hints(signals: &mut Signals, unnamed: Fields, body: &str, wall: SystemTime) {
    let in_body = || Fields {
        limit: json_value(body, "\"X-RateLimit-Limit\""),
        remaining: json_value(body, "\"X-RateLimit-Remaining\""),
        reset: json_value(body, "\"X-RateLimit-Reset\""),
        period: None,
    };
    let window = unnamed.quota(Counts::Requests, wall).or_else(|| in_body().quota(Counts::Requests, wall));
    let phrases = ["ry again in ", "etry after ", "etry in "];
    signals.retry_after = (signals.retry_after)
        .or_else(|| span(json_value(body, "\"retryDelay\"")?))
        .or_else(|| phrases.iter().find_map(|phrase| span_in_prose(after(body, phrase)?)))
        .or_else(|| window.filter(|quota| quota.remaining < 1.0)?.reset);

    // Groq's requests a minute show nowhere else, and matter more than the day's in its headers.
    let per_minute = quota_in_prose(body, "(RPM)", Counts::Requests);
    signals.requests =
        signals.requests.filter(|quota| quota.per_minute().is_some()).or(per_minute).or(signals.requests).or(window);
    signals.tokens = signals.tokens.or_else(|| quota_in_prose(body, "(TPM)", Counts::ReservedTokens));
}

/// "... (TPM): Limit 6000, Used 5800, Requested 900."
fn quota_in_prose(body: &str, unit: &str, counts: Counts) -> Option<Quota> {
    let text = after(body, unit)?;
    let figure = |label| number(split_number(after(text, label)?.trim_start_matches([':', ' '])).0);
    let limit = figure("Limit").filter(|limit| *limit >= 1.0)?;
    Some(Quota { counts, limit, remaining: (limit - figure("Used")?).max(0.0), reset: None, period: Quota::MINUTE })
}

/// A length of time; or the time until a date, or until a time since the epoch.
fn wait(text: &str, wall: SystemTime) -> Option<Duration> {
    if let Some(number) = number(text) {
        return wait_or_epoch(number, wall);
    }
    span(text).or_else(|| seconds(httpdate::parse_http_date(text).ok()?.duration_since(wall).ok()?.as_secs_f64()))
}

/// Seconds to wait, or an epoch time in seconds or milliseconds. At most one of these makes sense.
fn wait_or_epoch(number: f64, wall: SystemTime) -> Option<Duration> {
    let now = wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    [number, number - now, number / 1000.0 - now].into_iter().find_map(seconds)
}

/// Bare seconds, or a Go duration such as `2m59.56s`.
fn span(text: &str) -> Option<Duration> {
    match text.ends_with(|c: char| c.is_ascii_digit()) {
        true => seconds(text.parse().ok()?),
        false => span_in_prose(text),
    }
}

/// The duration that `text` begins with: `1.2s`, `6m0s`, `6 seconds`.
fn span_in_prose(mut text: &str) -> Option<Duration> {
    let mut total = None;
    loop {
        let (amount, rest) = split_number(text);
        let rest = rest.trim_start_matches(' ');
        let (unit, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_alphabetic).count());
        let unit = match unit {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => break,
        };
        let Ok(amount) = amount.parse::<f64>() else { break };
        total = Some(total.unwrap_or(0.0) + amount * unit);
        text = rest;
    }
    seconds(total?)
}

/// The string or number that follows a quoted key.
fn json_value<'a>(body: &'a str, key: &str) -> Option<&'a str> {
    after(body, key)?.trim_start_matches([':', ' ', '"']).split(['"', ',', '}']).next()
}

fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker).map(|(_, rest)| rest)
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count())
}

/// Azure sends -1 for "unknown".
fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn seconds(seconds: f64) -> Option<Duration> {
    (0.0..=MONTH_SECONDS).contains(&seconds).then(|| Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())))
}

#[cfg(test)]
mod tests;
