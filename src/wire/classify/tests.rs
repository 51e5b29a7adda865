use serde_json::json;

use super::Class::*;
use super::*;

fn saying(message: &str) -> String {
    json!({ "error": { "message": message } }).to_string()
}

fn coded(code: &str) -> String {
    json!({ "error": { "message": "No.", "code": code, "param": null } }).to_string()
}

fn with_metadata(metadata: Value) -> String {
    json!({ "error": { "message": "No.", "metadata": metadata } }).to_string()
}

fn anthropic(kind: &str, message: &str) -> String {
    json!({ "type": "error", "error": { "type": kind, "message": message } }).to_string()
}

fn detailed(code: &str) -> String {
    json!({ "error": { "type": "invalid_request_error", "message": "No.", "details": { "error_code": code } } })
        .to_string()
}

fn gemini_quota(id: &str) -> String {
    let details =
        json!([{ "violations": [{ "quotaId": "TokensPerMinute" }, { "quotaId": id }] }, { "retryDelay": "9s" }]);
    json!([{ "error": { "code": 429, "message": "You exceeded your current quota.", "details": details } }]).to_string()
}

#[track_caller]
fn assert_all(class: Class, replies: &[(u16, String)]) {
    for (status, body) in replies {
        assert_eq!(classify(*status, body).class, class, "{status} {body}");
    }
}

#[test]
fn no_credit_is_not_a_rate_limit() {
    let spend_limit =
        json!({ "error": { "type": "rate_limit_error", "details": { "error_code": "org_spend_limit_reached" } } });
    assert_all(
        Quota,
        &[
            (402, saying("Insufficient Balance")),
            (402, String::new()),
            (429, coded("insufficient_quota")),
            (429, anthropic("insufficient_quota", "Check your plan.")),
            (429, coded("credit_balance_exhausted")),
            (429, coded("organization_spend_limit_exceeded")),
            (429, coded("project_spend_limit_exceeded")),
            (429, coded("organization_usage_limit_exceeded")),
            (400, anthropic("invalid_request_error", "Your credit balance is too low.")),
            (400, anthropic("invalid_request_error", "You have reached your specified limits.")),
            (429, spend_limit.to_string()),
            (429, gemini_quota("RequestsPerDayPerProject")),
            (429, gemini_quota("DailyTokens")),
            (429, saying("Your prepayment credits are depleted.")),
            (400, coded("blocked_api_access")),
            (400, coded("billing_hard_limit_reached")),
            (400, with_metadata(json!({ "error_type": "token_limit_exceeded" }))),
            (403, with_metadata(json!({ "limit_source": "key_budget" }))),
            (429, saying("Rate limit exceeded: free-models-per-day")),
        ],
    );
}

#[test]
fn limits_that_clear_by_waiting_are_rate_limits() {
    assert_all(
        RateLimit,
        &[
            (402, with_metadata(json!({ "limit_source": "openrouter_in_flight_budget" }))),
            (429, gemini_quota("RequestsPerMinutePerProject")),
            (429, coded("slow_down")),
            (429, coded("ramp_limit_exceeded")),
            (429, saying("Rate limit reached on tokens per day. Reduce the length of the messages or wait.")),
            (429, r#"{"object":"error","message":"Too fast","type":"rate_limited","code":"1300"}"#.into()),
            (429, "<html>Slow down</html>".into()),
        ],
    );
}

#[test]
fn a_request_over_the_whole_token_limit_never_fits() {
    let body = json!({ "error": { "message": "Request too large for m: Limit 10, Requested 20", "code": "rate_limit_exceeded" } });
    assert_all(NeverFits, &[(429, body.to_string()), (413, body.to_string()), (200, body.to_string())]);
}

#[test]
fn too_long_is_known_by_code_or_wording() {
    assert_all(
        ContextTooLong,
        &[
            (400, coded("context_length_exceeded")),
            (400, with_metadata(json!({ "error_type": "context_length_exceeded" }))),
            (400, saying("Please reduce the length of the messages.")),
            (400, r#"{"object":"error","message":"Over the maximum context length","code":400}"#.into()),
            (400, saying("Your input exceeds the context window.")),
            (400, r#"{"error":"the input length exceeds the context length"}"#.into()),
            (400, saying("the prompt is longer than the context length of this model")),
            (200, json!({ "error": { "type": "api_error", "error_type": "context_length_exceeded" } }).to_string()),
            (500, saying("Context size has been exceeded.")),
            (200, r#"{"error":{"code":500,"message":"Context size has been exceeded.","type":"server_error"}}"#.into()),
            (400, with_metadata(json!({ "raw": anthropic("invalid_request_error", "prompt is too long") }))),
        ],
    );
    assert_eq!(classify(400, &coded("context_length_exceeded")).context, None);
}

#[test]
fn too_long_gives_the_sizes_it_states() {
    for (message, prompt) in [
        ("The maximum context length is 8192 tokens, but your messages resulted in 9000 tokens.", Some(9000)),
        (
            "Maximum context length is 8,192 tokens. You requested 9500 tokens (9000 in the messages, 500 in the completion).",
            Some(9000),
        ),
        (
            "The maximum context length is 8192 tokens. You requested about 9500 tokens (9000 of text input).",
            Some(9000),
        ),
        ("The maximum context length is 8192 tokens and your request has 9000 input tokens.", Some(9000)),
        ("The maximum context length is 8192 tokens. You requested 9500 tokens.", None),
        ("The maximum context length is 8192 tokens, and your prompt contains 9000 input tokens.", Some(9000)),
        ("The maximum context length is 8192 tokens, and your prompt contains at least 8193 input tokens.", None),
        ("Your prompt (length 9000) is over the maximum model length of 8192.", Some(9000)),
        ("The maximum prompt length is 8192, and the request contains 9000 tokens.", Some(9000)),
        ("Over the configured limit of 8192: it resulted in 9000. Reduce the length of the messages.", Some(9000)),
        ("prompt is too long: 9000 tokens > 8192 maximum", Some(9000)),
        ("input length and `max_tokens` exceed context limit: 8000 + 500 > 8192, shorten one", Some(8000)),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", Some(9000)),
        ("Prompt contains 9000 tokens, too large for model with 8192 maximum context length", Some(9000)),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", Some(9000)),
    ] {
        assert_eq!(classify(400, &saying(message)).context, Some(ContextSize { window: 8192, prompt }), "{message}");
    }
    let llama = r#"{"error":{"code":400,"message":"Too big","type":"exceed_context_size_error","n_prompt_tokens":700,"n_ctx":512}}"#;
    assert_eq!(classify(400, llama).context, Some(ContextSize { window: 512, prompt: Some(700) }));
}

#[test]
fn content_filters_are_not_auth_failures() {
    assert_all(
        Filtered,
        &[
            (400, coded("content_filter")),
            (403, with_metadata(json!({ "error_type": "content_policy_violation" }))),
            (400, with_metadata(json!({ "error_type": "refusal" }))),
            (403, with_metadata(json!({ "reasons": ["violence"], "flagged_input": "..." }))),
            (400, json!({ "error": { "code": "invalid_prompt", "message": "We flagged this prompt." } }).to_string()),
            (400, saying("Your prompt was flagged.")),
            (400, saying("Content Exists Risk")),
            (400, anthropic("invalid_request_error", "Output blocked by content filtering policy")),
        ],
    );
}

#[test]
fn a_guardrail_is_a_filter_and_its_quotes_of_the_prompt_are_not_kept() {
    let body =
        json!({ "error": { "message": "Request blocked: a rule matched", "metadata": { "patterns": ["sécret"] } } });
    let refusal = classify(403, &body.to_string());
    assert_eq!((refusal.class, &refusal.error.unwrap()["metadata"]), (Filtered, &json!({})));
}

#[test]
fn a_400_about_the_account_is_not_the_callers_fault() {
    assert_all(
        Auth,
        &[
            (400, saying("API key expired.")),
            (400, saying("User location is not supported.")),
            (400, anthropic("invalid_request_error", "Your organization has been disabled.")),
            (400, detailed("organization_on_hold")),
            (400, detailed("cmek_key_disabled")),
            (400, detailed("inference_geo_required")),
        ],
    );
}

#[test]
fn wrong_keys_are_known_under_any_status() {
    assert_all(
        Auth,
        &[
            (401, r#"{"detail":"Unauthorized"}"#.into()),
            (403, "<html>Forbidden</html>".into()),
            (400, format!("[{}]", saying("Please pass a valid API key."))),
        ],
    );
}

#[test]
fn a_wrong_model_or_url_may_succeed_elsewhere() {
    assert_all(
        UnknownModel,
        &[
            (404, String::new()),
            (403, coded("model_not_found")),
            (400, coded("model_decommissioned")),
            (400, coded("unknown_model")),
            (400, r#"{"object":"error","message":"No.","type":"invalid_model","code":"1500"}"#.into()),
            (400, json!({ "error": { "code": 400, "availability": { "code": "wrong_endpoint" } } }).to_string()),
            (400, saying("Model Not Exist")),
            (400, saying("The supported API model names are a and b.")),
            (400, saying("shop/c is not a valid model ID")),
            (308, String::new()),
        ],
    );
    assert!(classify(301, "<html>Moved</html>").message.contains("baseURL"));
}

#[test]
fn overload_is_known_under_any_status() {
    assert_all(
        Overloaded,
        &[
            (408, String::new()),
            (400, detailed("request_body_timeout")),
            (498, saying("Flex tier is full")),
            (500, saying("Oops")),
            (503, coded("server_is_overloaded")),
            (503, r#"{"error":"server busy"}"#.into()),
            (529, anthropic("overloaded_error", "Overloaded")),
            (429, saying("Service tier capacity exceeded for this model.")),
            (429, saying("The system is experiencing high demand.")),
        ],
    );
}

#[test]
fn other_4xx_are_the_callers_fault_whatever_the_echoed_prompt_says() {
    let echo = r#"{"detail":[{"loc":["body",0],"msg":"Wrong","input":"what is the maximum context length? \ud83d"}]}"#;
    assert_all(
        BadRequest,
        &[
            (400, saying("No.")),
            (400, coded("invalid_prompt")),
            (400, detailed("image_dimensions_too_large")),
            (404, with_metadata(json!({ "error_type": "image_not_found" }))),
            (413, String::new()),
            (422, echo.into()),
        ],
    );
    assert_eq!(classify(422, echo).error, Some(json!({ "detail": [{ "loc": ["body", 0], "msg": "Wrong" }] })));
}

#[test]
fn an_error_inside_a_200_goes_by_its_code_or_type() {
    for (body, class, status) in [
        (r#"{"error":{"code":429,"message":"Slow"}}"#.into(), RateLimit, 429),
        (r#"{"choices":[{"error":{"code":"402","message":"Pay"}}]}"#.into(), Quota, 402),
        (r#"{"error":{"code":1300,"message":"Odd"}}"#.into(), Overloaded, 200),
        (r#"{"type":"error","code":"rate_limit_exceeded","message":"Slow"}"#.into(), RateLimit, 200),
        (anthropic("rate_limit_error", "Slow"), RateLimit, 200),
        (anthropic("overloaded_error", "Busy"), Overloaded, 200),
        (anthropic("authentication_error", "Who?"), Auth, 200),
        (anthropic("billing_error", "Pay"), Quota, 200),
        (anthropic("invalid_request_error", "No"), BadRequest, 200),
        (coded("insufficient_quota"), Quota, 200),
        (coded("model_not_found"), UnknownModel, 200),
        (saying("prompt is too long"), ContextTooLong, 200),
        (saying("Something broke"), Overloaded, 200),
    ] {
        let refusal = classify(200, &body);
        assert_eq!((refusal.class, refusal.status), (class, status), "{body}");
    }
}

#[test]
fn the_message_is_the_providers_words_or_a_description() {
    for (body, message) in [
        ("\u{feff}{\"error\":\"No such thing\"}", "No such thing"),
        (r#"{"error":{"code":"only_a_code"}}"#, "only_a_code"),
        (
            r#"{"message":{"detail":[{"type":"extra_forbidden","loc":["body","store"]}]}}"#,
            "body.store: extra_forbidden",
        ),
        (r#"{"error":{"message":"Upstream","metadata":{"raw":"{\"message\":\"Busy\"}"}}}"#, "Upstream: Busy"),
        (r#"{"error":{"message":"half \ud83d"}}"#, "half \u{fffd}"),
        ("no healthy upstream\n", "no healthy upstream"),
        (" \n", "the reply was empty"),
        ("<!doctype html><p>Bad gateway", "the reply was an HTML page, not JSON"),
        ("\u{1}\u{fffd} x", "the reply was not JSON"),
        ("[1]", "the reply was JSON with no error message"),
        (r#"{"error":{"mess"#, "the reply's JSON was cut off, malformed or nested over 256 deep"),
    ] {
        assert_eq!(classify(502, body).message, message);
    }
}

#[test]
fn a_huge_error_is_cut_down_and_keeps_its_code() {
    let body =
        json!({ "error": { "list": vec!["item"; 20_000], "message": "é".repeat(100_000), "code": "content_filter" } });
    let refusal = classify(400, &body.to_string());
    assert_eq!((refusal.class, refusal.message.chars().count()), (Filtered, 501));
    assert!(refusal.error.unwrap().to_string().len() < 32 * 1024);
}

#[test]
fn reported_replies_get_their_class() {
    let rows = include_str!("reports.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut wrong = Vec::new();
    for row in rows {
        let [class, _, status, code, words] = row.splitn(5, '|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("not five columns: {row}");
        };
        let is_body = words.starts_with('{') || words.ends_with("</html>");
        let body =
            if is_body { words.into() } else { json!({ "error": { "message": words, "code": code } }).to_string() };
        let found = format!("{:?}", classify_reply(status.parse().unwrap(), &HeaderMap::new(), &body).class);
        if found != class {
            wrong.push(format!("{found}, not {row}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn with_header(status: u16, name: &'static str, value: &str, body: &str) -> Refusal {
    classify_reply(status, &HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]), body)
}

#[test]
fn a_challenge_for_browsers_is_not_a_wrong_key() {
    assert_eq!(with_header(403, "cf-mitigated", "challenge", "<html>Wait</html>").class, Overloaded);
    assert_eq!(with_header(403, "server", "cloudflare", "<html>Forbidden</html>").class, Auth);
}

#[test]
fn advice_on_retrying_is_kept_beside_the_class() {
    for (value, advice) in [("true", Some(true)), ("false", Some(false)), ("maybe", None)] {
        let refusal = with_header(400, "x-should-retry", value, &saying("No."));
        assert_eq!((refusal.class, refusal.should_retry), (BadRequest, advice));
    }
}

#[test]
fn minimax_keeps_its_words_and_its_success_code_is_no_error() {
    let reply = |code: u32, words: &str| {
        classify(
            200,
            &json!({ "choices": null, "base_resp": { "status_code": code, "status_msg": words } }).to_string(),
        )
    };
    let refusal = reply(1008, "insufficient balance");
    assert_eq!((refusal.class, refusal.message.as_str()), (Quota, "insufficient balance"));
    assert_eq!(reply(1002, "rate limit exceeded").class, RateLimit);
    assert_eq!(reply(0, "success").error, None);
}

#[test]
fn a_caller_cannot_pick_the_class_by_what_is_quoted_back() {
    for words in
        ["insufficient balance", "it's overloaded", "incorrect API key", "prompt too long", "rate limit reached"]
    {
        for message in [
            format!("Invalid value: '{words}'. Supported values are: 'low' and 'high'."),
            format!("`role` has the unknown variant `{words}`"),
            format!("\"{words}\" is not a tool"),
            format!("Gateway: {}", saying(&format!("Invalid value: '{words}'"))),
        ] {
            assert_eq!(classify(400, &saying(&message)).class, BadRequest, "{message}");
        }
    }
    assert_eq!(classify(400, &saying("Not enough arguments for tool get_balance")).class, BadRequest);
    assert_eq!(classify(400, &saying(&format!("Gateway: {}", saying("prompt is too long")))).class, ContextTooLong);
}

#[test]
fn talk_of_policy_is_told_from_the_names_of_fields() {
    for (status, body, cites_policy) in [
        (451, String::new(), true),
        (400, saying("Not allowed by your organization's policy."), true),
        (400, saying("Rejected for safety reasons"), true),
        (422, saying("Guardrail 7 intervened"), true),
        (400, coded("moderation_blocked"), true),
        (400, saying("safety_identifier: Extra inputs are not permitted"), false),
        (400, saying("Invalid schema for function 'policy'"), false),
        (400, saying("No."), false),
    ] {
        assert_eq!(classify(status, &body).cites_policy, cites_policy, "{body}");
    }
}

#[test]
fn each_way_of_stating_the_sizes_is_read() {
    for (message, prompt) in [
        ("Range of input length should be [1, 8192]", None),
        ("Your request exceeded model token limit: 8192 (requested: 9500)", None),
        ("Input length (9000) exceeds model's maximum context length (8192).", Some(9000)),
        ("Input length 9000 exceeds the maximum allowed input length of 8192 tokens.", Some(9000)),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", Some(9000)),
        ("prompt token count of 9000 exceeds the limit of 8192", Some(9000)),
        ("Prompt has 9000 tokens, but the configured context size is 8192 tokens", Some(9000)),
        ("`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens", Some(9000)),
    ] {
        assert_eq!(classify(400, &saying(message)).context, Some(ContextSize { window: 8192, prompt }), "{message}");
    }
    assert_eq!(classify(400, &saying("prompt too long; exceeded max context length by 900 tokens")).context, None);
}
