//! Why an answer ended, in any provider's words.

use super::classify::{Class, Refusal};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stop {
    #[default]
    End,
    ToolCalls,
    Length,
    Filtered,
    /// The text so far is not an answer.
    Failed,
}

/// Parts of a reason, since each provider coins its own. The first row that matches decides.
#[rustfmt::skip]
const WORDS: [(Stop, &[&str]); 4] = [
    (Stop::Failed, &[
        "error", "fail", "abort", "cancel", "timeout", "timed_out", "interrupt", "insufficient", "overload", "malformed",
        "unexpected", "missing",
    ]),
    (Stop::Filtered, &[
        "filter", "refusal", "safety", "sensitive", "recitation", "prohibited", "blocklist", "spii", "guardrail",
    ]),
    // A paused turn is unfinished too.
    (Stop::Length, &["length", "max_tokens", "max_output_tokens", "context_window", "pause_turn"]),
    (Stop::ToolCalls, &["tool_call", "tool_use", "function_call"]),
];

impl Stop {
    pub fn of(reason: &str) -> Self {
        if reason.is_empty() {
            return Self::End;
        }
        let reason = reason.to_ascii_lowercase();
        WORDS.iter().find(|(_, words)| words.iter().any(|word| reason.contains(word))).map_or(Self::End, |row| row.0)
    }

    /// `field` is where the reason stood.
    pub fn check(field: &str, reason: &str) -> Result<(), Box<Refusal>> {
        if Self::of(reason) != Self::Failed {
            return Ok(());
        }
        let reason: String = reason.chars().take(60).collect();
        let is_the_models =
            ["malformed", "unexpected", "schema"].iter().any(|it| reason.to_ascii_lowercase().contains(it));
        let class = if is_the_models { Class::FailedGeneration } else { Class::Overloaded };
        Err(Box::new(Refusal::new(class, 200, format!("the provider broke off its answer with {field} \"{reason}\""))))
    }
}
