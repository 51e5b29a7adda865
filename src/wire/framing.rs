//! How a stream's events are written for their reader.

use super::format::Answers;
use super::json::Raw;

#[derive(Clone, Copy)]
pub enum Framing {
    /// Objects joined by a comma and a line feed, which one `JSON.parse` reads.
    List,
    /// Server-sent events, for an SDK.
    Events(&'static dyn Answers),
}

impl Framing {
    pub fn write(self, event: &str, output: &mut String) {
        // In valid JSON a line break can only be white space.
        let line = event.split('\n').flat_map(|line| line.split('\r'));
        match self {
            Self::List => {
                output.push_str(if output.is_empty() { "" } else { ",\n" });
                output.extend(line);
            }
            Self::Events(answers) => {
                if answers.names_events() {
                    output.extend(["event: ", Raw(event).at("type").word(), "\n"]);
                }
                output.push_str("data: ");
                output.extend(line);
                output.push_str("\n\n");
            }
        }
    }

    pub fn end(self, output: &mut String) {
        if let Self::Events(answers) = self {
            output.push_str(answers.stream_ending());
        }
    }

    pub fn whole(self, events: &[String]) -> String {
        let mut output = String::new();
        events.iter().for_each(|event| self.write(event, &mut output));
        self.end(&mut output);
        output
    }
}
