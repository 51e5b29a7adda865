use std::collections::HashMap;

use crate::wire::TokenUsage;

/// Anthropic's published ratios to the price of input: a read, and a write for five minutes and for an hour.
const CACHE_READ: f64 = 0.1;
const CACHE_WRITE: f64 = 1.25;
const LONG_CACHE_WRITE: f64 = 2.0;

/// Per million tokens.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: f64,
    pub cache_write: f64,
}

impl Price {
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: input * CACHE_READ, cache_write: input * CACHE_WRITE }
    }

    pub fn of(&self, usage: &TokenUsage) -> f64 {
        let read = usage.cached_input.min(usage.input);
        let written = usage.cache_write.min(usage.input - read);
        let long = usage.long_cache_write.min(written);
        let parts = [
            (usage.input - read - written, self.input),
            (read, self.cached_input),
            (written - long, self.cache_write),
            (long, self.cache_write * LONG_CACHE_WRITE / CACHE_WRITE),
            (usage.output, self.output),
        ];
        parts.iter().map(|&(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// One provider's.
#[derive(Default)]
pub struct Prices {
    pub by_model: HashMap<String, Price>,
    /// Of any other model.
    pub usual: Option<Price>,
}

impl Prices {
    pub fn is_empty(&self) -> bool {
        self.usual.is_none() && self.by_model.is_empty()
    }

    /// `model` is the one that the provider is sent.
    pub fn of(&self, model: Option<&str>) -> Option<&Price> {
        model.and_then(|model| self.by_model.get(model)).or(self.usual.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_prompt_has_its_own_price_and_none_is_counted_twice() {
        let usage = |cached_input, cache_write, long_cache_write| TokenUsage {
            input: 1_000_000,
            cached_input,
            cache_write,
            long_cache_write,
            ..TokenUsage::default()
        };
        let usages = [usage(0, 0, 0), usage(900_000, 0, 0), usage(0, 1_000_000, 0), usage(0, 500_000, 500_000)];
        assert_eq!(usages.map(|usage| Price::new(10.0, 50.0).of(&usage)), [10.0, 1.9, 12.5, 15.0]);
        assert_eq!(Price::new(10.0, 50.0).of(&usage(u64::MAX, u64::MAX, u64::MAX)), 1.0);
    }
}
