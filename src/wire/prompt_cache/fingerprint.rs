//! A long prompt as its caller wrote it, reduced to hashes.

use std::time::Duration;

use super::walk::{Block, Point, Walk, thin_out};
use crate::policy::prompt_cache::{LEAST_TOKENS, LIFETIME, Prefix};
use crate::wire::request::{Operation, Request};

const PREAMBLE: [&str; 5] = ["tools", "functions", "system", "instructions", "systemInstruction"];
const CONVERSATION: [&str; 3] = ["messages", "input", "contents"];
/// A program may add a few turns of its own between two calls.
const EARLIER_TURNS: usize = 4;
const LONG_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Fingerprint {
    /// From the shortest that can be cached to the whole prompt.
    pub prefixes: Box<[Prefix]>,
    /// Through the last user message before the model first spoke.
    pub opening: u64,
    /// Names this turn: the prompt through the model's last words, or else the opening. What follows those is left out,
    /// as programs put context there that the next turn lacks.
    pub turn: Prefix,
    /// The names that the turns before it had, the latest first. Prompts that only share their examples have none in
    /// common that was ever sent.
    pub earlier_turns: Box<[Prefix]>,
    /// The caller has set cache marks.
    pub has_marks: bool,
    pub lifetime: Duration,
}

impl Fingerprint {
    pub fn is_wanted_for(request: &Request) -> bool {
        request.prompt_tokens() >= LEAST_TOKENS && request.operation() == Operation::Chat
    }

    /// None if no part of the prompt is long enough to be cached.
    pub fn of(request: &Request) -> Option<Self> {
        let (mut walk, mut ends, mut turns) = (Walk::default(), Vec::new(), Turns::default());
        for json in PREAMBLE.iter().filter_map(|name| request.field(name)) {
            // A system prompt may be a list of texts, the first of which is shared.
            walk.through(json, |block| ends.extend((block.kind == "text").then_some(block.end)));
            ends.push(walk.point);
        }
        for json in CONVERSATION.iter().filter_map(|name| request.field(name)) {
            walk.through(json, |block| {
                ends.push(block.end);
                turns.add(&block);
            });
            ends.push(walk.point);
        }

        let prefix = |point: Point| point.prefix(walk.point, request.prompt_tokens());
        let mut prefixes = ends.into_iter().map(|end| (prefix(end), ())).collect();
        thin_out(&mut prefixes);
        let opening = turns.opening.unwrap_or(walk.point);
        let mut names = turns.answers.into_iter().rev().chain([opening]).map(prefix);
        let is_kept_long = walk.has_hour_mark
            || request.body().at("cache_control").at("ttl").word() == "1h"
            || request.body().at("prompt_cache_retention").word() == "24h";
        Some(Self {
            prefixes: Some(prefixes).filter(|it| !it.is_empty())?.into_iter().map(|(prefix, ())| prefix).collect(),
            opening: opening.hash,
            turn: names.next()?,
            earlier_turns: names.take(EARLIER_TURNS).collect(),
            has_marks: walk.has_marks || !request.body().at("cache_control").is_blank(),
            lifetime: if is_kept_long { LONG_LIFETIME } else { LIFETIME },
        })
    }

    pub fn whole(&self) -> Prefix {
        self.prefixes[self.prefixes.len() - 1]
    }
}

#[derive(Default)]
struct Turns {
    opening: Option<Point>,
    /// The end of each of the model's turns that something follows.
    answers: Vec<Point>,
    latest_answer: Option<Point>,
}

impl Turns {
    fn add(&mut self, block: &Block) {
        let is_models = match block.role {
            _ if block.is_part => return,
            // The items of Responses have only a type.
            "" => !(block.kind.is_empty() || block.kind.ends_with("_output") || block.kind.ends_with("_response")),
            role => role == "assistant" || role == "model",
        };
        if is_models {
            self.latest_answer = Some(block.end);
            return;
        }
        self.answers.extend(self.latest_answer.take());
        if self.answers.is_empty() && matches!(block.role, "user" | "") {
            self.opening = Some(block.end);
        }
    }
}
