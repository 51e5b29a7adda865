//! vLLM, llama.cpp and Ollama never say 429: calls wait inside them until they time out. A timeout while the server
//! steadily answers earlier calls is no fault. It shows how many calls to let in at once, so that the rest wait here,
//! by priority and with no timer running.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The server's rate is taken over so many of its latest answers, and no fewer than the second figure.
const RECENT: (usize, usize) = (32, 3);
/// The time of an answer that did not queue is taken over at least so many, with the fewest others in flight.
const UNQUEUED_SAMPLES: f64 = 8.0;
/// The cap is this much above what keeps the server busy.
const HEADROOM: f64 = 1.3;
/// It grows by an eighth while answers take less than this many times an unqueued one.
const LITTLE_QUEUE: f64 = 1.5;
/// A cap under which answers still take this share of the timeout has found no queue.
const NO_BETTER: f64 = 0.7;
const FORGET: Duration = Duration::from_secs(600);

/// An attempt as it left.
#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub at: Instant,
    pub number: u64,
    /// Other attempts in flight.
    pub beside: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    seconds: f64,
    count: f64,
}

impl Mean {
    /// Of about the last `most` values.
    fn add(&mut self, seconds: f64, most: f64) {
        self.count = (self.count + 1.0).min(most);
        self.seconds += (seconds - self.seconds) / self.count;
    }
}

#[derive(Debug)]
struct Cap {
    most: u32,
    /// The first attempt that was sent under it.
    first: u64,
    unqueued: f64,
    /// What the attempt that timed out had waited.
    congested: f64,
    /// The answers since it last changed.
    round: Mean,
    held_at: Instant,
}

#[derive(Debug, Default)]
pub struct Congestion {
    sent: u64,
    newest_answered: u64,
    /// When each ended, and how long it took.
    recent: VecDeque<(Instant, Duration)>,
    /// By the power of two of the attempts in flight.
    by_load: [Mean; 6],
    cap: Option<Box<Cap>>,
}

impl Congestion {
    pub fn cap(&self) -> Option<u32> {
        self.cap.as_ref().map(|cap| cap.most)
    }

    pub fn forget(&mut self) {
        self.cap = None;
    }

    pub fn is_full(&mut self, now: Instant, in_flight: u32) -> bool {
        self.cap.take_if(|cap| now > cap.held_at + FORGET);
        let Some(cap) = self.cap.as_mut().filter(|cap| in_flight >= cap.most) else { return false };
        cap.held_at = now;
        true
    }

    pub fn send(&mut self, now: Instant, beside: u32) -> Departure {
        self.sent += 1;
        Departure { at: now, number: self.sent, beside }
    }

    /// At the answer, or a stream's first content.
    pub fn answered(&mut self, now: Instant, attempt: Departure) {
        if self.recent.len() == RECENT.0 {
            self.recent.pop_front();
        }
        self.recent.push_back((now, now - attempt.at));
        self.newest_answered = self.newest_answered.max(attempt.number);
    }

    /// The attempt was answered to its end, and has left its slot.
    pub fn finished(&mut self, now: Instant, attempt: Departure) {
        let seconds = (now - attempt.at).as_secs_f64();
        if let Some(mean) = self.by_load.get_mut((attempt.beside + 1).ilog2() as usize) {
            mean.add(seconds, 4.0 * UNQUEUED_SAMPLES);
        }
        let Some(cap) = self.cap.as_mut().filter(|cap| attempt.number >= cap.first) else { return };
        cap.round.add(seconds, f64::MAX);
        if cap.round.count < f64::from(cap.most).max(UNQUEUED_SAMPLES) {
            return;
        }
        let usual = std::mem::take(&mut cap.round).seconds;
        if usual < cap.unqueued * LITTLE_QUEUE {
            cap.most += u32::from(cap.held_at >= attempt.at) * cap.most.div_ceil(8);
        } else if usual > cap.congested * NO_BETTER {
            self.cap = None;
            self.by_load = [Mean { seconds: usual, count: UNQUEUED_SAMPLES }; 6];
        }
    }

    /// Whether a queue inside the server explains the timeout. If so, the cap now keeps that queue short.
    pub fn timed_out(&mut self, now: Instant, attempt: Departure, in_flight: u32) -> bool {
        if self.cap.as_ref().is_some_and(|cap| attempt.number < cap.first) {
            return true;
        }
        let waited = now - attempt.at;
        let Some((unqueued, per_second)) = self.unqueued().zip(self.rate_under_queue(now, waited)) else {
            return false;
        };
        // Where answers merely vary in length, late attempts are answered before early ones.
        let unreached = self.sent - self.newest_answered;
        if waited.as_secs_f64() < 2.0 * unqueued || unreached < u64::from(in_flight / 4).max(2) {
            return false;
        }
        let most = (per_second * (unqueued * HEADROOM).min(waited.as_secs_f64() / 2.0)).ceil() as u32;
        self.cap = Some(Box::new(Cap {
            most: most.max(1),
            first: self.sent + 1,
            unqueued,
            congested: waited.as_secs_f64(),
            round: Mean::default(),
            held_at: now,
        }));
        true
    }

    fn unqueued(&self) -> Option<f64> {
        let mut loads = self.by_load.iter().filter(|mean| mean.count > 0.0);
        let mut all = *loads.next()?;
        for mean in loads {
            // On a server with few slots, the next load up has queued already.
            let most_by_chance = all.seconds * (1.0 + 2.0 / all.count);
            if all.count >= UNQUEUED_SAMPLES || mean.seconds > most_by_chance {
                break;
            }
            all.count += mean.count;
            all.seconds += (mean.seconds - all.seconds) * mean.count / all.count;
        }
        Some(all.seconds)
    }

    /// Answers a second, if they have kept coming, and the latest ones have all waited nearly as long.
    fn rate_under_queue(&self, now: Instant, waited: Duration) -> Option<f64> {
        let during: Vec<_> = self.recent.iter().filter(|(ended, _)| now - *ended < waited).collect();
        let (&&(first, _), &&(last, _)) = during.first().zip(during.last())?;
        let latest = &during[during.len() - during.len().div_ceil(4)..];
        let is_steady = during.len() >= RECENT.1 && now - last < waited / 2;
        let span = if during.len() == RECENT.0 { now - first } else { waited };
        (is_steady && latest.iter().all(|(_, took)| *took >= waited / 2))
            .then(|| during.len() as f64 / span.as_secs_f64().max(1e-3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 600 attempts leave at once and are answered after `latency(n)` ms, until the first times out at 4 s.
    fn cap_after_burst(latency: impl Fn(u64) -> u64) -> Option<u32> {
        let (start, mut congestion) = (Instant::now(), Congestion::default());
        let mut attempts: Vec<_> = (0..600).map(|n| (latency(n), congestion.send(start, n as u32))).collect();
        attempts.sort_by_key(|&(millis, _)| millis);
        let (answered, late) = attempts.split_at(attempts.partition_point(|&(millis, _)| millis < 4000));
        for &(millis, attempt) in answered {
            congestion.answered(start + Duration::from_millis(millis), attempt);
            congestion.finished(start + Duration::from_millis(millis), attempt);
        }
        let is_congested = congestion.timed_out(start + Duration::from_secs(4), late[0].1, late.len() as u32);
        assert_eq!(is_congested, congestion.cap().is_some());
        congestion.cap()
    }

    #[test]
    fn a_queue_inside_the_server_gives_a_cap_a_little_over_its_slots() {
        for slots in [1, 2, 4, 16, 64] {
            let cap = cap_after_burst(|n| 500 + n.saturating_sub(slots - 1) * 500 / slots).unwrap();
            assert!((slots..=slots * 2 + 3).contains(&u64::from(cap)), "{slots}: {cap}");
        }
    }

    #[test]
    fn a_hang_a_slow_tail_and_answers_of_every_length_are_no_queue() {
        assert_eq!(cap_after_burst(|n| if n < 100 { 500 } else { 99_000 }), None);
        assert_eq!(cap_after_burst(|n| if n % 33 == 0 { 99_000 } else { 500 }), None);
        assert_eq!(cap_after_burst(|n| 100 + n * 618 % 5000), None);
    }
}
