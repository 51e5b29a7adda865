//! How long a lane's answers tend to be, for the cost of one that has no cap or never arrives.

const UNTIL_KNOWN: u64 = 500;
/// The mean is over about so many of the latest answers.
const MEMORY: u32 = 50;
/// A few short answers say little.
const KNOWN_AFTER: u32 = 5;

#[derive(Default)]
pub struct UsualOutput {
    mean: f32,
    answers: u32,
}

impl UsualOutput {
    pub fn record(&mut self, tokens: u64) {
        self.answers = MEMORY.min(self.answers + 1);
        self.mean += (tokens as f32 - self.mean) / self.answers as f32;
    }

    pub fn tokens(&self) -> u64 {
        if self.answers < KNOWN_AFTER { UNTIL_KNOWN } else { self.mean.round() as u64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_500_until_known_and_then_follows_the_latest_answers() {
        let mut usual = UsualOutput::default();
        (0..4).for_each(|_| usual.record(100));
        assert_eq!(usual.tokens(), 500);
        usual.record(600);
        assert_eq!(usual.tokens(), 200);
        (0..500).for_each(|_| usual.record(3000));
        assert_eq!(usual.tokens(), 3000);
    }
}
