//! One set of tables for all lanes, so that ten thousand lanes have one bound on their memory.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::policy::prompt_cache::{Contents, LaneId, Recent, Sightings, TrackRecord};
use crate::wire::digest::{Digest, shorten};

const KEEP_TRACK_RECORD: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Knowledge {
    pub contents: Contents,
    pub sightings: Sightings,
    track_records: Recent<TrackRecord>,
}

impl Knowledge {
    pub fn track_record(&self, now: Instant, lane: LaneId) -> TrackRecord {
        self.track_records.get(now, lane.0).unwrap_or_default()
    }

    pub fn update_track_record(&mut self, now: Instant, lane: LaneId, update: impl FnOnce(&mut TrackRecord)) {
        let mut record = self.track_record(now, lane);
        update(&mut record);
        self.track_records.put(now, lane.0, record, now + KEEP_TRACK_RECORD);
    }
}

pub fn knowledge() -> MutexGuard<'static, Knowledge> {
    static KNOWLEDGE: LazyLock<Mutex<Knowledge>> = LazyLock::new(Mutex::default);
    KNOWLEDGE.lock()
}

pub fn lane_id(lane_key: &Digest) -> LaneId {
    LaneId(shorten(lane_key))
}
