//! Where a prompt gets Claude's cache marks. A write costs a quarter more than plain input, so a mark after text that
//! never comes again is a pure surcharge.

use std::time::{Duration, Instant};

use super::prefix::{LIFETIME, LaneId, Prefix};
use super::recent::Recent;

/// An entry cannot be read until the answer that writes it has begun. Until about then, a second mark would only pay
/// for a second write.
const WRITE_TAKES: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Sighting {
    /// The first call that had it. Its own retries are no sign that it comes again.
    call: u64,
    /// When it was first marked, and by which call.
    marked: Option<(Instant, u64)>,
}

pub struct MarkRequest<'a> {
    pub lane: LaneId,
    pub call: u64,
    /// One for each block that may carry a mark, from the shortest to the whole.
    pub prompt: &'a [Prefix],
    /// The tokens of it that are known to be cached.
    pub held: u32,
    /// It goes on from the whole of an earlier prompt, so the next will go on from this one.
    pub is_growing: bool,
    /// Others wait for this call to write what they share.
    pub is_awaited: bool,
}

/// The prefixes that each lane has lately been sent.
#[derive(Default)]
pub struct Sightings(Recent<Sighting>);

impl Sightings {
    /// Prefixes of another call, which is yet to be sent.
    pub fn foresee(&mut self, now: Instant, lane: LaneId, prompt: &[Prefix]) {
        self.note(now, lane, u64::MAX, prompt);
    }

    /// Notes the prompt, and gives the places in it to mark: three at most, in order.
    pub fn choose(&mut self, now: Instant, request: &MarkRequest) -> Vec<usize> {
        let MarkRequest { lane, call, prompt, held, .. } = *request;
        let sighting = |index: usize| self.0.get(now, prompt[index].key_in(lane));
        let writer = |index: usize| sighting(index)?.marked.filter(|&(_, writer)| writer != call);
        let is_being_written = |index: usize| {
            writer(index).is_some_and(|(at, _)| now < at + WRITE_TAKES) && prompt[index].adds_much_to(held)
        };
        let longest = |is_wanted: &dyn Fn(usize) -> bool| (0..prompt.len()).rev().find(|&index| is_wanted(index));

        // A mark finds an entry only up to 20 blocks back, so the longest that was written keeps a mark of its own.
        let readable = longest(&|index| writer(index).is_some() && !is_being_written(index));
        let repeated = longest(&|index| sighting(index).is_some_and(|sighting| sighting.call != call));
        let repeated = repeated.filter(|&index| request.is_awaited || !is_being_written(index));
        let end = prompt.len().checked_sub(1).filter(|_| request.is_growing);
        let mut marks: Vec<usize> = [readable, repeated, end].into_iter().flatten().collect();
        marks.sort_unstable();
        marks.dedup();

        self.note(now, lane, call, prompt);
        for key in marks.iter().map(|&index| prompt[index].key_in(lane)) {
            let known = self.0.get(now, key).unwrap_or(Sighting { call, marked: None });
            self.0.put(now, key, Sighting { marked: known.marked.or(Some((now, call))), ..known }, now + LIFETIME);
        }
        marks
    }

    fn note(&mut self, now: Instant, lane: LaneId, call: u64, prompt: &[Prefix]) {
        for key in prompt.iter().rev().map(|prefix| prefix.key_in(lane)) {
            let known = self.0.get(now, key);
            self.0.put(now, key, known.unwrap_or(Sighting { call, marked: None }), now + LIFETIME);
            if known.is_some() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::prefix::samples::{LANE, prompt};
    use super::*;

    fn plain(call: u64, prompt: &[Prefix]) -> MarkRequest<'_> {
        MarkRequest { lane: LANE, call, prompt, held: 0, is_growing: false, is_awaited: false }
    }

    #[test]
    fn a_prefix_is_marked_once_another_call_has_it_too() {
        let (start, mut sightings) = (Instant::now(), Sightings::default());
        for (seconds, call, hashes, expected) in [
            (0, 1, &[1, 2, 3][..], &[][..]),
            (10, 1, &[1, 2, 3], &[]),
            (20, 2, &[1, 2, 4], &[1]),
            (30, 3, &[1, 2, 5], &[1]),
            (40, 4, &[1, 2, 5], &[1, 2]),
            (50, 5, &[6, 7], &[]),
            (400, 6, &[1, 2, 8], &[]),
        ] {
            let marks = sightings.choose(start + Duration::from_secs(seconds), &plain(call, &prompt(hashes)));
            assert_eq!(marks, expected, "call {call} at {seconds} s");
        }
    }

    #[test]
    fn of_a_rush_only_one_pays_for_the_write() {
        let (now, mut sightings) = (Instant::now(), Sightings::default());
        let marked = (10..60).filter(|&call| !sightings.choose(now, &plain(call, &prompt(&[1, call]))).is_empty());
        assert_eq!(marked.collect::<Vec<_>>(), [11]);
        let next = prompt(&[1, 99]);
        assert_eq!(sightings.choose(now, &MarkRequest { held: 1900, ..plain(97, &next) }), [0]);
        assert_eq!(sightings.choose(now + WRITE_TAKES, &plain(98, &prompt(&[1, 98]))), [0]);
    }

    #[test]
    fn a_growing_prompt_is_marked_at_its_end_and_where_its_last_turn_ended() {
        let (now, mut sightings) = (Instant::now(), Sightings::default());
        let mut turn = |call: u64, blocks: u64, held: u32| {
            let prompt = prompt(&Vec::from_iter(1..=blocks));
            sightings.choose(now, &MarkRequest { held, is_growing: call > 1, ..plain(call, &prompt) })
        };
        assert_eq!([turn(1, 1, 0), turn(2, 3, 0), turn(3, 40, 6000)], [vec![], vec![0, 2], vec![2, 39]]);
    }

    #[test]
    fn a_call_that_others_wait_for_marks_what_they_share_even_after_a_failed_write() {
        let (now, mut sightings) = (Instant::now(), Sightings::default());
        sightings.foresee(now, LANE, &prompt(&[1, 2, 3]));
        for call in [10, 11] {
            let prompt = prompt(&[1, 2, call]);
            assert_eq!(sightings.choose(now, &MarkRequest { is_awaited: true, ..plain(call, &prompt) }), [1]);
        }
    }
}
