//! One request to one provider, up to its whole answer or the first content of its stream.

mod error;
mod exchange;
mod stream;

pub use error::AttemptError;
pub use exchange::{Attempt, Content, Response};
pub use stream::{Chunks, Finished, OpenStream};
