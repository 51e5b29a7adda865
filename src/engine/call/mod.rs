//! The life of one call: wait for a provider (`admission`), send (`launch`, `race`), decide what a fault means
//! (`verdict`), and end (`settle`, `stream`). What to do next is always `policy::failover`'s to say.

mod accounts;
mod admission;
mod affordable;
mod bill;
mod budget;
mod candidate;
mod context;
mod errors;
mod formats;
mod launch;
mod long_prompt;
mod marks;
mod pool;
mod race;
mod record;
mod repair;
mod reply;
mod routing;
mod run;
mod session;
mod settle;
mod state;
mod stored;
mod stream;
mod survey;
mod truncation;
mod verdict;

pub use bill::Paid;
pub use context::{CallRequest, Scorer};
pub use reply::{Answer, Failed, Meta, Source, Usage};
pub use run::{Reply, refuse, run};
pub use stream::{ReplyStream, StreamEnd};

pub use super::attempt::Chunks;
