//! The real engine, and a fleet of real limiters, against simulated providers, in virtual time and seeded.
//!
//! `cargo test --test simulation -- --nocapture` prints every figure beside its bound. With `SIMULATION=full` it runs
//! every combination of settings, which takes minutes.

mod fleet;
mod minutes;
mod network;
mod outcome;
mod provider;
mod scale;
mod storms;
mod world;

#[allow(dead_code, reason = "the engine's own tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

fn is_full() -> bool {
    std::env::var("SIMULATION").is_ok_and(|extent| extent == "full")
}

/// The first so many settings, or all in a full run.
fn sample<T>(settings: &[T], usual: usize) -> &[T] {
    if is_full() { settings } else { &settings[..usual] }
}

/// Collects figures and fails once at the end, so that a change to the limiter shows all of its effects in one run.
#[derive(Default)]
struct Bounds {
    missed: Vec<String>,
}

impl Bounds {
    /// Each figure is its name, its value and the most that it may be.
    fn check(&mut self, case: &str, figures: &[(&str, f64, f64)]) {
        let shown: Vec<_> =
            figures.iter().map(|(name, value, most)| format!("{name} {value:.3} ({most:.2})")).collect();
        let line = format!("{case}: {}", shown.join(", "));
        let is_met = figures.iter().all(|(_, value, most)| value <= most);
        println!("{line}{}", if is_met { "" } else { " MISSED" });
        self.missed.extend((!is_met).then_some(line));
    }

    fn assert_met(self) {
        assert!(self.missed.is_empty(), "past a bound:\n{}", self.missed.join("\n"));
    }
}
