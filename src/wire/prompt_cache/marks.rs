//! Adds Claude's cache marks to a request that was translated for it. They are spliced into the finished text, so
//! they fall on real blocks whatever the translation has merged or moved.

use bytes::Bytes;
use memchr::memmem;

use super::walk::{BYTES_PER_TOKEN, Walk, thin_out};
use crate::policy::prompt_cache::{LEAST_TOKENS, Prefix};
use crate::wire::body::place;
use crate::wire::dialect::Prepared;
use crate::wire::json::Object;
use crate::wire::messages::is_messages;

const MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;

/// The blocks of a written request that may carry a mark.
pub struct Markable {
    pub prefixes: Vec<Prefix>,
    /// Where each one's closing brace is.
    places: Vec<usize>,
}

impl Markable {
    /// A caller who wrote Messages knows of marks, and gets what it asked for.
    pub fn is_wanted_for(prepared: &Prepared) -> bool {
        prepared.body.len() >= LEAST_TOKENS as usize * BYTES_PER_TOKEN
            && is_messages(prepared.reader.format)
            && !prepared.reader.is_native()
    }

    /// None if it has marks already.
    pub fn of(body: &[u8]) -> Option<Self> {
        let json = simdutf8::basic::from_utf8(body).ok()?;
        let request = Object::parse(json).filter(|request| !request.has("cache_control"))?;
        let (mut walk, mut ends, mut last_tool) = (Walk::default(), Vec::new(), None);
        walk.through(request.at("tools").0, |block| last_tool = Some(block));
        ends.extend(last_tool);
        walk.through(request.at("system").0, |block| ends.extend((!block.is_part).then_some(block)));
        walk.through(request.at("messages").0, |block| {
            ends.extend((block.is_part && !block.kind.ends_with("thinking")).then_some(block));
        });
        if walk.has_marks {
            return None;
        }
        let tokens = (walk.point.bytes / BYTES_PER_TOKEN) as u32;
        let mut ends =
            ends.iter().map(|block| (block.end.prefix(walk.point, tokens), place(json, block.brace).start)).collect();
        thin_out(&mut ends);
        let (prefixes, places) = ends.into_iter().unzip();
        Some(Self { prefixes, places })
    }

    /// Its prefixes, as far as the other has them too.
    pub fn shared_with(&self, other: &Self) -> &[Prefix] {
        let is_shared = |own: &Prefix| other.prefixes.iter().any(|prefix| prefix.hash == own.hash);
        &self.prefixes[..self.prefixes.iter().rposition(is_shared).map_or(0, |last| last + 1)]
    }

    /// `marks` are indexes of `prefixes`.
    pub fn mark(&self, body: &[u8], marks: &[usize]) -> Bytes {
        let mut places: Vec<usize> = marks.iter().map(|&index| self.places[index]).collect();
        places.sort_unstable();
        let (mut marked, mut copied) = (Vec::with_capacity(body.len() + places.len() * MARK.len()), 0);
        for place in places {
            marked.extend_from_slice(&body[copied..place]);
            marked.extend_from_slice(MARK);
            copied = place;
        }
        marked.extend_from_slice(&body[copied..]);
        marked.into()
    }
}

pub fn has_marks(prepared: &Prepared) -> bool {
    memmem::find(&prepared.body, br#""cache_control""#).is_some()
}
