//! Reads a provider's stream as OpenAI chunks. A stream that stops early must never look like a short answer.

use std::time::Duration;

use super::attempt::{Fault, StreamWish};
use super::lane::Permit;
use crate::provider::answer::{Shape, TokenUsage};
use crate::provider::anthropic::StreamTranslator;
use crate::provider::assemble::Assembler;
use crate::provider::catalog::Api;
use crate::provider::chunks::{Chunk, ChunkReader};
use crate::provider::http::{Body, MAX_RESPONSE_BYTES, WireError};
use crate::provider::sse::SseParser;

/// How long the end of the body may lag behind `[DONE]` before the connection is closed rather than reused.
const LINGER: Duration = Duration::from_secs(1);

pub struct OpenStream {
    pub permit: Permit,
    /// None once it has been read to its end.
    body: Option<Body>,
    events: SseParser,
    translator: Option<StreamTranslator>,
    chunks: Chunks,
}

struct Chunks {
    reader: ChunkReader,
    wish: StreamWish,
    /// Joined by a comma and a line feed, and free of other line feeds.
    unsent: String,
    /// Dropped when the stream outgrows what a plain answer may be.
    assembler: Option<Assembler>,
    bytes: usize,
    with_content: u64,
    end: Option<Result<(), Fault>>,
}

impl OpenStream {
    pub fn new(body: Body, api: Api, shape: Shape, wish: StreamWish, permit: Permit) -> Self {
        Self {
            permit,
            body: Some(body),
            events: SseParser::new(MAX_RESPONSE_BYTES),
            translator: (api == Api::Anthropic).then(StreamTranslator::default),
            chunks: Chunks {
                reader: ChunkReader::new(shape),
                wish,
                unsent: String::new(),
                assembler: Some(Assembler::default()),
                bytes: 0,
                with_content: 0,
                end: None,
            },
        }
    }

    pub async fn first_content(&mut self) -> Result<(), Fault> {
        while self.chunks.with_content == 0 {
            if let Some(end) = self.take_end() {
                return end.and(Err(Fault::Cut));
            }
            if self.chunks.bytes > MAX_RESPONSE_BYTES {
                return Err(WireError::TooLarge.into());
            }
            self.read().await;
        }
        Ok(())
    }

    /// Waits for more bytes. True if they held content: comments and empty chunks are not progress.
    pub async fn read(&mut self) -> bool {
        let Self { body, events, translator, chunks, .. } = self;
        let before = chunks.with_content;
        let next = if let Some(body) = body { body.next().await } else { Ok(None) };
        let on_event = &mut |data: &str| match translator {
            Some(translator) => translator.translate(data, &mut |data| chunks.accept(data)),
            None => chunks.accept(data),
        };
        match next {
            Ok(Some(bytes)) => {
                if events.feed(&bytes, on_event).is_err() {
                    chunks.end.get_or_insert(Err(WireError::TooLarge.into()));
                }
            }
            Ok(None) | Err(_) => {
                events.finish(on_event);
                *body = None;
                self.stop(Fault::Cut);
            }
        }
        self.chunks.with_content > before
    }

    /// Nothing more will come. That is `fault`, unless the answer is whole already.
    pub fn stop(&mut self, fault: Fault) {
        let is_whole = self.chunks.reader.is_complete();
        self.chunks.end.get_or_insert(if is_whole { Ok(()) } else { Err(fault) });
    }

    pub fn take_chunks(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.chunks.unsent)).filter(|chunks| !chunks.is_empty())
    }

    pub fn take_end(&mut self) -> Option<Result<(), Fault>> {
        self.chunks.end.take()
    }

    /// Ends a whole stream: its usage, and its chunks put together.
    pub fn finish(mut self) -> (Option<TokenUsage>, Option<String>) {
        let usage = self.chunks.reader.usage();
        self.permit.succeeded(usage.as_ref());
        if let Some(mut body) = self.body {
            super::runtime::spawn(async move { drop(tokio::time::timeout(LINGER, body.next()).await) });
        }
        (usage, self.chunks.assembler.map(|assembler| assembler.finish()))
    }
}

impl Chunks {
    fn accept(&mut self, data: &str) {
        if self.end.is_some() {
            return;
        }
        let had_usage = self.reader.usage().is_some();
        let is_shown = match self.reader.read(data) {
            Chunk::Content => {
                self.with_content += 1;
                true
            }
            Chunk::Preamble => !self.wish.hides_usage || had_usage || self.reader.usage().is_none(),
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
