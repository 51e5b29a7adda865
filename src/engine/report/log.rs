//! Lines for the user's logger. A storm repeats one line thousands of times, so repeats are counted and not written.

use std::time::Duration;

use indexmap::IndexMap;

use crate::engine::event::LogLine;

/// Held lines are written this often.
pub const FOLD_FOR: Duration = Duration::from_secs(10);
/// How many different lines one topic may write in that time, should its state flap.
const CHANGES: u8 = 5;

/// Made of fixed words and a provider's index, never of users' text, so their number is bounded.
pub type Topic = (&'static str, Option<usize>, Option<&'static str>);

#[derive(Default)]
pub struct Log {
    topics: IndexMap<Topic, Fold>,
}

#[derive(Default)]
struct Fold {
    last_message: String,
    written: u8,
    held: Option<LogLine>,
}

impl Log {
    pub fn is_idle(&self) -> bool {
        self.topics.is_empty()
    }

    /// The line, if it is to be written now.
    pub fn add(&mut self, topic: Topic, mut line: LogLine) -> Option<LogLine> {
        let fold = self.topics.entry(topic).or_default();
        let held_before = fold.held.take().and_then(|held| held.fields.count);
        line.fields.count = held_before.map(|count| count + 1);
        if line.message == fold.last_message || fold.written >= CHANGES {
            line.fields.count.get_or_insert(1);
            fold.held = Some(line);
            return None;
        }
        fold.last_message.clone_from(&line.message);
        fold.written += 1;
        Some(line)
    }

    /// The newest held line of each topic, with the count of those that it stands for.
    pub fn flush(&mut self) -> Vec<LogLine> {
        let mut lines = Vec::new();
        self.topics.retain(|_, fold| {
            let Some(line) = fold.held.take() else { return false };
            *fold = Fold { last_message: line.message.clone(), ..Fold::default() };
            lines.push(line);
            true
        });
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::event::{LogFields, LogLevel};

    const TOPIC: Topic = ("circuit", Some(0), None);

    fn line(message: &str) -> LogLine {
        LogLine { level: LogLevel::Info, message: message.into(), fields: LogFields::default() }
    }

    fn outline(lines: Vec<LogLine>) -> Vec<(String, Option<u64>)> {
        lines.into_iter().map(|line| (line.message, line.fields.count)).collect()
    }

    #[test]
    fn repeats_become_one_line_with_their_count_and_a_quiet_topic_is_forgotten() {
        let mut log = Log::default();
        assert_eq!((0..1000).filter_map(|_| log.add(TOPIC, line("429"))).count(), 1);
        assert_eq!(outline(log.flush()), [("429".into(), Some(999))]);
        assert!(log.add(TOPIC, line("429")).is_none());
        assert_eq!((log.flush().len(), log.flush().len(), log.is_idle()), (1, 0, true));
    }

    #[test]
    fn a_flapping_state_is_written_a_few_times_and_then_as_it_ended() {
        let mut log = Log::default();
        let written = (0..100).filter_map(|n| log.add(TOPIC, line(["open", "closed"][n % 2])));
        assert_eq!(written.count(), 5);
        assert_eq!(outline(log.flush()), [("closed".into(), Some(95))]);
    }
}
