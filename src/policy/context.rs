//! The choice of turns to drop from a conversation that is too long.
//!
//! Dropping single messages would part a tool call from its results.

#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    System,
    User,
    Assistant,
    ToolResult,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub role: Role,
    pub tokens: u64,
}

/// Where to cut so as to save `excess` tokens: every message before it goes, except system messages.
///
/// A turn runs from a user message to the next one, and the cut is always at the start of a turn: the earliest that
/// saves enough, else the last. `None` if there is nothing to drop before the last turn.
pub fn first_kept(messages: &[Message], excess: u64) -> Option<usize> {
    let (mut saved, mut dropped, mut cut) = (0, 0, None);
    // The first user message since the last answer or result at which enough is saved, else the latest.
    let mut candidate: Option<(usize, bool)> = None;
    for (index, message) in messages.iter().enumerate() {
        match message.role {
            Role::System => continue,
            Role::User if dropped > 0 && !matches!(candidate, Some((_, true))) => {
                candidate = Some((index, saved >= excess))
            }
            Role::User => {}
            // That user message stood between a call and its result.
            Role::ToolResult => candidate = None,
            Role::Assistant => match candidate.take() {
                Some((start, true)) => return Some(start),
                Some((start, false)) => cut = Some(start),
                None => {}
            },
        }
        saved += message.tokens;
        dropped += 1;
    }
    candidate.map(|(start, _)| start).or(cut)
}
