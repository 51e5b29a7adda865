use rand_chacha::{
    ChaCha8Rng,
    rand_core::{Rng, SeedableRng},
};

use super::{Role::*, *};

fn conversation(roles: &[Role]) -> Vec<Message> {
    roles.iter().map(|&role| Message { role, tokens: 10 }).collect()
}

#[test]
fn drops_no_more_turns_than_it_must() {
    let messages = conversation(&[System, User, Assistant, User, Assistant, ToolResult, Assistant, User]);
    assert_eq!([1, 20, 21, 1000].map(|excess| first_kept(&messages, excess)), [Some(3), Some(3), Some(7), Some(7)]);
}

#[test]
fn the_last_turn_stays_with_its_tool_calls() {
    assert_eq!(first_kept(&conversation(&[System, User, Assistant, ToolResult, Assistant, ToolResult]), 1), None);
    assert_eq!(first_kept(&conversation(&[System, Assistant]), 1), None);
    assert_eq!(first_kept(&[], 1), None);
}

#[test]
fn the_cut_is_the_earliest_turn_that_saves_enough_else_the_last() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..5000 {
        let mut below = |bound: u64| random.next_u64() % bound;
        let message =
            |_| Message { role: [System, User, User, Assistant, ToolResult][below(5) as usize], tokens: 1 + below(20) };
        let messages: Vec<_> = (0..12).map(message).collect();
        let excess = 1 + below(120);

        let saved = |cut: usize| messages[..cut].iter().filter(|m| m.role != System).map(|m| m.tokens).sum::<u64>();
        let orphans_a_result = |cut: usize| {
            messages[cut..]
                .iter()
                .find(|m| matches!(m.role, Assistant | ToolResult))
                .is_some_and(|m| m.role == ToolResult)
        };
        let cuts: Vec<_> =
            (0..12).filter(|&at| messages[at].role == User && saved(at) > 0 && !orphans_a_result(at)).collect();
        let expected = cuts.iter().find(|&&cut| saved(cut) >= excess).or(cuts.last());
        assert_eq!(first_kept(&messages, excess), expected.copied(), "{messages:?}, {excess}");
    }
}
