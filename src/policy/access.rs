//! Whether a model takes the client's key. A refused key opens no circuit, so that each caller still hears the cause;
//! but the status must not look well meanwhile.

use std::time::Instant;

/// So many 403s in a row are worth a probe.
const DOUBTS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    Key,
    Credit,
}

#[derive(Debug, Default)]
pub struct Access {
    denied: Option<(Denial, Instant)>,
    doubts: u8,
}

impl Access {
    /// The latest, and when it came, unless an answer has followed.
    pub fn denial(&self) -> Option<(Denial, Instant)> {
        self.denied
    }

    pub fn granted(&mut self) {
        *self = Self::default();
    }

    pub fn denied(&mut self, now: Instant, denial: Denial) {
        self.denied = Some((denial, now));
    }

    /// A 403, which a firewall also gives to one caller's text. True if a probe should tell which it is.
    pub fn doubted(&mut self, now: Instant) -> bool {
        if self.denied.is_some() {
            self.denied(now, Denial::Key);
            return false;
        }
        self.doubts = (self.doubts + 1) % DOUBTS;
        self.doubts == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forbidden_replies_alone_deny_nothing_and_every_third_asks() {
        let (now, mut access) = (Instant::now(), Access::default());
        assert_eq!([(); 6].map(|()| access.doubted(now)), [false, false, true, false, false, true]);
        assert_eq!(access.denial(), None);
        access.denied(now, Denial::Key);
        assert_eq!([(); 3].map(|()| access.doubted(now)), [false; 3]);
        access.granted();
        assert_eq!(access.denial(), None);
    }
}
