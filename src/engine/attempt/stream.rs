//! A provider's reply while it is still arriving. A stream that stops early must never look like a short answer.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::AttemptError;
use crate::engine::runtime::{self, expiry, now};
use crate::net::{Body, MAX_RESPONSE_BYTES, NetError};
use crate::policy::timeout::Timeouts;
use crate::wire::sdk::Head;
use crate::wire::{Progress, StreamReader, TokenUsage};

/// How long the end of the body may lag behind `[DONE]` before the connection is closed rather than reused.
const LINGER: Duration = Duration::from_secs(1);

pub enum Chunks {
    /// In the caller's format.
    Events(String),
    /// Of a verbatim reply.
    Bytes(Vec<u8>),
}

pub struct OpenStream {
    /// None once nothing more will be read.
    body: Option<Body>,
    form: Form,
    end: Option<Result<(), AttemptError>>,
    /// The one that was sent, to be hidden in an error that comes late.
    pub(super) secret: Option<Arc<str>>,
}

enum Form {
    Events(Box<StreamReader>),
    Verbatim { head: Head, unsent: Vec<u8>, usage: Option<TokenUsage> },
}

pub struct Finished {
    pub usage: Option<TokenUsage>,
    /// Its chunks put together.
    pub completion: Option<String>,
}

impl OpenStream {
    pub(super) fn of_events(body: Body, reader: StreamReader) -> Box<Self> {
        Box::new(Self { body: Some(body), form: Form::Events(Box::new(reader)), end: None, secret: None })
    }

    pub(super) fn verbatim(body: Body, head: Head) -> Box<Self> {
        Box::new(Self {
            body: Some(body),
            form: Form::Verbatim { head, unsent: Vec::new(), usage: None },
            end: None,
            secret: None,
        })
    }

    /// A verbatim reply that was read whole.
    pub(super) fn whole(head: Head, unsent: Vec<u8>, usage: Option<TokenUsage>) -> Box<Self> {
        Box::new(Self { body: None, form: Form::Verbatim { head, unsent, usage }, end: Some(Ok(())), secret: None })
    }

    /// Reads up to the point from which the call is no longer repeated.
    pub(super) async fn first_content(&mut self, timeouts: Timeouts, since: Instant) -> Result<(), AttemptError> {
        if self.next_content(timeouts, since).await {
            return Ok(());
        }
        match self.end.take_if(|end| end.is_err()) {
            Some(failed) => failed,
            None if self.head().is_some() => Ok(()),
            None => Err(AttemptError::Cut),
        }
    }

    /// Reads on until there is content, which is true, or the stream has ended. `since` is when the wait began.
    pub async fn next_content(&mut self, timeouts: Timeouts, since: Instant) -> bool {
        let mut thinking = pin!(expiry(since + timeouts.thinking));
        while self.end.is_none() {
            let (limit, was_frozen) = tokio::select! {
                biased;
                was_frozen = &mut thinking => (timeouts.thinking, was_frozen),
                progress = self.read() => match progress {
                    Progress::Content => return true,
                    Progress::Working => {
                        thinking.set(expiry(now() + timeouts.thinking));
                        continue;
                    }
                    Progress::KeepAlive => continue,
                },
                was_frozen = expiry(now() + timeouts.silent), if timeouts.silent < timeouts.thinking => {
                    (timeouts.silent, was_frozen)
                }
            };
            // Only its closing words are missing.
            if matches!(&self.form, Form::Events(reader) if reader.is_complete()) {
                self.body = None;
                return self.read().await == Progress::Content;
            }
            self.end = Some(Err(AttemptError::TimedOut { limit, was_frozen }));
            self.body = None;
        }
        false
    }

    pub fn head(&self) -> Option<&Head> {
        if let Form::Verbatim { head, .. } = &self.form { Some(head) } else { None }
    }

    pub fn take_chunks(&mut self) -> Option<Chunks> {
        match &mut self.form {
            Form::Events(reader) => (reader.output_len() > 0).then(|| Chunks::Events(reader.take_output())),
            Form::Verbatim { unsent, .. } => (!unsent.is_empty()).then(|| Chunks::Bytes(std::mem::take(unsent))),
        }
    }

    /// What the provider has reported so far, and an estimate of the tokens that it has written.
    pub fn usage_so_far(&self) -> (Option<TokenUsage>, u64) {
        match &self.form {
            Form::Events(reader) => (reader.usage(), reader.output_tokens()),
            Form::Verbatim { usage, .. } => (*usage, 0),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// None if it has not ended.
    pub fn finish(self) -> Option<Result<Finished, AttemptError>> {
        if let Err(error) = self.end? {
            return Some(Err(error.sent_with(self.secret)));
        }
        if let Some(mut body) = self.body {
            runtime::spawn(async move { drop(tokio::time::timeout(LINGER, body.next()).await) });
        }
        Some(Ok(match self.form {
            Form::Events(reader) => Finished { usage: reader.usage(), completion: reader.completion() },
            Form::Verbatim { usage, .. } => Finished { usage, completion: None },
        }))
    }

    async fn read(&mut self) -> Progress {
        let next = if let Some(body) = &mut self.body { body.next().await } else { Ok(None) };
        if !matches!(next, Ok(Some(_))) {
            self.body = None;
        }
        match (&mut self.form, next) {
            (Form::Events(reader), next) => {
                let progress = if let Ok(Some(bytes)) = next { reader.feed(&bytes) } else { reader.close() };
                let is_endless = progress != Progress::Content && reader.output_len() > MAX_RESPONSE_BYTES;
                let end = reader.take_end().map(|end| end.map_err(AttemptError::from));
                self.end = end.or(is_endless.then_some(Err(NetError::TooLarge.into())));
                progress
            }
            (Form::Verbatim { unsent, .. }, Ok(Some(bytes))) => {
                unsent.extend_from_slice(&bytes);
                if bytes.is_empty() { Progress::KeepAlive } else { Progress::Content }
            }
            (Form::Verbatim { .. }, end) => {
                self.end = Some(end.map(drop).map_err(AttemptError::Net));
                Progress::KeepAlive
            }
        }
    }
}
