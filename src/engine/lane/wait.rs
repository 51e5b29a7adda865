//! One wait of one call, in any number of lines. Dropping it leaves them all.

use std::sync::Arc;
use std::time::Instant;

use super::admission::{AdmissionRequest, Denial};
use super::handle::Lane;
use super::occupancy::Occupant;
use super::permit::Permit;
use super::queue::Entry;
use crate::engine::config::QueueBounds;
use crate::engine::runtime::now;
use crate::engine::waiter::{Position, Shed, Waiter, Wake};
use crate::policy::limiter::Reason;
use crate::policy::shedding::WaitReason;

pub enum Woken {
    Granted {
        candidate: usize,
        permit: Permit,
    },
    Shed {
        candidate: usize,
        shed: Shed,
    },
    Evicted,
    /// Something has changed, or the time has come.
    LookAgain,
}

pub struct Wait {
    pub waiter: Arc<Waiter>,
    position: Position,
    lines: Vec<(usize, Arc<Lane>)>,
    /// The lane whose bounds it counts against, and its bytes.
    room: Option<(Arc<Lane>, Occupant, usize)>,
}

impl Wait {
    pub fn new(position: Position) -> Self {
        Self { waiter: Arc::default(), position, lines: Vec::new(), room: None }
    }

    /// Waits in one line alone. None if the lane cannot admit the request in its time.
    pub async fn for_permit(lane: Arc<Lane>, mut request: AdmissionRequest) -> Option<Permit> {
        let held = match Permit::try_take(&lane, now(), &mut request) {
            Ok(permit) => return Some(permit),
            Err(Denial::Held(held)) if !request.only_for_ramp || held.reason == WaitReason::Lane(Reason::Ramp) => held,
            Err(_) => return None,
        };
        let mut wait = Self::new(request.position);
        wait.join(0, lane, request);
        wait.until(held.latest_send).await;
        if let Woken::Granted { permit, .. } = wait.end() { Some(permit) } else { None }
    }

    /// Counts the call as waiting in `lane`. False if `bounds` are given, and leave no room for it.
    pub fn occupy(
        &mut self,
        lane: Arc<Lane>,
        occupant: Occupant,
        bytes: usize,
        weight: f32,
        bounds: Option<QueueBounds>,
    ) -> bool {
        let has_room = lane.with(|line| {
            let has_room = bounds.is_none_or(|bounds| line.occupancy.make_room(self.position, bytes, weight, bounds));
            if has_room {
                line.occupancy.enter(occupant, self.position, bytes, weight, &self.waiter);
            }
            has_room
        });
        self.room = has_room.then_some((lane, occupant, bytes));
        has_room
    }

    pub fn join(&mut self, candidate: usize, lane: Arc<Lane>, request: AdmissionRequest) {
        // Two entries of one client may share a lane, which holds a call only once.
        if !self.lines.iter().any(|(_, joined)| Arc::ptr_eq(joined, &lane)) {
            lane.join(Entry { request, candidate, waiter: self.waiter.clone() });
            self.lines.reserve_exact(1);
            self.lines.push((candidate, lane));
        }
    }

    /// What holds the first line that it stands in.
    pub fn held_by(&self) -> Option<Reason> {
        self.lines.first().map(|(_, lane)| lane.held_by())
    }

    pub fn until(&self, at: Instant) -> impl Future {
        tokio::time::timeout_at(at.into(), self.waiter.woken())
    }

    pub fn end(&self) -> Woken {
        match self.waiter.end() {
            Some(Wake::Granted { candidate, grant }) => {
                let lane = self.lines.iter().find(|(joined, _)| *joined == candidate);
                let (_, lane) = lane.expect("only a lane that was joined grants a permit");
                Woken::Granted { candidate, permit: Permit::new(lane.clone(), *grant) }
            }
            Some(Wake::Shed { candidate, shed }) => Woken::Shed { candidate, shed },
            Some(Wake::Evicted) => Woken::Evicted,
            Some(Wake::LookAgain) | None => Woken::LookAgain,
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        // A permit that came too late is given back.
        drop(self.end());
        for (_, lane) in &self.lines {
            lane.change(|line| line.leave(now(), self.position));
        }
        if let Some((lane, occupant, bytes)) = &self.room {
            lane.with(|line| line.occupancy.leave(*occupant, self.position, *bytes));
        }
    }
}
