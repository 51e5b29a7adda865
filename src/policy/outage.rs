//! A batch must not spend its items' retries on an outage, nor wait an hour for items that can never succeed.
//! This tells the two apart. Attempts are numbered in the order of sending.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct OutageWatch {
    sent: u64,
    newest_success: u64,
    /// The first attempt to fail after the newest success, and its item.
    first_failure: Option<(u64, u64)>,
    /// The attempts of the latest outage. It ends at `u64::MAX` while it lasts.
    outage: Range<u64>,
}

impl OutageWatch {
    pub fn send(&mut self) -> u64 {
        self.sent += 1;
        self.sent
    }

    pub fn succeeded(&mut self, attempt: u64) {
        self.newest_success = self.newest_success.max(attempt);
        self.first_failure.take_if(|(failed, _)| *failed < attempt);
        if self.outage.contains(&attempt) {
            self.outage.end = attempt;
        }
    }

    /// A `suspect` item has failed before while others succeeded, so its failure is no sign of an outage.
    pub fn failed(&mut self, attempt: u64, item: u64, suspect: bool) {
        if suspect || attempt < self.newest_success || self.outage.end == u64::MAX {
            return;
        }
        let (first, first_item) = *self.first_failure.get_or_insert((attempt, item));
        if first_item != item {
            self.outage = first.min(attempt)..u64::MAX;
        }
    }

    /// Ask after the backoff, once the attempts around this one have ended.
    pub fn excuses(&self, attempt: u64) -> bool {
        self.outage.contains(&attempt)
    }

    pub fn succeeded_after(&self, attempt: u64) -> bool {
        self.newest_success > attempt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is one attempt: `+` succeeds, a letter is that item failing, in upper case as a suspect.
    fn excused(attempts: &str) -> String {
        let mut watch = OutageWatch::default();
        for outcome in attempts.chars() {
            let attempt = watch.send();
            match outcome {
                '+' => watch.succeeded(attempt),
                item => watch.failed(attempt, item.into(), item.is_uppercase()),
            }
        }
        attempts.chars().zip(1..).filter(|&(_, attempt)| watch.excuses(attempt)).map(|(item, _)| item).collect()
    }

    #[test]
    fn an_outage_excuses_every_attempt_in_it_and_no_other() {
        assert_eq!(excused("x+abcaX+y"), "abcaX");
    }

    #[test]
    fn items_that_fail_alone_or_among_successes_are_not_excused() {
        assert_eq!(excused("aaaa"), "");
        assert_eq!(excused("a+b+ABABAB"), "");
    }

    #[test]
    fn a_slow_answer_from_before_an_outage_does_not_end_it() {
        let mut watch = OutageWatch::default();
        let [slow, first, second] = [watch.send(), watch.send(), watch.send()];
        watch.failed(first, 1, false);
        watch.succeeded(slow);
        watch.failed(second, 2, false);
        assert!(watch.excuses(first) && watch.excuses(second));
    }
}
