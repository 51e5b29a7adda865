//! A Responses stream is whole only at its last event.

use super::reply::stop_reason;
use crate::wire::format::{EventKind, EventReader, is_keep_alive};
use crate::wire::reply;
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

#[derive(Default)]
pub struct Events {
    is_complete: bool,
    usage: Option<TokenUsage>,
}

impl Events {
    fn judge(&mut self, data: &str) -> EventKind {
        let event = match reply::open(data) {
            Ok(event) => event,
            // Some gateways add it, even to a stream that was cut.
            Err(_) if data == "[DONE]" => return EventKind::KeepAlive,
            Err(refusal) => return EventKind::Failed(refusal),
        };
        let response = event.at("response").object();
        self.usage = TokenUsage::read(response.at("usage")).or(self.usage);
        if response.has("error") {
            return EventKind::Failed(reply::refusal_in(data));
        }
        let kind = event.at("type").word();
        match kind.strip_prefix("response.").unwrap_or_default() {
            "failed" | "cancelled" => {
                EventKind::Failed(reply::broken("the provider reported that the response failed"))
            }
            "completed" | "incomplete" => {
                let ending = Stop::check("status", stop_reason(&response));
                self.is_complete = ending.is_ok();
                ending.map_or_else(EventKind::Failed, |()| EventKind::Last)
            }
            "created" | "queued" | "in_progress" => EventKind::Preamble,
            "output_item.done" if event.at("item").at("type").word() == "reasoning" => EventKind::Preamble,
            "output_item.added" | "content_part.added" | "reasoning_summary_part.added" => EventKind::Preamble,
            _ if is_keep_alive(kind) => EventKind::KeepAlive,
            _ if kind.is_empty() => reply::complaint(&event, data).map_or(EventKind::KeepAlive, EventKind::Failed),
            _ => EventKind::Content,
        }
    }
}

impl EventReader for Events {
    fn read(&mut self, data: &str, emit: &mut dyn FnMut(&str, EventKind)) {
        emit(data, self.judge(data));
    }

    fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn usage(&self) -> Option<TokenUsage> {
        self.usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::classify::Class;

    #[test]
    fn a_stream_is_whole_only_at_its_last_event() {
        for last in ["completed", "incomplete"] {
            let mut events = Events::default();
            let created = r#"{"type":"response.created","response":{"error":null,"usage":null}}"#;
            assert_eq!(events.judge(created), EventKind::Preamble);
            assert_eq!(events.judge(r#"{"type":"keepalive"}"#), EventKind::KeepAlive);
            assert_eq!(events.judge(r#"{"type":"response.output_text.delta","delta":"Hi"}"#), EventKind::Content);
            assert_eq!(events.judge(r#"{"type":"vendor.note"}"#), EventKind::Content);
            assert!(!events.is_complete());
            let usage = r#"{"input_tokens":3,"output_tokens":4,"input_tokens_details":{"cached_tokens":2}}"#;
            let event = format!(r#"{{"type":"response.{last}","response":{{"usage":{usage}}}}}"#);
            assert_eq!(events.judge(&event), EventKind::Last);
            assert!(events.is_complete());
            assert_eq!(
                events.usage(),
                Some(TokenUsage { input: 3, output: 4, cached_input: 2, ..TokenUsage::default() })
            );
        }
    }

    #[test]
    fn a_stream_fails_with_its_own_error() {
        for (data, class) in [
            (
                r#"{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded","message":"Slow"}}}"#,
                Class::RateLimit,
            ),
            (r#"{"type":"response.failed","response":{"error":null}}"#, Class::Overloaded),
            (r#"{"type":"error","code":"insufficient_quota","message":"Pay"}"#, Class::Quota),
        ] {
            assert!(matches!(Events::default().judge(data), EventKind::Failed(it) if it.class == class), "{data}");
        }
    }
}
