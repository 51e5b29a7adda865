//! What JavaScript is told. Each message is a JSON object with the `id` of its call and a `kind`.

use serde::Serialize;

use crate::engine::{Event, Failure, Meta, Paid, Spend};
use crate::wire::sdk::Head;

/// Travels beside the text, for what JavaScript should not have to parse.
pub enum Attachment {
    Text(String),
    Numbers(Vec<f64>),
    Bytes(Vec<u8>),
}

impl Attachment {
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Numbers(numbers) => size_of_val(&numbers[..]),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// A skipped `&str` is one valid JSON value, and becomes `result` as it is. Other skipped fields are attached.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message<'a> {
    Answer {
        meta: &'a Meta,
        #[serde(skip)]
        json: &'a str,
        /// The numbers of embeddings, if `json` holds only their lengths.
        #[serde(skip)]
        vectors: Option<Vec<f64>>,
    },
    /// For an SDK, which parses the answer itself. `is_stream` is whether it asked for a stream.
    #[serde(rename = "answer")]
    UnparsedAnswer {
        meta: &'a Meta,
        is_stream: bool,
        #[serde(skip)]
        text: String,
    },
    /// `meta.source` says what stands in for the answer: `cache`, `fallback`, or `provider` for nothing.
    Failed {
        failure: &'a Failure,
        meta: &'a Meta,
        #[serde(skip)]
        cached: Option<&'a str>,
    },
    Event {
        client: u32,
        event: Event<'a>,
    },
    /// Asks the `apiKey` function of this entry.
    Key {
        client: u32,
        entry: usize,
        asking: u32,
    },
    /// Asks for the user's quality score.
    Score {
        #[serde(skip)]
        json: &'a str,
    },
    StreamOpened {
        meta: &'a Meta,
        head: Option<&'a Head>,
    },
    /// JSON objects, joined by a comma and a line feed; or bytes for an SDK.
    Chunks {
        bytes: usize,
        /// Those of `meta` so far, since a reader that leaves hears nothing more.
        output_tokens: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
        #[serde(skip)]
        chunks: Attachment,
    },
    StreamEnded {
        meta: &'a Meta,
        #[serde(skip)]
        completion: Option<String>,
    },
    Spend {
        spend: Spend,
    },
    /// A queued function may start, or the probes are done.
    Go,
}

/// `id` comes first, where JavaScript finds it even in a message that it cannot parse.
#[derive(Serialize)]
struct Addressed<'a> {
    id: u32,
    #[serde(flatten)]
    message: &'a Message<'a>,
}

impl Message<'_> {
    pub fn chunks(chunks: Attachment, so_far: Paid) -> Self {
        Self::Chunks { bytes: chunks.size(), output_tokens: so_far.usage.output_tokens, cost: so_far.cost, chunks }
    }

    /// Returns its attachment, if it has one, which it has then named as `attachment_id`.
    pub fn write(self, id: u32, attachment_id: usize, out: &mut String) -> Option<Attachment> {
        let object = serde_json::to_string(&Addressed { id, message: &self }).expect("messages have only string keys");
        let (result, attachment) = match self {
            Self::Answer { json, vectors, .. } => (Some(json), vectors.map(Attachment::Numbers)),
            Self::UnparsedAnswer { text, .. } => (None, Some(Attachment::Text(text))),
            Self::Failed { cached, .. } => (cached, None),
            Self::Score { json } => (Some(json), None),
            Self::Chunks { chunks, .. } => (None, Some(chunks)),
            Self::StreamEnded { completion, .. } => (None, completion.map(Attachment::Text)),
            Self::Event { .. } | Self::Key { .. } | Self::StreamOpened { .. } | Self::Spend { .. } | Self::Go => {
                (None, None)
            }
        };
        out.push_str(&object[..object.len() - 1]);
        if attachment.is_some() {
            out.extend([",\"attachment\":", &attachment_id.to_string()]);
        }
        // serde's RawValue would parse the answer once more.
        if let Some(json) = result {
            out.extend([",\"result\":", json]);
        }
        out.push('}');
        attachment
    }
}
