//! Keeps a response the same whether it came whole or as a stream.

use crate::wire::format::Assembler;
use crate::wire::json::{Object, Raw, array, object, rewrite};

#[derive(Default)]
pub struct ResponseAssembler {
    response: String,
    /// Some hosts leave them out of the last event.
    items: Vec<String>,
}

impl Assembler for ResponseAssembler {
    fn push(&mut self, event: &str) {
        let event = Raw(event).object();
        if event.at("response").is_object() {
            event.at("response").0.clone_into(&mut self.response);
        } else if event.at("type").word() == "response.output_item.done" {
            self.items.push(event.at("item").0.into());
        }
    }

    fn finish(&self) -> String {
        let response = Raw(&self.response);
        if response.at("output").is_blank() {
            return rewrite(response, &[], &[("output", &array(self.items.iter().cloned()))]);
        }
        self.response.clone()
    }
}

/// Writes a response's events, which are numbered and say where they belong. All values are raw JSON.
#[derive(Default)]
pub struct EventWriter {
    sequence: u64,
    output_index: usize,
    content_index: usize,
    item_id: String,
}

type Emit<'a> = &'a mut dyn FnMut(&str);

impl EventWriter {
    pub fn start(&mut self, response: Raw, emit: Emit) {
        let unfinished =
            [("status", r#""in_progress""#), ("output", "[]"), ("usage", "null"), ("incomplete_details", "null")];
        let response = rewrite(response, &[], &unfinished);
        self.event("created", &[("response", &response)], emit);
        self.event("in_progress", &[("response", &response)], emit);
    }

    pub fn end(&mut self, response: Raw, emit: Emit) {
        let is_incomplete = response.at("status").word() == "incomplete";
        self.event(if is_incomplete { "incomplete" } else { "completed" }, &[("response", response.0)], emit);
    }

    pub fn start_item(&mut self, item: Raw, emit: Emit) {
        let emptied: &[_] = match item.at("type").word() {
            "message" => &[("status", r#""in_progress""#), ("content", "[]")],
            "function_call" => &[("status", r#""in_progress""#), ("arguments", r#""""#)],
            _ => &[],
        };
        (self.item_id, self.content_index) = (item.at("id").0.into(), 0);
        let index = self.output_index.to_string();
        self.event("output_item.added", &[("output_index", &index), ("item", &rewrite(item, &[], emptied))], emit);
    }

    pub fn end_item(&mut self, item: Raw, emit: Emit) {
        if item.at("type").word() == "function_call" {
            let fields = ["name", "arguments"].map(|name| (name, item.at(name).0));
            self.item_event("function_call_arguments.done", &fields, emit);
        }
        self.event("output_item.done", &[("output_index", &self.output_index.to_string()), ("item", item.0)], emit);
        self.output_index += 1;
    }

    pub fn arguments(&mut self, piece: &str, emit: Emit) {
        self.item_event("function_call_arguments.delta", &[("delta", piece)], emit);
    }

    pub fn start_part(&mut self, part: Raw, emit: Emit) {
        let (_, field) = kind_of(&part.object());
        self.part_event("content_part.added", &[("part", &rewrite(part, &[], &[(field, r#""""#)]))], emit);
    }

    /// `kind` is the part's type.
    pub fn text(&mut self, kind: &str, piece: &str, emit: Emit) {
        self.part_event(&format!("{kind}.delta"), &[("delta", piece), ("logprobs", "[]")], emit);
    }

    pub fn end_part(&mut self, part: Raw, emit: Emit) {
        let (kind, field) = kind_of(&part.object());
        self.part_event(&format!("{kind}.done"), &[(field, part.at(field).0), ("logprobs", "[]")], emit);
        self.part_event("content_part.done", &[("part", part.0)], emit);
        self.content_index += 1;
    }

    fn part_event(&mut self, kind: &str, fields: &[(&str, &str)], emit: Emit) {
        self.item_event(kind, &[&[("content_index", &*self.content_index.to_string())], fields].concat(), emit);
    }

    fn item_event(&mut self, kind: &str, fields: &[(&str, &str)], emit: Emit) {
        let (id, index) = (self.item_id.clone(), self.output_index.to_string());
        self.event(kind, &[&[("item_id", &*id), ("output_index", &index)], fields].concat(), emit);
    }

    fn event(&mut self, kind: &str, fields: &[(&str, &str)], emit: Emit) {
        let (kind, sequence) = (format!("\"response.{kind}\""), self.sequence.to_string());
        self.sequence += 1;
        emit(&object([("type", &*kind), ("sequence_number", &sequence)].iter().chain(fields).copied()));
    }
}

/// A part's type, and the field that has its words.
pub fn kind_of(part: &Object) -> (&'static str, &'static str) {
    if part.at("type").word() == "refusal" { ("refusal", "refusal") } else { ("output_text", "text") }
}

pub fn events_of(answer: &str) -> Vec<String> {
    let (response, mut writer, mut events) = (Raw(answer), EventWriter::default(), Vec::new());
    let emit = &mut |event: &str| events.push(event.to_owned());
    writer.start(response, emit);
    for item in response.at("output").items() {
        let fields = item.object();
        writer.start_item(item, emit);
        if fields.at("type").word() == "function_call" {
            writer.arguments(fields.at("arguments").0, emit);
        }
        for part in fields.at("content").items().into_iter().filter(|_| fields.at("type").word() == "message") {
            let (kind, field) = kind_of(&part.object());
            writer.start_part(part, emit);
            writer.text(kind, part.at(field).0, emit);
            writer.end_part(part, emit);
        }
        writer.end_item(item, emit);
    }
    if !matches!(response.at("status").word(), "queued" | "in_progress") {
        writer.end(response, emit);
    }
    events
}
