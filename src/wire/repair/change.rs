//! The repairs, and how each changes a request.

use serde_json::Value;

use super::body::Body;
use super::history;
use super::schema::{self, Scope};

/// A repair describes what was refused, not one request, so that it can be applied to the next.
#[derive(Clone, Debug, PartialEq)]
pub enum Repair {
    /// Drops a field that only tunes the answer. It may be refused only with one `value`, or only `beside` another.
    Tuning {
        path: &'static str,
        value: Option<Value>,
        beside: Option<&'static str>,
    },
    /// Lowers a token cap to the most that the model writes.
    LowerCap {
        path: &'static str,
        most: u64,
    },
    Rename {
        from: &'static str,
        to: &'static str,
    },
    /// Drops a field that another provider or an SDK left in the history.
    TurnField(&'static str),
    /// Drops reasoning that this provider did not write, or cannot verify.
    Reasoning,
    /// Turns thinking off for a tool loop that began without it, which Claude cannot go on with otherwise.
    Thinking,
    EmptyTurns,
    /// Moves a schema keyword into the description, everywhere or only where it has this `value`.
    Keyword {
        scope: Scope,
        name: &'static str,
        value: Option<Value>,
    },
    /// Makes one object of the alternatives at the top of a tool's schema.
    Union,
}

pub struct Mended {
    pub json: String,
    /// The names for `meta.omitted`.
    pub omitted: Vec<&'static str>,
}

/// `None` if no repair finds anything to change. Only the fields that are changed are parsed.
pub fn mend<'a>(json: &str, repairs: impl IntoIterator<Item = &'a Repair>) -> Option<Mended> {
    let mut repairs = repairs.into_iter().peekable();
    repairs.peek()?;
    let mut body = Body::read(json)?;
    let mut omitted = Vec::new();
    let mut is_changed = false;
    for repair in repairs {
        is_changed |= repair.apply(&mut body, &mut omitted);
    }
    omitted.sort_unstable();
    omitted.dedup();
    is_changed.then(|| Mended { json: body.to_json(), omitted })
}

impl Repair {
    /// The field whose loss changes how the model answers. A caller who wrote it for this provider must hear that
    /// it is refused.
    pub fn tuned_field(&self) -> Option<&'static str> {
        match self {
            Self::Tuning { path, .. } | Self::LowerCap { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Whether the next request would be refused alike. One conversation's foreign reasoning is no cause to strip
    /// the others of their own.
    pub fn is_about_the_model(&self) -> bool {
        !matches!(self, Self::Reasoning | Self::Thinking)
    }

    /// Returns whether anything changed.
    pub(super) fn apply(&self, body: &mut Body, omitted: &mut Vec<&'static str>) -> bool {
        let (is_changed, name) = match *self {
            Self::Tuning { path, ref value, beside } => {
                let is_refused = (value.is_none() || body.get(path) == *value)
                    && beside.is_none_or(|other| body.raw(other).is_some());
                (is_refused && body.remove(path), path)
            }
            Self::LowerCap { path, most } => {
                let is_over = body.get(path).and_then(|cap| cap.as_u64()).is_some_and(|cap| cap > most);
                (is_over && body.set(path, most.into()), path)
            }
            Self::Rename { from, to } => return body.rename(from, to),
            Self::TurnField(name) => (history::drop_field(body, name), name),
            Self::Reasoning => (history::drop_reasoning(body), "earlier reasoning"),
            Self::Thinking => (body.remove("thinking"), "thinking"),
            Self::EmptyTurns => (history::drop_empty_turns(body), "empty messages"),
            Self::Keyword { scope, name, ref value } => {
                let change = &mut |schema: &mut Value| schema::move_keyword(schema, name, value.as_ref());
                (schema::edit_each(body, scope, &[name], change), name)
            }
            Self::Union => {
                let change =
                    &mut |schema: &mut Value| schema::flatten_union(schema).map(|name| omitted.push(name)).is_some();
                return schema::edit_each(body, Scope::Tools, &schema::UNIONS, change);
            }
        };
        if is_changed {
            omitted.push(name);
        }
        is_changed
    }
}
