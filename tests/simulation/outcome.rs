//! What a run showed. Times are seconds.

use llm_breakwater::policy::limiter::Limits;

use crate::provider::Tokens;

#[derive(Debug, Default)]
pub struct Outcome {
    /// For each call, from its arrival to its answer.
    pub latencies: Vec<f64>,
    /// When each attempt that the provider took was sent, and its call's tokens.
    pub sends: Vec<(f64, Tokens)>,
    pub elapsed: f64,
    pub refusals: usize,
    /// Of those, the ones sent before any refusal had come back, which nothing learned could have spared.
    pub first_refusals: usize,
    pub spilled: usize,
    pub others_taken: usize,
    pub learned: Limits,
}

impl Outcome {
    /// 429s for every hundred calls.
    pub fn refused_pct(&self) -> f64 {
        100.0 * self.refusals as f64 / self.latencies.len() as f64
    }

    pub fn later_refused_pct(&self) -> f64 {
        100.0 * (self.refusals - self.first_refusals) as f64 / self.latencies.len() as f64
    }
}

pub fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(share * sorted.len() as f64).ceil() as usize - 1]
}
