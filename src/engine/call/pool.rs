//! Puts the members of each pool side by side among a call's candidates, with the one whose turn it is in front.

use super::candidate::Candidate;
use super::context::Context;
use crate::policy::pool::capacity;

/// Moves each member up to the first of its pool. Returns how many the first entry's pool has.
pub fn gather(context: &Context, order: &mut [usize]) -> usize {
    let providers = &context.client.providers;
    for index in 1..order.len() {
        let member = &providers[order[index]];
        if let Some(peer) = order[..index].iter().rposition(|&other| providers[other].is_peer_of(member)) {
            order[peer + 1..=index].rotate_right(1);
        }
    }
    order.iter().take_while(|&&other| providers[other].is_peer_of(&providers[order[0]])).count()
}

pub fn spread(context: &Context, candidates: &mut [Candidate]) {
    for pool in candidates.chunk_by_mut(|a, b| a.provider.is_peer_of(&b.provider)).filter(|pool| pool.len() > 1) {
        // The turns of one that is down would all fall to the member after it.
        pool.sort_by_cached_key(|member| !admits(context, member));
        let well = pool.iter().take_while(|member| admits(context, member));
        let members: Vec<_> = well.map(|member| (member.provider.index, capacity_of(context, member))).collect();
        if members.len() > 1 {
            let leader = context.client.rotation.lock().next(&members);
            pool[..members.len()].rotate_left(leader);
        }
    }
}

fn admits(context: &Context, member: &Candidate) -> bool {
    member.route(context).state.lock().admits(false)
}

fn capacity_of(context: &Context, member: &Candidate) -> Option<f64> {
    let lane = member.lane(context);
    capacity(lane.limits(), member.cost(context).prompt, lane.latency(false).map(|latency| latency.median))
}
