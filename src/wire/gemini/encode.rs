//! What a fallback says, as one reply. Nothing else is translated into this format.

use crate::wire::classify::Refusal;
use crate::wire::neutral::{Delta, Encoder};
use crate::wire::stop::Stop;
use crate::wire::usage::TokenUsage;

#[derive(Default)]
pub struct TextEncoder {
    model: String,
    text: String,
}

impl Encoder for TextEncoder {
    fn write(&mut self, delta: Delta, _: &mut dyn FnMut(&str)) {
        match delta {
            Delta::Start { model, .. } => self.model = model.into(),
            Delta::Text(text) | Delta::Refusal(text) => self.text.push_str(text),
            _ => {}
        }
    }

    fn finish(&mut self, _: Stop, _: Option<TokenUsage>, emit: &mut dyn FnMut(&str)) -> Result<(), Box<Refusal>> {
        let Self { model, text } = self;
        let content = format!(r#"{{"role":"model","parts":[{{"text":"{text}"}}]}}"#);
        let candidate = format!(r#"{{"index":0,"content":{content},"finishReason":"STOP"}}"#);
        let usage = r#"{"promptTokenCount":0,"candidatesTokenCount":0,"totalTokenCount":0}"#;
        emit(&format!(r#"{{"candidates":[{candidate}],"usageMetadata":{usage},"modelVersion":"{model}"}}"#));
        Ok(())
    }
}
