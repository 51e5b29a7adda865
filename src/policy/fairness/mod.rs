//! In a first-come line, one tenant's flood holds up all the others, and a full queue turns away whoever comes next.
//! `Turns` says whose call goes next, and `Holdings` whose call makes room.

mod holdings;
mod key;
mod turns;
mod unit;

pub use holdings::{Holdings, Scarce};
pub use key::{NO_TENANT, TenantKey};
pub use turns::Turns;
pub use unit::Unit;

#[cfg(test)]
mod tests;
