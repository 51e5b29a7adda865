//! Counts over the recent past, in memory that does not grow with the traffic.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const SLICES: u32 = 10;

/// A span of time in ten slices; the oldest falls out whole.
#[derive(Debug)]
pub struct Rolling<T> {
    span: Duration,
    slices: VecDeque<(Instant, T)>,
}

impl<T: Default> Rolling<T> {
    pub fn new(span: Duration) -> Self {
        Self { span, slices: VecDeque::new() }
    }

    pub fn current(&mut self, now: Instant) -> &mut T {
        if self.slices.back().is_none_or(|(start, _)| now >= *start + self.span / SLICES) {
            self.slices.retain(|(start, _)| now < *start + self.span);
            self.slices.push_back((now, T::default()));
        }
        let newest = self.slices.len() - 1;
        &mut self.slices[newest].1
    }

    pub fn recent(&self, now: Instant) -> impl Iterator<Item = &T> {
        self.slices.iter().filter(move |(start, _)| now < *start + self.span).map(|(_, slice)| slice)
    }
}
