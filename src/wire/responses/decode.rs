//! Responses events as deltas.

use std::collections::HashSet;

use super::reply::stop_reason;
use crate::wire::json::{Object, Raw};
use crate::wire::neutral::{Decoder, Delta};
use crate::wire::stop::Stop;

#[derive(Default)]
pub struct EventDecoder {
    started_calls: HashSet<u64>,
    /// The items whose words came in deltas. Some hosts give them only in the finished item.
    streamed: HashSet<u64>,
    finished_items: u64,
}

impl Decoder for EventDecoder {
    fn read(&mut self, event: &str, on_delta: &mut dyn FnMut(Delta)) {
        let event = Raw(event).object();
        let (index, piece) =
            (event.at("output_index").count().unwrap_or(self.finished_items), event.at("delta").word());
        if !piece.is_empty() {
            self.streamed.insert(index);
        }
        match event.at("type").word().trim_start_matches("response.") {
            "output_text.delta" => on_delta(Delta::Text(piece)),
            "refusal.delta" => on_delta(Delta::Refusal(piece)),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => on_delta(Delta::Reasoning(piece)),
            "function_call_arguments.delta" => on_delta(Delta::Arguments { index, piece }),
            "output_item.added" => self.start_item(index, &event.at("item").object(), on_delta),
            "output_item.done" => self.end_item(index, &event.at("item").object(), on_delta),
            kind @ ("created" | "completed" | "incomplete") => {
                let response = event.at("response").object();
                on_delta(Delta::Start { id: response.at("id").word(), model: response.at("model").word() });
                if kind != "created" {
                    for (index, item) in (0..).zip(response.at("output").items()).skip(self.finished_items as usize) {
                        self.end_item(index, &item.object(), on_delta);
                    }
                    on_delta(Delta::Stop(Stop::of(stop_reason(&response))));
                }
            }
            _ => {}
        }
    }
}

impl EventDecoder {
    fn start_item(&mut self, index: u64, item: &Object, on_delta: &mut dyn FnMut(Delta)) {
        if item.at("type").word() == "function_call" && self.started_calls.insert(index) {
            on_delta(Delta::Call { index, id: item.at("call_id").word(), name: item.at("name").word() });
        }
    }

    fn end_item(&mut self, index: u64, item: &Object, on_delta: &mut dyn FnMut(Delta)) {
        self.start_item(index, item, on_delta);
        self.finished_items += 1;
        if self.streamed.insert(index) {
            on_delta(Delta::Arguments { index, piece: item.at("arguments").word() });
            let is_message = item.at("type").word() == "message";
            for part in [item.at("summary").items(), item.at("content").items()].concat() {
                let text = part.at("text").word();
                on_delta(if is_message { Delta::Text(text) } else { Delta::Reasoning(text) });
                on_delta(Delta::Refusal(part.at("refusal").word()));
            }
        }
        on_delta(Delta::CallEnd { index });
    }
}
