//! Turns a stream's bytes into OpenAI chunks, and tells a whole stream from one that was cut.

use serde::de::IgnoredAny;

use crate::engine::attempt::{Fault, StreamWish};
use crate::net::{MAX_RESPONSE_BYTES, NetError};
use crate::wire::answer::{Shape, TokenUsage};
use crate::wire::anthropic::StreamTranslator;
use crate::wire::assemble::Assembler;
use crate::wire::catalog::Api;
use crate::wire::chunks::{Chunk, ChunkReader};
use crate::wire::sse::SseParser;

pub struct Events {
    /// Joined by a comma and a line feed, and free of other line feeds.
    pub unsent: String,
    pub end: Option<Result<(), Fault>>,
    parser: Option<(SseParser, Option<StreamTranslator>)>,
    reader: ChunkReader,
    wish: StreamWish,
    /// Dropped when the stream outgrows what a plain answer may be.
    assembler: Option<Assembler>,
    bytes: usize,
    has_content: bool,
}

impl Events {
    pub fn new(api: Api, shape: Shape, wish: StreamWish) -> Self {
        Self {
            unsent: String::new(),
            end: None,
            parser: Some((SseParser::new(MAX_RESPONSE_BYTES), (api == Api::Anthropic).then(StreamTranslator::default))),
            reader: ChunkReader::new(shape),
            wish,
            assembler: (shape == Shape::Chat).then(Assembler::default),
            bytes: 0,
            has_content: false,
        }
    }

    /// True if the bytes held content.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        let Some((mut parser, mut translator)) = self.parser.take() else { return false };
        match parser.feed(bytes, &mut |data| self.translate(&mut translator, data)) {
            Ok(()) => self.parser = Some((parser, translator)),
            Err(_) => _ = self.end.get_or_insert(Err(NetError::TooLarge.into())),
        }
        std::mem::take(&mut self.has_content)
    }

    /// The body has ended. True if its last event, which lacked a blank line, held content.
    pub fn close(&mut self) -> bool {
        if let Some((mut parser, mut translator)) = self.parser.take() {
            parser.finish(&mut |data| {
                // Half an event is a cut, not something that the provider said.
                if data.trim() == "[DONE]" || serde_json::from_str::<IgnoredAny>(data).is_ok() {
                    self.translate(&mut translator, data);
                }
            });
        }
        self.stop(Fault::Cut);
        std::mem::take(&mut self.has_content)
    }

    pub fn stop(&mut self, fault: Fault) {
        self.end.get_or_insert(if self.reader.is_complete() { Ok(()) } else { Err(fault) });
    }

    pub fn usage(&self) -> Option<TokenUsage> {
        self.reader.usage()
    }

    pub fn completion(&self) -> Option<String> {
        self.assembler.as_ref().map(Assembler::finish)
    }

    fn translate(&mut self, translator: &mut Option<StreamTranslator>, data: &str) {
        match translator {
            Some(translator) => translator.translate(data, &mut |data| self.accept(data)),
            None => self.accept(data),
        }
    }

    fn accept(&mut self, data: &str) {
        if self.end.is_some() {
            return;
        }
        let usage_before = self.reader.usage();
        let is_shown = match self.reader.read(data) {
            Chunk::Content => {
                self.has_content = true;
                true
            }
            Chunk::Preamble => !self.wish.hides_usage || self.reader.usage() == usage_before,
            Chunk::Skip => return,
            Chunk::Done => return self.end = Some(Ok(())),
            Chunk::Failed(refusal) => {
                return self.end = Some(Err(Fault::Refused { refusal, retry_after: None, request_id: None }));
            }
        };
        self.bytes = self.bytes.saturating_add(data.len());
        self.assembler.take_if(|_| self.bytes > MAX_RESPONSE_BYTES);
        if let Some(assembler) = &mut self.assembler {
            assembler.push(data);
        }
        if is_shown {
            if !self.unsent.is_empty() {
                self.unsent.push_str(",\n");
            }
            // In valid JSON a line feed can only be white space.
            self.unsent.extend(data.split('\n'));
        }
    }
}
