//! Keeps an error inside a 200 from passing for an answer. One pass serves whole answers and stream events alike.

use super::answer::TokenUsage;
use super::classify::{Refusal, classify};
use super::scan::{Raw, Scanner};

/// With these, the text so far is not an answer.
const FAILING_FINISH_REASONS: &[&str] =
    &["error", "insufficient_system_resource", "aborted", "abort", "schema_enforcement_failed"];

/// What decisions need to know of one JSON object from a provider.
#[derive(Default)]
pub struct Envelope<'a> {
    pub kind: &'a str,
    pub object: &'a str,
    pub usage: Option<TokenUsage>,
    pub choices: Option<Choices<'a>>,
    /// There is a list of objects under `data`.
    pub has_data: bool,
    has_error: bool,
    has_complaint: bool,
}

#[derive(Default)]
pub struct Choices<'a> {
    /// One bit for each index; 128 is the most choices that OpenAI allows.
    pub seen: u128,
    pub finished: u128,
    pub has_message: bool,
    pub has_delta: bool,
    has_error: bool,
    failing_reason: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    /// `None` unless `text` is exactly one JSON object.
    pub fn read(text: &'a str) -> Option<Self> {
        let mut json = Scanner::new(text);
        let mut envelope = Self::default();
        (json.peek() == b'{').then_some(())?;
        json.fields(|json, name| envelope.read_field(json, name))?;
        json.is_at_end().then_some(envelope)
    }

    /// The failure that this object, read from `text`, reports.
    pub fn failure(&self, text: &str) -> Option<Refusal> {
        let choices = self.choices.as_ref();
        if self.has_error
            || self.kind == "error"
            || self.object == "error"
            || choices.is_some_and(|choices| choices.has_error)
        {
            return Some(classify(200, text));
        }
        let reason = choices?.failing_reason?;
        Some(Refusal::broken(format!("the provider broke off its answer with finish_reason \"{reason}\"")))
    }

    /// For an object that is not the expected answer: a flat error, such as `{"detail": "Busy"}`.
    pub fn complaint(&self, text: &str) -> Option<Refusal> {
        self.has_complaint.then(|| classify(200, text))
    }

    fn read_field(&mut self, json: &mut Scanner<'a>, name: &str) -> Option<()> {
        match name {
            "type" => self.kind = json.value()?.escaped().unwrap_or_default(),
            "object" => self.object = json.value()?.escaped().unwrap_or_default(),
            "choices" if json.peek() == b'[' => self.choices.insert(Choices::default()).read(json)?,
            "choices" => json.skip().map(|()| self.choices = None)?,
            "data" => self.has_data = json.value()?.listed().is_some_and(|items| items.starts_with('{')),
            "message" | "msg" | "detail" => self.has_complaint |= !json.value()?.is_blank(),
            "x_groq" | "response" => json.fields(|json, name| self.read_outcome(json, name))?,
            _ => self.read_outcome(json, name)?,
        }
        Some(())
    }

    #[inline]
    fn read_outcome(&mut self, json: &mut Scanner<'a>, name: &str) -> Option<()> {
        match name {
            "error" => self.has_error |= !json.value()?.is_blank(),
            "usage" => self.usage = read_usage(json)?.or(self.usage),
            _ => json.skip()?,
        }
        Some(())
    }
}

impl<'a> Choices<'a> {
    fn read(&mut self, json: &mut Scanner<'a>) -> Option<()> {
        let mut position = 0;
        json.items(|json| {
            let mut index = position;
            let mut reason = "";
            json.fields(|json, name| {
                match name {
                    "index" => index = json.value()?.count().unwrap_or(position),
                    "finish_reason" => reason = json.value()?.escaped().unwrap_or_default(),
                    "message" => self.has_message |= json.value()?.0.starts_with('{'),
                    // Any field but the role counts, so that a new kind of output is never held back.
                    "delta" => json.fields(|json, name| {
                        json.value().map(|value| self.has_delta |= name != "role" && !value.is_blank())
                    })?,
                    "text" => self.has_delta |= !json.value()?.is_blank(),
                    "error" => self.has_error |= !json.value()?.is_blank(),
                    _ => json.skip()?,
                }
                Some(())
            })?;
            let bit = 1 << index.min(127);
            self.seen |= bit;
            if !reason.is_empty() {
                self.finished |= bit;
                self.failing_reason =
                    self.failing_reason.or(FAILING_FINISH_REASONS.contains(&reason).then_some(reason));
            }
            position += 1;
            Some(())
        })
    }
}

fn read_usage(json: &mut Scanner) -> Option<Option<TokenUsage>> {
    let (mut input, mut output, mut total) = (None, None, None);
    json.fields(|json, name| {
        let count = match name {
            "prompt_tokens" | "input_tokens" => &mut input,
            "completion_tokens" | "output_tokens" => &mut output,
            "total_tokens" => &mut total,
            _ => return json.skip(),
        };
        // Gateways send both spellings, one of them as zero.
        *count = json.value().map(Raw::count)?.max(*count);
        Some(())
    })?;
    // Some providers count a model's thinking, which is billed as output, only in the total.
    let output = output.max(total.zip(input).and_then(|(total, input)| total.checked_sub(input)));
    Some(input.or(output).map(|_| TokenUsage { input: input.unwrap_or(0), output: output.unwrap_or(0) }))
}
