use http::{HeaderName, HeaderValue};

use super::*;

/// Mon, 04 Jan 2027 00:00:00 GMT
const WALL_SECONDS: u64 = 1_799_020_800;

fn read_as(headers: &[(&'static str, &str)], body: Option<&str>, requests_per_day: bool) -> Signals {
    let pair = |&(name, value): &(_, &str)| {
        (HeaderName::from_static(name), HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    let wall = SystemTime::UNIX_EPOCH + Duration::from_secs(WALL_SECONDS);
    read_signals(&headers.iter().map(pair).collect(), body, requests_per_day, wall)
}

fn read(headers: &[(&'static str, &str)]) -> Signals {
    read_as(headers, None, false)
}

fn refusal(body: &str) -> Signals {
    read_as(&[], Some(body), false)
}

fn millis(signals: Signals) -> Option<u64> {
    signals.retry_after.map(|wait| (wait.as_secs_f64() * 1000.0).round() as u64)
}

fn quota(counts: Counts, limit: f64, remaining: f64, reset_millis: Option<u64>) -> Option<Quota> {
    Some(Quota { counts, limit, remaining, reset: reset_millis.map(Duration::from_millis), period: Quota::MINUTE })
}

#[test]
fn retry_after_is_read_in_each_form_and_garbage_is_ignored() {
    let day = Some(86_400_000);
    for (value, expected) in [
        ("7", Some(7000)),
        ("0", Some(0)),
        ("1.5", Some(1500)),
        ("3600", Some(3_600_000)),
        ("86400", day),
        ("604800", day),
        ("1799020812", Some(12_000)),
        ("1799020812500", Some(12_500)),
        ("1799020700", None),
        ("1799020700000", None),
        ("4294967295", None),
        ("99999999", None),
        ("1e99", None),
        ("1e999", None),
        ("99999999999999999999999", None),
        ("Mon, 04 Jan 2027 00:00:30 GMT", Some(30_000)),
        ("Fri, 31 Dec 9999 23:59:59 GMT", None),
        ("Sun, 03 Jan 2027 00:00:00 GMT", None),
        ("-1", None),
        ("NaN", None),
        ("inf", None),
        ("soon", None),
        ("1.2.3", None),
        ("é", None),
        ("", None),
    ] {
        assert_eq!(millis(read(&[("retry-after", value)])), expected, "{value}");
    }
}

#[test]
fn retry_after_ms_comes_first_unless_it_is_garbage() {
    assert_eq!(millis(read(&[("retry-after", "1"), ("retry-after-ms", "250")])), Some(250));
    assert_eq!(millis(read(&[("retry-after", "1"), ("retry-after-ms", "-1")])), Some(1000));
}

#[test]
fn a_wait_in_an_error_body_is_read_where_no_header_has_one() {
    for (body, expected) in [
        (r#"{"error":{"message":"Too fast. Please try again in 1.2s. See the docs."}}"#, Some(1200)),
        ("Try again in 20ms.", Some(20)),
        ("Please try again in 2m59.56s", Some(179_560)),
        ("Please retry after 6 seconds.", Some(6000)),
        ("Please retry in 34.07s.", Some(34_070)),
        (r#"[{"error":{"details":[{"@type":"x/google.rpc.RetryInfo", "retryDelay": "37s"}]}}]"#, Some(37_000)),
        ("try again in 1 minute", Some(60_000)),
        ("try again in a while", None),
        ("try again in 3 shakes", None),
        ("try again in -5s", None),
        ("try again in ", None),
    ] {
        assert_eq!(millis(refusal(body)), expected, "{body}");
    }
    assert_eq!(millis(read_as(&[("retry-after", "3")], Some("try again in 1s"), false)), Some(3000));
}

#[test]
fn a_long_body_is_cut_between_characters() {
    assert_eq!(refusal(&format!("x{}try again in 1s", "é".repeat(HINT_BYTES))), Signals::default());
}

#[test]
fn openai_gives_requests_and_the_tighter_of_its_token_limits() {
    let signals = read(&[
        ("x-ratelimit-limit-requests", "600"),
        ("x-ratelimit-remaining-requests", "599"),
        ("x-ratelimit-reset-requests", "100ms"),
        ("x-ratelimit-limit-tokens", "90000"),
        ("x-ratelimit-remaining-tokens", "80000"),
        ("x-ratelimit-limit-project-tokens", "30000"),
        ("x-ratelimit-remaining-project-tokens", "0"),
        ("x-ratelimit-reset-project-tokens", "1m0s"),
    ]);
    assert_eq!(signals.requests, quota(Counts::Requests, 600.0, 599.0, Some(100)));
    assert_eq!(signals.tokens, quota(Counts::ReservedTokens, 30_000.0, 0.0, Some(60_000)));
}

#[test]
fn azure_resets_in_bare_seconds_and_its_minus_one_is_unknown() {
    let signals = read(&[
        ("x-ratelimit-limit-requests", "250"),
        ("x-ratelimit-remaining-requests", "249"),
        ("x-ratelimit-reset-requests", "4"),
        ("x-ratelimit-limit-tokens", "-1"),
        ("x-ratelimit-remaining-tokens", "-1"),
        ("x-ratelimit-reset-tokens", "0"),
    ]);
    assert_eq!(signals, Signals { requests: quota(Counts::Requests, 250.0, 249.0, Some(4000)), ..Signals::default() });
}

#[test]
fn anthropic_limits_input_and_output_apart_and_rounds_them() {
    let signals = read(&[
        ("anthropic-ratelimit-requests-limit", "50"),
        ("anthropic-ratelimit-requests-remaining", "49"),
        ("anthropic-ratelimit-requests-reset", "2027-01-04T00:00:02Z"),
        ("anthropic-ratelimit-tokens-limit", "38000"),
        ("anthropic-ratelimit-tokens-remaining", "37000"),
        ("anthropic-ratelimit-input-tokens-limit", "30000"),
        ("anthropic-ratelimit-input-tokens-remaining", "29000"),
        ("anthropic-ratelimit-output-tokens-limit", "8000"),
        ("anthropic-ratelimit-output-tokens-remaining", "0"),
    ]);
    assert_eq!(signals.requests, quota(Counts::Requests, 50.0, 49.0, None));
    assert_eq!(signals.tokens, quota(Counts::InputTokens, 30_000.0, 28_500.0, None));
    assert_eq!(signals.output_tokens, quota(Counts::OutputTokens, 8000.0, 0.0, None));
}

#[test]
fn mistral_names_the_minute() {
    let signals = read(&[
        ("x-ratelimit-limit-req-minute", "60"),
        ("x-ratelimit-remaining-req-minute", "12"),
        ("x-ratelimit-limit-tokens-minute", "500000"),
        ("x-ratelimit-remaining-tokens-minute", "499000"),
        ("x-ratelimit-tokens-query-cost", "1000"),
    ]);
    assert_eq!(signals.requests, quota(Counts::Requests, 60.0, 12.0, None));
    assert_eq!(signals.tokens, quota(Counts::UsedTokens, 500_000.0, 499_000.0, None));
}

#[test]
fn groq_counts_requests_by_the_day_and_names_the_minute_only_in_a_refusal() {
    let headers = [("x-ratelimit-limit-requests", "14400"), ("x-ratelimit-remaining-requests", "14370")];
    assert_eq!(read_as(&headers, None, true).requests.unwrap().period, Quota::DAY);
    let body =
        "Rate limit reached on requests per minute (RPM): Limit 30, Used 30, Requested 1. Please try again in 2s.";
    assert_eq!(read_as(&headers, Some(body), true).requests, quota(Counts::Requests, 30.0, 0.0, None));
    let body = "on tokens per min (TPM): Limit 6000, Used 5800, Requested 900.";
    assert_eq!(refusal(body).tokens, quota(Counts::ReservedTokens, 6000.0, 200.0, None));
}

#[test]
fn azure_may_state_a_limits_period_and_a_wait_of_zero_beside_a_real_one() {
    for (period, rpm) in [("60", Some(150.0)), ("10", Some(900.0)), ("86400", None)] {
        let signals = read(&[
            ("x-ratelimit-limit-requests", "150"),
            ("x-ratelimit-remaining-requests", "149"),
            ("x-ratelimit-renewalperiod-requests", period),
            ("x-ratelimit-reset-requests", "500"),
        ]);
        assert_eq!(signals.requests.unwrap().per_minute(), rpm);
    }
    assert_eq!(millis(read(&[("retry-after-ms", "0"), ("retry-after", "2")])), Some(2000));
    assert_eq!(millis(read(&[("retry-after-ms", "0")])), Some(0));
}

#[test]
fn a_quota_that_takes_minutes_to_return_is_not_one_a_minute() {
    let signals = read(&[
        ("x-ratelimit-limit-requests", "1000"),
        ("x-ratelimit-remaining-requests", "990"),
        ("x-ratelimit-reset-requests", "14m24s"),
    ]);
    assert_eq!(signals.requests.unwrap().period, Quota::DAY);
}

#[test]
fn any_reset_may_be_an_epoch_time_and_nonsense_in_it_is_ignored() {
    for (reset, expected) in
        [("1799020812", Some(12_000)), ("1799020812000", Some(12_000)), ("1700000000", None), ("9e15", None)]
    {
        let signals = read(&[
            ("x-ratelimit-limit-tokens", "9000"),
            ("x-ratelimit-remaining-tokens", "0"),
            ("x-ratelimit-reset-tokens", reset),
        ]);
        assert_eq!(signals.tokens, quota(Counts::ReservedTokens, 9000.0, 0.0, expected), "{reset}");
    }
    assert_eq!(millis(read(&[("retry-after-ms", "1799020812000")])), Some(12_000));
}

#[test]
fn openrouter_resets_at_an_epoch_time_given_in_headers_or_in_the_body() {
    let reset = (WALL_SECONDS * 1000 + 12_000).to_string();
    let headers = [("x-ratelimit-limit", "20"), ("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)];
    let body = format!(
        r#"{{"error":{{"metadata":{{"headers":{{"X-RateLimit-Limit":"20","X-RateLimit-Remaining":"0","X-RateLimit-Reset":"{reset}"}}}}}}}}"#
    );
    for signals in [read_as(&headers, Some(""), false), refusal(&body)] {
        assert_eq!(signals.requests, quota(Counts::Requests, 20.0, 0.0, Some(12_000)));
        assert_eq!(millis(signals), Some(12_000));
    }
    assert_eq!(read(&headers), Signals::default());
}

#[test]
fn a_quota_with_a_senseless_figure_says_nothing() {
    for (limit, remaining) in [("0", "0"), ("NaN", "1"), ("1e999", "1"), ("10", "-1"), ("ten", "1"), ("10", "")] {
        let signals = read(&[("x-ratelimit-limit-requests", limit), ("x-ratelimit-remaining-requests", remaining)]);
        assert_eq!(signals, Signals::default(), "{limit} {remaining}");
    }
}
