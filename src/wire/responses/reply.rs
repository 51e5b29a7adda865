//! What a response says.

use crate::wire::classify::Refusal;
use crate::wire::format::Outline;
use crate::wire::json::{Object, Raw};
use crate::wire::reply::{self, holds_arguments};
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

pub fn check(text: &str) -> Result<Option<TokenUsage>, Box<Refusal>> {
    let response = reply::open(text)?;
    Stop::check("status", stop_reason(&response))?;
    if response.at("output").listed().is_none() {
        return Err(reply::lacks(&response, text, "output"));
    }
    Ok(TokenUsage::read(response.at("usage")))
}

/// Its status, or why it is incomplete.
pub fn stop_reason<'a>(response: &Object<'a>) -> &'a str {
    match (response.at("status").word(), response.at("incomplete_details").at("reason").word()) {
        ("incomplete", "") => "max_output_tokens",
        ("incomplete", reason) => reason,
        (status, _) => status,
    }
}

pub fn outline(answer: &str) -> Outline<'_> {
    let response = Raw(answer).object();
    let (id, model) = (response.at("id").word(), response.at("model").word());
    let mut outline = Outline { id, model, stop_reasons: vec![stop_reason(&response)], ..Outline::default() };
    for item in response.at("output").items().into_iter().map(Raw::object) {
        match item.at("type").word() {
            "message" => outline.text.extend(item.at("content").items().iter().map(|part| part.at("text").word())),
            "function_call" => outline.calls.push(holds_arguments(item.at("arguments"))),
            kind => outline.has_media |= kind == "image_generation_call",
        }
    }
    outline
}
