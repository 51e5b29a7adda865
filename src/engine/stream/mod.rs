//! A provider's reply while it is still arriving. A stream that stops early must never look like a short answer.

mod events;
#[cfg(test)]
mod tests;

use std::time::Duration;

use super::attempt::{Fault, StreamWish};
use super::lane::Permit;
use crate::net::{Body, MAX_RESPONSE_BYTES, NetError};
use crate::node::message::Attachment;
use crate::wire::answer::{Shape, TokenUsage, read_answer};
use crate::wire::catalog::Api;
use crate::wire::sdk::Head;
use events::Events;

/// How long the end of the body may lag behind `[DONE]` before the connection is closed rather than reused.
const LINGER: Duration = Duration::from_secs(1);

pub struct OpenStream {
    pub permit: Permit,
    /// None once it has been read to its end.
    body: Option<Body>,
    form: Form,
}

enum Form {
    Events(Box<Events>),
    Verbatim(Verbatim),
}

struct Verbatim {
    head: Head,
    unsent: Vec<u8>,
    usage: Option<TokenUsage>,
    end: Option<Result<(), Fault>>,
}

impl OpenStream {
    pub fn of_events(body: Body, api: Api, shape: Shape, wish: StreamWish, permit: Permit) -> Box<Self> {
        Box::new(Self { permit, body: Some(body), form: Form::Events(Box::new(Events::new(api, shape, wish))) })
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
            *usage = str::from_utf8(unsent).ok().and_then(|json| read_answer(json, Shape::Other).ok()?.usage);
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
            (Form::Events(events), Ok(Some(bytes))) => events.feed(&bytes),
            (Form::Events(events), _) => events.close(),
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
            Form::Events(events) => events.stop(fault),
            Form::Verbatim(it) => it.end = Some(Err(fault)),
        }
    }

    pub fn head(&self) -> Option<&Head> {
        if let Form::Verbatim(it) = &self.form { Some(&it.head) } else { None }
    }

    pub fn take_chunks(&mut self) -> Option<Attachment> {
        let chunks = match &mut self.form {
            Form::Events(events) => Attachment::Text(std::mem::take(&mut events.unsent)),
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
            Form::Events(events) => (events.usage(), events.completion()),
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
            Form::Events(events) => (&mut events.end, events.unsent.len()),
            Form::Verbatim(it) => (&mut it.end, it.unsent.len()),
        }
    }
}
