//! The one table of what models take and refuse. A model that is not in it is sent what it was asked.

pub struct Model {
    /// `None` if they are not known.
    efforts: Option<&'static [&'static str]>,
    sampling: Sampling,
    /// It reasons unless told otherwise, and that counts in its token cap.
    pub reasons_unasked: bool,
    /// Chat Completions refuses `max_tokens` for it.
    pub has_new_cap_name: bool,
    chat: ChatSupport,
    pub takes_stop_and_penalties: bool,
    pub takes_forced_call: bool,
    /// It refuses its own thinking once anything before that has changed, and takes system messages in place.
    pub binds_thinking: bool,
    pub max_output: u64,
}

/// When it takes `temperature` and `top_p`.
#[derive(PartialEq)]
enum Sampling {
    Always,
    WithoutReasoning,
    Never,
}

/// What OpenAI serves of it through Chat Completions. Responses serves everything.
enum ChatSupport {
    Whole,
    ToolsWithoutReasoning,
    /// Not even with the effort `none`.
    ToolsWithoutEffort,
    Nothing,
}

/// From the least to the most.
const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

const UNKNOWN: Model = Model {
    efforts: None,
    sampling: Sampling::Always,
    reasons_unasked: false,
    has_new_cap_name: false,
    chat: ChatSupport::Whole,
    takes_stop_and_penalties: true,
    takes_forced_call: true,
    binds_thinking: false,
    max_output: u64::MAX,
};
const PLAIN: Model = Model { efforts: Some(&[]), ..UNKNOWN };
const O_SERIES: Model = Model {
    efforts: Some(&["low", "medium", "high"]),
    sampling: Sampling::Never,
    reasons_unasked: true,
    has_new_cap_name: true,
    ..UNKNOWN
};
const GPT_5_2: Model = Model {
    efforts: Some(&["none", "low", "medium", "high", "xhigh"]),
    sampling: Sampling::WithoutReasoning,
    reasons_unasked: false,
    ..O_SERIES
};
const GPT_5_6: Model = Model {
    efforts: Some(&["none", "low", "medium", "high", "xhigh", "max"]),
    reasons_unasked: true,
    chat: ChatSupport::ToolsWithoutReasoning,
    ..GPT_5_2
};
const GPT_6: Model = Model { takes_stop_and_penalties: false, ..GPT_5_6 };
const LOW_TO_MAX: Option<&[&str]> = Some(&["low", "medium", "high", "xhigh", "max"]);
const CLAUDE_4_7: Model = Model { efforts: LOW_TO_MAX, sampling: Sampling::Never, max_output: 128_000, ..UNKNOWN };
const CLAUDE_5: Model = Model { reasons_unasked: true, ..CLAUDE_4_7 };
const CLAUDE_5_5: Model = Model { binds_thinking: true, ..CLAUDE_5 };

/// A family, a part of the name, and the version from which the row holds. The first row that matches decides.
#[rustfmt::skip]
static TABLE: &[(&str, &str, (u32, u32), Model)] = &[
    ("claude", "haiku", (5, 5), CLAUDE_5_5),
    ("claude", "fable", (5, 1), Model { takes_forced_call: false, ..CLAUDE_5_5 }),
    ("claude", "", (5, 5), Model { takes_forced_call: false, ..CLAUDE_5_5 }),
    ("claude", "", (5, 0), CLAUDE_5),
    ("claude", "", (4, 7), CLAUDE_4_7),
    ("claude", "", (4, 6), Model { efforts: Some(&["low", "medium", "high", "max"]), max_output: 128_000, ..UNKNOWN }),
    ("claude", "opus", (4, 5), Model { efforts: Some(&["low", "medium", "high"]), max_output: 64_000, ..UNKNOWN }),
    ("claude", "opus", (4, 0), Model { max_output: 32_000, ..PLAIN }),
    ("claude", "", (3, 7), Model { max_output: 64_000, ..PLAIN }),
    ("claude", "", (3, 5), Model { max_output: 8192, ..PLAIN }),
    ("claude", "", (1, 0), Model { max_output: 4096, ..PLAIN }),
    // One with no number, such as a preview.
    ("claude", "", (0, 0), CLAUDE_5),

    ("gpt-", "-oss", (0, 0), Model { efforts: Some(&["low", "medium", "high"]), ..UNKNOWN }),
    ("gpt-", "-chat", (0, 0), UNKNOWN),
    // Azure's spelling of 3.5.
    ("gpt-", "", (35, 0), Model { max_output: 4096, ..PLAIN }),
    ("gpt-", "-pro", (5, 0), Model { efforts: None, chat: ChatSupport::Nothing, ..O_SERIES }),
    ("gpt-", "-codex", (5, 0), Model { efforts: None, chat: ChatSupport::Nothing, ..O_SERIES }),
    ("gpt-", "-astra", (6, 0), Model { efforts: LOW_TO_MAX, ..GPT_6 }),
    ("gpt-", "-sol", (6, 1), Model { efforts: LOW_TO_MAX, ..GPT_6 }),
    ("gpt-", "", (6, 0), GPT_6),
    ("gpt-", "", (5, 6), GPT_5_6),
    ("gpt-", "", (5, 5), Model { reasons_unasked: true, chat: ChatSupport::ToolsWithoutReasoning, ..GPT_5_2 }),
    ("gpt-", "", (5, 4), Model { chat: ChatSupport::ToolsWithoutEffort, ..GPT_5_2 }),
    ("gpt-", "", (5, 2), GPT_5_2),
    ("gpt-", "", (5, 1), Model { efforts: Some(&["none", "low", "medium", "high"]), ..GPT_5_2 }),
    ("gpt-", "", (5, 0), Model { efforts: Some(&["minimal", "low", "medium", "high"]), ..O_SERIES }),
    ("gpt-", "gpt-4.1", (4, 1), Model { max_output: 32_768, ..PLAIN }),
    ("gpt-", "gpt-4o", (4, 0), Model { max_output: 16_384, ..PLAIN }),
    ("gpt-", "", (3, 0), PLAIN),
    ("o", "", (1, 0), O_SERIES),

    ("llama-", "", (3, 0), PLAIN),
];

impl Model {
    pub const UNKNOWN: &'static Model = &UNKNOWN;

    /// The name may have a vendor or a region before it, as in `openai/gpt-5` and `eu.anthropic.claude-sonnet-5`.
    pub fn named(name: &str) -> &'static Model {
        let name = name.rsplit('/').next().unwrap_or(name).trim_start_matches("ft:");
        let name = name.find("claude").map_or(name, |at| &name[at..]);
        // A fine-tuned model ends in a suffix of its owner's choice.
        let name = name.split(':').next().unwrap_or(name);
        let row = TABLE.iter().find(|(family, part, least, _)| {
            let rest =
                name.strip_prefix(family).filter(|rest| !rest.starts_with(char::is_alphabetic) || family.len() > 1);
            rest.is_some_and(|rest| name.contains(part) && version(rest) >= *least)
        });
        row.map_or(Self::UNKNOWN, |(.., model)| model)
    }

    pub fn is_known(&self) -> bool {
        self.efforts.is_some()
    }

    /// The least that is as much as `asked`, else the most. `None` if it takes none.
    pub fn nearest_effort<'a>(&self, asked: &'a str) -> Option<&'a str> {
        let rank = |effort: &str| EFFORTS.iter().position(|known| *known == effort);
        let Some(efforts) = self.efforts else { return Some(asked) };
        let most = efforts.last()?;
        if rank(asked).is_none() {
            return Some(asked);
        }
        Some(efforts.iter().find(|effort| rank(effort) >= rank(asked)).unwrap_or(most))
    }

    pub fn takes_sampling(&self, effort: Option<&str>) -> bool {
        self.sampling == Sampling::Always || (self.sampling == Sampling::WithoutReasoning && !self.reasons(effort))
    }

    pub fn needs_responses(&self, has_tools: bool, effort: Option<&str>) -> bool {
        match self.chat {
            ChatSupport::Whole => false,
            ChatSupport::ToolsWithoutReasoning => has_tools && self.reasons(effort),
            ChatSupport::ToolsWithoutEffort => has_tools && effort.is_some(),
            ChatSupport::Nothing => true,
        }
    }

    fn reasons(&self, effort: Option<&str>) -> bool {
        effort.map_or(self.reasons_unasked, |effort| effort != "none")
    }
}

/// (4, 5) for `-haiku-4-5-20251001`, and (4, 0) for `4o-2024-08-06`.
fn version(name: &str) -> (u32, u32) {
    let numbers = name.split(|it: char| !it.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut numbers = numbers.take_while(|digits| digits.len() <= 2).filter_map(|digits| digits.parse().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_model_gets_the_nearest_effort_that_it_takes() {
        for (name, asked, sent) in [
            ("claude-sonnet-4-6", "xhigh", Some("max")),
            ("eu.anthropic.claude-opus-4-5-20251101-v1:0", "max", Some("high")),
            ("claude-sonnet-4-20250514", "low", None),
            ("llama-3.3-70b-versatile", "low", None),
            ("gpt-4o-mini-2024-07-18", "low", None),
            ("gpt-35-turbo", "low", None),
            ("gpt-5-2025-08-07", "none", Some("minimal")),
            ("gpt-5.1", "minimal", Some("low")),
            ("gpt-6-astra", "none", Some("low")),
            ("openai/gpt-oss-20b", "xhigh", Some("high")),
            ("ft:o4-mini:shop-pro", "minimal", Some("low")),
            ("olmo-2", "minimal", Some("minimal")),
        ] {
            assert_eq!(Model::named(name).nearest_effort(asked), sent, "{name}");
        }
    }
}
