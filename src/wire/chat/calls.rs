//! Tells which tool call a piece of a stream belongs to.

use std::collections::BTreeMap;

use crate::wire::json::Object;

#[derive(Default)]
pub struct Calls {
    /// Of each call so far; empty if it has none.
    ids: Vec<String>,
    /// From the provider's index to the place in `ids`.
    places: BTreeMap<u64, usize>,
}

impl Calls {
    /// The call's place among the answer's calls. A new call's is one more than any before.
    pub fn place(&mut self, piece: &Object) -> usize {
        let (index, id) = (piece.at("index").count(), piece.at("id").word());
        let known = match index {
            Some(index) => self.places.get(&index).copied(),
            None => self.ids.len().checked_sub(1),
        };
        // Gemini gives every call the same index, or none. There, a new name and id are what start the next call.
        let follows = |known: &str| if id.is_empty() || known.is_empty() { index.is_none() } else { id != known };
        let place = known.filter(|&place| !(is_named(piece) && follows(&self.ids[place]))).unwrap_or_else(|| {
            self.ids.push(String::new());
            self.ids.len() - 1
        });
        if !id.is_empty() {
            id.clone_into(&mut self.ids[place]);
        }
        self.places.extend(index.map(|index| (index, place)));
        place
    }
}

pub fn is_named(piece: &Object) -> bool {
    ["function", "custom"].iter().any(|kind| !piece.at(kind).at("name").is_blank())
}
