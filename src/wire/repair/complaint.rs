//! What a 400 names. Providers spell one field as `top_p`, `topP` and `body.top_p`, and quote it in any way or none.

use crate::wire::classify::Refusal;
use crate::wire::error_body::words_of;

pub struct Complaint {
    /// The message and `param`, in lower case and without quotation marks.
    said: String,
    /// Its words and paths, each as [`spelling`] gives it.
    paths: Vec<String>,
}

impl Complaint {
    pub fn of(refusal: &Refusal) -> Self {
        let words = match &refusal.error {
            Some(error) => format!("{} {}", words_of(error), error["param"].as_str().unwrap_or_default()),
            None => refusal.message.clone(),
        };
        let said = words.to_lowercase().replace(['`', '\'', '"', '\\'], "");
        let words = said.split(|character: char| !character.is_alphanumeric() && !"_-$.[]".contains(character));
        let paths = words.map(|word| spelling(word.trim_matches(['.', '[', ']']))).collect();
        Self { said, paths }
    }

    pub fn says(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.said.contains(part))
    }

    /// As a word, or as the end of a path.
    pub fn names(&self, name: &str) -> bool {
        let name = spelling(name);
        self.paths
            .iter()
            .any(|path| path.strip_suffix(&name).is_some_and(|start| start.is_empty() || start.ends_with('.')))
    }

    /// Whether some path leads into this field, as `messages[2].content` does into `messages`.
    pub fn points_into(&self, name: &str) -> bool {
        let name = spelling(name);
        self.paths.iter().any(|path| path.split(['.', '[']).rev().skip(1).any(|step| step == name))
    }

    pub fn word_before(&self, phrase: &str) -> Option<&str> {
        self.said.split_once(phrase)?.0.rsplit(' ').next()
    }

    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.paths.iter().filter_map(|word| word.parse().ok())
    }
}

fn spelling(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}
