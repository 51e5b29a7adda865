//! Random conversations and answers, round every pair of formats.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Map, Value, json};

use super::*;
use crate::wire::chat::Chat;
use crate::wire::classify::Class;
use crate::wire::format::Target;
use crate::wire::json::{escape, tree, unescape};
use crate::wire::messages::Messages;
use crate::wire::models::Model;
use crate::wire::neutral::{Content, Conversation, Media, Output, Part, Role, Schema, Tool, ToolChoice};
use crate::wire::responses::Responses;
use crate::wire::{APIS, Dialect, Request, catalog};

const FORMATS: [(&dyn Format, &str); 3] = [(&Chat, "openai"), (&Responses, "responses"), (&Messages, "anthropic")];

struct Random(ChaCha8Rng);

impl Random {
    fn seeded(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn maybe<T>(&mut self, value: T) -> Option<T> {
        (self.below(2) == 0).then_some(value)
    }

    fn text(&mut self) -> String {
        const PIECES: [&str; 8] = ["a", " é", "\n", "\"", "\\", "😀", "订单", "{\"id\":1}"];
        (0..self.below(6)).map(|_| PIECES[self.below(PIECES.len())]).chain(["."]).collect()
    }

    fn arguments(&mut self) -> String {
        self.maybe(()).map_or(json!({}), |()| json!({ "q": self.text(), "n": [self.below(9)] })).to_string()
    }

    fn said(&mut self) -> Part {
        let inline = |media_type: &str| Media::Inline { media_type: media_type.into(), base64: "QUJD".into() };
        Part::from(match self.below(6) {
            0 => Content::Image { source: inline("image/png"), detail: Value::Null },
            1 => Content::Image { source: Media::Link("https://shop.example/a.png".into()), detail: Value::Null },
            2 => Content::File { source: inline("application/pdf"), name: Some(self.text()) },
            _ => Content::Text(self.text()),
        })
    }

    fn schema(&mut self, is_strict: bool) -> Schema {
        let properties = json!({ "q": { "type": "string" } });
        let json =
            json!({ "type": "object", "properties": properties, "required": ["q"], "additionalProperties": false });
        Schema { json, description: None, is_strict }
    }

    /// One that every format can say.
    fn conversation(&mut self) -> Conversation {
        let mut it = Conversation { max_tokens: Some(16 + self.below(4000) as u64), ..Conversation::default() };
        let system = Content::Text(self.text()).into();
        it.push(Role::System, Vec::from_iter(self.maybe(system)));
        it.push(Role::User, (0..=self.below(3)).map(|_| self.said()).collect());
        for turn in 0..self.below(4) {
            let ids: Vec<_> = (0..self.below(4)).map(|call| format!("call_{turn}_{call}")).collect();
            if ids.is_empty() || self.below(2) == 0 {
                it.push(Role::Assistant, vec![Content::Text(self.text()).into()]);
            }
            let call =
                |id: &String| Content::Call { id: id.clone(), name: "find".into(), arguments: self.arguments() }.into();
            it.push(Role::Assistant, ids.iter().map(call).collect());
            for id in &ids {
                let parts = (0..self.below(2)).map(|_| Content::Text(self.text()).into()).collect();
                it.push(Role::User, vec![Content::Result { id: id.clone(), parts }.into()]);
            }
            it.push(Role::User, (0..self.below(2) + usize::from(ids.is_empty())).map(|_| self.said()).collect());
        }
        for name in ["find", "buy"].into_iter().take(self.below(3)) {
            let is_strict = self.below(2) == 0;
            let parameters = Schema { description: Some(self.text()), ..self.schema(is_strict) };
            it.tools.push(Tool { name: name.into(), parameters, cache_mark: Value::Null });
            it.tool_choice = match self.below(4) {
                0 => ToolChoice::None,
                1 => ToolChoice::Required,
                2 => ToolChoice::Named(name.into()),
                _ => ToolChoice::Auto,
            };
            it.one_call_at_a_time = it.tool_choice != ToolChoice::None && self.below(2) == 0;
        }
        if self.below(2) == 0 {
            it.output = Output::Schema { name: "answer".into(), schema: self.schema(true) };
        }
        (it.temperature, it.effort) = (self.maybe(0.25), self.maybe("medium".into()));
        it
    }
}

fn prepare(
    from: &'static dyn Format,
    body: &str,
    api: &str,
) -> Result<crate::wire::Prepared, crate::wire::Untranslatable> {
    let dialect = Dialect::new(APIS.iter().find(|it| it.name == api), catalog::by_host(""), Map::new());
    let dialect = dialect.without_responses().unwrap_or(dialect);
    dialect.prepare(&Request::new(from, Body::parse(body.into()).unwrap(), None), Some("claude-opus-4-6"))
}

#[test]
fn a_conversation_goes_round_every_pair_of_formats_unchanged() {
    let (profile, defaults, model) = (catalog::by_host(""), &Map::new(), Model::named("claude-opus-4-6"));
    let target = Target {
        profile,
        defaults,
        model_name: None,
        model,
        is_stream: false,
        has_alternative: false,
        asks_for_usage: false,
    };
    for seed in 0..150 {
        for (from, from_api) in FORMATS {
            let written = from.translator().unwrap().write_request(&mut Random::seeded(seed).conversation(), &target);
            let mut body = written.unwrap().body.to_string();
            let mut format = from;
            let others = FORMATS.into_iter().filter(|(_, api)| *api != from_api);
            for (to, api) in others.flat_map(|other| [other, (from, from_api)]) {
                (body, format) = (String::from_utf8(prepare(format, &body, api).unwrap().body.into()).unwrap(), to);
                let mut read = to.translator().unwrap().read_request(tree(&body).unwrap()).unwrap();
                read.extra.shift_remove("store");
                assert_eq!(read, Random::seeded(seed).conversation(), "seed {seed}, {from_api} and {api}");
            }
        }
    }
}

#[derive(Debug, Default, PartialEq)]
struct Said {
    text: String,
    calls: Vec<[String; 3]>,
    stop: Stop,
    usage: Option<TokenUsage>,
}

fn empty() -> Body {
    Body::parse("{}".into()).unwrap()
}

fn events_saying(said: &Said, format: &dyn Format) -> Vec<String> {
    let (mut encoder, mut events) = (format.answers().unwrap().encoder(&empty()), Vec::new());
    let emit = &mut |event: &str| events.push(event.to_owned());
    let pieces = |text: &str| text.chars().map(|it| escape(&it.to_string())).collect::<Vec<_>>();
    encoder.write(Delta::Start { id: "a", model: "m" }, emit);
    pieces(&said.text).iter().for_each(|piece| encoder.write(Delta::Text(piece), emit));
    for (index, [id, name, arguments]) in (0..).zip(&said.calls) {
        encoder.write(Delta::Call { index, id, name }, emit);
        pieces(arguments).iter().for_each(|piece| encoder.write(Delta::Arguments { index, piece }, emit));
        encoder.write(Delta::CallEnd { index }, emit);
    }
    encoder.finish(said.stop, said.usage, emit).unwrap();
    events
}

fn said_in(answer: &str, format: &dyn Format) -> Said {
    let mut said = Said { usage: format.read_reply(answer, &empty()).unwrap(), ..Said::default() };
    let mut decoder = format.translator().unwrap().decoder();
    for event in format.answers().unwrap().events_of(answer) {
        decoder.read(&event, &mut |delta| match delta {
            Delta::Text(text) => said.text.push_str(&unescape(text)),
            Delta::Call { id, name, .. } => said.calls.push([id, name, ""].map(String::from)),
            Delta::Arguments { piece, .. } if !piece.is_empty() => {
                said.calls.last_mut().unwrap()[2] += &unescape(piece)
            }
            Delta::Stop(stop) => said.stop = stop,
            _ => {}
        });
    }
    // Responses has no word for it.
    said.stop = if said.stop == Stop::End && !said.calls.is_empty() { Stop::ToolCalls } else { said.stop };
    said
}

fn translate_stream(events: &[String], from: &dyn Format, to: &dyn Format) -> (String, Option<EventKind>) {
    let mut translation = Translation::between(from, to, &empty()).unwrap();
    let (mut assembler, mut end) = (to.answers().unwrap().assembler(), None);
    let mut accept = |event: &str, kind| match kind {
        EventKind::Content | EventKind::Preamble => assembler.push(event),
        EventKind::Done | EventKind::Failed(_) => _ = end.get_or_insert(kind),
        _ => {}
    };
    events.iter().for_each(|event| translation.read(event, &mut accept));
    if translation.is_complete() {
        translation.close(&mut accept);
    }
    (assembler.finish(), end)
}

#[test]
fn an_answer_says_the_same_in_every_format_plain_or_streamed_and_a_cut_one_never_ends() {
    for seed in 0..40 {
        let mut random = Random::seeded(seed);
        let calls: Vec<_> =
            (0..random.below(4)).map(|at| [format!("c{at}"), "find".into(), random.arguments()]).collect();
        let stop =
            [Stop::Length, Stop::Filtered, if calls.is_empty() { Stop::End } else { Stop::ToolCalls }][random.below(3)];
        let usage = Some(TokenUsage {
            input: 90,
            output: 9,
            cached_input: 30,
            cache_write: 20,
            long_cache_write: 0,
            reasoning: 4,
        });
        let said = Said { text: random.text(), calls, stop, usage };
        for (from, from_api) in FORMATS {
            let events = events_saying(&said, from);
            let mut assembler = from.answers().unwrap().assembler();
            events.iter().for_each(|event| assembler.push(event));
            for (to, api) in FORMATS.into_iter().filter(|(_, api)| *api != from_api) {
                let plain = translate_whole(&assembler.finish(), from, to, &empty()).unwrap();
                let (streamed, end) = translate_stream(&events, from, to);
                assert_eq!(end, Some(EventKind::Done));
                assert_eq!(
                    [&said_in(&plain, to), &said_in(&streamed, to)],
                    [&said; 2],
                    "seed {seed}, {from_api} to {api}"
                );
                assert_eq!(translate_stream(&events[..random.below(events.len())], from, to).1, None);
            }
        }
    }
}

fn chunks(deltas: &[Value]) -> Vec<String> {
    let chunks = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta }] }).to_string());
    chunks.chain(["[DONE]".into()]).collect()
}

fn piece(index: u64, id: Option<&str>, arguments: &str) -> Value {
    json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": id.map(|_| "f"), "arguments": arguments } }] })
}

#[test]
fn interleaved_calls_come_out_one_after_another_with_ids_that_any_provider_takes() {
    let (id, text) = (Some("functions.f:0"), json!({ "content": "Hi" }));
    let events =
        chunks(&[piece(0, id, "{"), piece(1, id, r#"{"a""#), text, piece(0, None, "}"), piece(1, None, ":1}")]);
    for to in [&Messages as &dyn Format, &Responses] {
        let Said { text, calls, .. } = said_in(&translate_stream(&events, &Chat, to).0, to);
        assert_eq!([&text, &calls[0][2], &calls[1][2]], ["Hi", "{}", r#"{"a":1}"#]);
        assert!(calls[0][0] != calls[1][0] && calls.iter().all(|[id, ..]| ToolIds::Word.accepts(id)));
    }
}

#[test]
fn arguments_that_messages_cannot_hold_fail_the_answer() {
    let (_, end) = translate_stream(&chunks(&[piece(0, Some("a"), "{oops")]), &Chat, &Messages);
    assert!(matches!(end, Some(EventKind::Failed(it)) if it.class == Class::FailedGeneration));
}

#[test]
fn what_cannot_be_carried_is_refused_with_the_reason() {
    let hi = json!({ "role": "user", "content": "Hi" });
    for (from, body, reason) in [
        (&Messages as &dyn Format, json!({ "tools": [{ "type": "web_search_20250305", "name": "s" }] }), "tools[0]"),
        (&Messages, json!({ "messages": [hi], "inference_geo": "us" }), "inference_geo"),
        (&Messages, json!({ "messages": [hi, { "role": "assistant", "content": "{" }] }), "starts the answer"),
        (&Responses, json!({ "input": "Hi", "tools": [{ "type": "web_search" }] }), "tools[0]"),
        (&Responses, json!({ "input": [{ "type": "item_reference", "id": "msg_1" }] }), "input[0]: a stored item"),
        (&Responses, json!({ "input": "Hi", "previous_response_id": "resp_1" }), "previous response"),
    ] {
        let why = prepare(from, &body.to_string(), "openai").err().unwrap().0;
        assert!(why.contains(reason), "{why}");
    }
    let why = prepare(&Chat, &json!({ "messages": [hi], "stop": "END" }).to_string(), "responses").err().unwrap().0;
    assert!(why.contains("stop sequences"));
}

#[test]
fn another_vendors_switches_are_left_out_and_named() {
    let body = json!({
        "messages": [{ "role": "user", "content": "Hi" }],
        "reasoning": { "effort": "low" }, "provider": { "sort": "price" }, "thinking": { "type": "enabled" },
    });
    for (api, effort) in [("responses", "/reasoning/effort"), ("anthropic", "/output_config/effort")] {
        let prepared = prepare(&Chat, &body.to_string(), api).unwrap();
        assert_eq!(prepared.omitted, ["reasoning", "provider", "thinking"]);
        assert_eq!(serde_json::from_slice::<Value>(&prepared.body).unwrap().pointer(effort).unwrap(), "low");
    }
}
