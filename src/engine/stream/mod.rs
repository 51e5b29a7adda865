//! A provider's reply while it is still arriving. A stream that stops early must never look like a short answer.

use std::time::Duration;

use super::attempt::Fault;
use super::lane::Permit;
use crate::net::{Body, MAX_RESPONSE_BYTES, NetError};
use crate::node::message::Attachment;
use crate::wire::sdk::Head;
use crate::wire::{Progress, StreamError, StreamReader, TokenUsage, usage_in};

/// How long the end of the body may lag behind `[DONE]` before the connection is closed rather than reused.
const LINGER: Duration = Duration::from_secs(1);

pub struct OpenStream {
    pub permit: Permit,
    /// None once it has been read to its end.
    body: Option<Body>,
    form: Form,
}

enum Form {
    Events(Box<StreamReader>, Option<Result<(), Fault>>),
    Verbatim(Verbatim),
}

struct Verbatim {
    head: Head,
    unsent: Vec<u8>,
    usage: Option<TokenUsage>,
    end: Option<Result<(), Fault>>,
}

impl OpenStream {
    pub fn of_events(body: Body, reader: StreamReader, permit: Permit) -> Box<Self> {
        Box::new(Self { permit, body: Some(body), form: Form::Events(Box::new(reader), None) })
    }

    pub fn verbatim(body: Body, head: Head, permit: Permit) -> Box<Self> {
        let form = Form::Verbatim(Verbatim { head, unsent: Vec::new(), usage: None, end: None });
        Box::new(Self { permit, body: Some(body), form })
    }

    /// Reads up to the point from which the call is no longer repeated.
    pub async fn first_content(&mut self) -> Result<(), Fault> {
        while !self.read().await {
            if self.is_done()? {
                return if self.head().is_some() { Ok(()) } else { Err(Fault::Cut) };
            }
        }
        Ok(())
    }

    /// Reads all of a verbatim reply, so that a cut one can be retried.
    pub async fn read_whole(&mut self, is_billed: bool) -> Result<(), Fault> {
        while !self.is_done()? {
            self.read().await;
        }
        if is_billed && let Form::Verbatim(Verbatim { unsent, usage, .. }) = &mut self.form {
            *usage = str::from_utf8(unsent).ok().and_then(usage_in);
        }
        Ok(())
    }

    /// Waits for more bytes. True if they held content: comments and empty chunks are not progress.
    pub async fn read(&mut self) -> bool {
        let next = if let Some(body) = &mut self.body { body.next().await } else { Ok(None) };
        if !matches!(next, Ok(Some(_))) {
            self.body = None;
        }
        match (&mut self.form, next) {
            (Form::Events(events, _), Ok(Some(bytes))) => events.feed(&bytes) == Progress::Content,
            (Form::Events(events, _), _) => events.close() == Progress::Content,
            (Form::Verbatim(it), Ok(Some(bytes))) => {
                it.unsent.extend_from_slice(&bytes);
                !bytes.is_empty()
            }
            (Form::Verbatim(it), end) => {
                it.end.get_or_insert(end.map(drop).map_err(Fault::Wire));
                false
            }
        }
    }

    /// Nothing more will come. That is `fault`, unless the answer is whole already.
    pub fn stop(&mut self, fault: Fault) {
        match &mut self.form {
            Form::Events(events, end) => *end = Some(if events.is_complete() { Ok(()) } else { Err(fault) }),
            Form::Verbatim(it) => it.end = Some(Err(fault)),
        }
    }

    pub fn head(&self) -> Option<&Head> {
        if let Form::Verbatim(it) = &self.form { Some(&it.head) } else { None }
    }

    pub fn take_chunks(&mut self) -> Option<Attachment> {
        let chunks = match &mut self.form {
            Form::Events(events, _) => Attachment::Text(events.take_output()),
            Form::Verbatim(it) => Attachment::Bytes(std::mem::take(&mut it.unsent)),
        };
        Some(chunks).filter(|chunks| chunks.size() > 0)
    }

    pub fn take_end(&mut self) -> Option<Result<(), Fault>> {
        self.state().0.take()
    }

    /// Ends a whole stream: its usage, and its chunks put together.
    pub fn finish(mut self) -> (Option<TokenUsage>, Option<String>) {
        let (usage, completion) = match self.form {
            Form::Events(events, _) => (events.usage(), events.completion()),
            Form::Verbatim(it) => (it.usage, None),
        };
        self.permit.succeeded(usage.as_ref());
        if let Some(mut body) = self.body {
            super::runtime::spawn(async move { drop(tokio::time::timeout(LINGER, body.next()).await) });
        }
        (usage, completion)
    }

    /// While nothing has been passed on: whether the stream has ended well, or its fault.
    fn is_done(&mut self) -> Result<bool, Fault> {
        let (end, held_bytes) = self.state();
        if held_bytes > MAX_RESPONSE_BYTES {
            return Err(NetError::TooLarge.into());
        }
        end.take_if(|end| end.is_err()).transpose()?;
        Ok(end.is_some())
    }

    fn state(&mut self) -> (&mut Option<Result<(), Fault>>, usize) {
        match &mut self.form {
            Form::Events(events, end) => {
                if let Some(ended) = events.take_end() {
                    *end = Some(ended.map_err(|error| match error {
                        StreamError::Refused(refusal) => {
                            Fault::Refused { refusal, retry_after: None, request_id: None }
                        }
                        StreamError::Cut => Fault::Cut,
                        StreamError::TooLarge => NetError::TooLarge.into(),
                    }));
                }
                (end, events.output_len())
            }
            Form::Verbatim(it) => (&mut it.end, it.unsent.len()),
        }
    }
}
