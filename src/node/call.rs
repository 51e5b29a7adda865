//! Runs one call for JavaScript: reads what it was given, awaits the engine, and posts the outcome.

use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;

use super::caller::Caller;
use super::message::{Attachment, Message};
use super::options::read_call_options;
use super::submission::{Form, RequestText};
use crate::engine::config::CallOptions;
use crate::engine::runtime::offload;
use crate::engine::{Answer, Batch, CallRequest, Chunks, Client, Failed, Reply, ReplyStream, StreamEnd};
use crate::wire::sdk::SdkRequest;
use crate::wire::{Operation, Request, lift_vectors};

/// Unread bytes at which the provider is held back. JavaScript reports what it has read in steps of a quarter of this.
const WINDOW_BYTES: f64 = (256 << 10) as f64;

/// A call as it has left JavaScript. Nothing in it has been checked.
pub struct Unread {
    pub input: Input,
    /// JSON.
    pub options: Option<String>,
    pub batch: Option<Arc<Batch>>,
    pub started: Instant,
}

pub enum Input {
    Own(Form, RequestText),
    /// From another SDK, which parses the answer itself.
    Sdk(SdkRequest),
}

/// How JavaScript wants a whole answer.
#[derive(Clone, Copy)]
enum Delivery {
    Parsed,
    Vectors,
    Unparsed { is_stream: bool },
}

pub async fn run(client: Arc<Client>, caller: Arc<Caller>, unread: Box<Unread>) {
    let (call, delivery) = match Box::pin(read(&client, &caller, *unread)).await {
        Ok((request, delivery)) => (client.call(request), delivery),
        Err(failed) => return post_failure(&caller, &failed),
    };
    match call.await {
        Ok(Reply::Answer(answer)) => Box::pin(post_answer(&caller, answer, delivery)).await,
        Ok(Reply::Stream(stream)) => Box::pin(post_stream(&caller, stream, delivery)).await,
        Err(failed) => post_failure(&caller, &failed),
    }
}

async fn read(client: &Client, caller: &Arc<Caller>, unread: Unread) -> Result<(CallRequest, Delivery), Box<Failed>> {
    let Unread { input, options, batch, started } = unread;
    let (is_batch, is_sdk) = (batch.is_some(), matches!(input, Input::Sdk(_)));
    let wants_text = matches!(input, Input::Own(Form::Text, _));
    let refuse = |why| client.refuse(&**caller, started, why);
    let (request, headers) = offload(input.size(), move || input.read(is_batch)).await.map_err(refuse)?;
    let options = match &batch {
        Some(batch) => batch.options.clone(),
        None => call_options(options.as_deref(), headers).map_err(refuse)?,
    };
    let delivery = match request.operation() {
        _ if is_sdk => Delivery::Unparsed { is_stream: request.is_stream() },
        Operation::Embeddings => Delivery::Vectors,
        _ => Delivery::Parsed,
    };
    let (observer, scorer) = (caller.clone(), Some(caller.clone() as _));
    Ok((CallRequest { request, options, wants_text, batch, observer, scorer, started }, delivery))
}

impl Input {
    fn size(&self) -> usize {
        match self {
            Self::Own(_, text) => text.size(),
            Self::Sdk(request) => request.body.len(),
        }
    }

    /// An SDK's request brings headers of its own.
    fn read(self, is_batch: bool) -> Result<(Request, HeaderMap), String> {
        let request = match self {
            Self::Sdk(request) => return request.read(),
            Self::Own(_, text) if is_batch => Request::batch_item(text.into_json()?)?,
            Self::Own(Form::Chat, text) => Request::chat(text.into_json()?)?,
            Self::Own(Form::Text, text) => Request::chat(text.into_json()?)?.without_stream()?,
            Self::Own(Form::Embeddings, text) => Request::embeddings(text.into_json()?)?,
        };
        Ok((request, HeaderMap::new()))
    }
}

/// The headers in the options replace an SDK's.
fn call_options(json: Option<&str>, mut headers: HeaderMap) -> Result<Arc<CallOptions>, String> {
    if json.is_none() && headers.is_empty() {
        return Ok(CallOptions::standard());
    }
    let mut options = json.map(read_call_options).transpose()?.unwrap_or_default();
    headers.extend(std::mem::take(&mut options.headers));
    Ok(Arc::new(CallOptions { headers, ..options }))
}

fn post_failure(caller: &Caller, Failed { failure, meta, cached }: &Failed) {
    caller.post(Message::Failed { failure, meta, cached: cached.as_deref() });
}

async fn post_answer(caller: &Caller, Answer { json, meta }: Answer, delivery: Delivery) {
    let (json, vectors) = match delivery {
        Delivery::Unparsed { is_stream } => {
            return caller.post(Message::UnparsedAnswer { meta: &meta, is_stream, text: json });
        }
        Delivery::Parsed => (json, None),
        Delivery::Vectors => {
            let lift = move |json: String| lift_vectors(&json).map_or((json, None), |it| (it.json, Some(it.numbers)));
            offload(json.len(), move || lift(json)).await
        }
    };
    caller.post(Message::Answer { meta: &meta, json: &json, vectors });
}

async fn post_stream(caller: &Caller, mut stream: Box<ReplyStream>, delivery: Delivery) {
    let mut reports = caller.bridge.replies(caller.call);
    caller.post(Message::StreamOpened { meta: &stream.meta(), head: stream.head() });
    let mut unread = 0.0;
    'stream: while let Some(chunks) = stream.next().await {
        let chunks = match chunks {
            Chunks::Events(text) if matches!(delivery, Delivery::Unparsed { .. }) => Attachment::Bytes(text.into()),
            Chunks::Events(text) => Attachment::Text(text),
            Chunks::Bytes(bytes) => Attachment::Bytes(bytes),
        };
        unread += chunks.size() as f64;
        caller.post(Message::chunks(chunks, stream.paid_so_far().unwrap_or_default()));
        while unread >= WINDOW_BYTES && !stream.has_ended() {
            tokio::select! {
                biased;
                Some(read) = reports.recv() => unread -= read,
                () = stream.abandoned() => break 'stream,
            }
        }
    }
    match stream.finish().await {
        Ok(StreamEnd { meta, completion }) => caller.post(Message::StreamEnded { meta: &meta, completion }),
        Err(failed) => post_failure(caller, &failed),
    }
}
