//! A budget that is checked only against what has been spent lets a thousand calls at once through. So each call first
//! reserves the most that it should cost, and gives back the rest when it ends.
//!
//! Times are milliseconds since 1970, as periods are the calendar's.

mod balance;
mod claims;
mod period;

pub use balance::{Balance, Budget, Denial, Report, Statement};
pub use claims::{Claim, ClaimKey, Claims};
pub use period::{PerPeriod, Period};

#[cfg(test)]
mod tests;
