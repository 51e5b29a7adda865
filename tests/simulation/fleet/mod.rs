//! Several processes on one key, which share the real limiter through a simulated Redis.

mod failures;
mod load;
mod log;
mod sharing;
mod storms;
mod world;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::provider::Provider;
use crate::world::{Call, at_once};

fn unlimited(latency: f64) -> Provider {
    Provider::new(&[], latency, 0.02)
}

/// So many calls at once, divided among the processes.
fn rush(processes: usize, calls: f64) -> Vec<Vec<Call>> {
    vec![at_once(calls / processes as f64); processes]
}

/// Calls that come at random to each process, at this rate and for this long.
fn traffic(processes: usize, per_second: f64, seconds: f64, seed: u64) -> Vec<Vec<Call>> {
    let (mut rng, call) = (ChaCha8Rng::seed_from_u64(seed), at_once(1.0)[0]);
    let mut of_one = || {
        let times = std::iter::successors(Some(0.0), |at| Some(at - (1.0 - rng.random::<f64>()).ln() / per_second));
        times.skip(1).take_while(|&at| at < seconds).map(|at| Call { at, ..call }).collect()
    };
    (0..processes).map(|_| of_one()).collect()
}

fn after(delay: f64, calls: Vec<Call>) -> Vec<Call> {
    calls.into_iter().map(|call| Call { at: call.at + delay, ..call }).collect()
}
