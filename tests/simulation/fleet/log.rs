//! What `log.lua` does in Redis, and a count of the work that it would be.

use llm_breakwater::policy::fleet::{Entry, Page, Post};

/// With its checksum.
const STAMP_BYTES: usize = 24;
/// A key, a script's digest and the protocol's framing.
const POST_BYTES: usize = 170;

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub scripts: f64,
    /// The scripts, and the commands that they run.
    pub commands: f64,
    pub bytes: f64,
}

#[derive(Default)]
pub struct Log {
    /// A snapshot, then the reports since.
    pub items: Vec<Entry>,
    pub load: Load,
}

impl Log {
    pub fn post(&mut self, now: u64, post: &Post) -> Page {
        assert!(!post.discards, "a sound log was taken for a broken one");
        self.load.scripts += 1.0;
        self.load.commands += 4.0 + f64::from(post.renews || self.items.is_empty()) + f64::from(post.alerts);
        self.load.bytes += (POST_BYTES + post.report.len() + post.snapshot.len()) as f64;
        let snapshot = Entry { stamp: post.since, bytes: post.snapshot.clone() };
        if self.items.is_empty() {
            if post.since > 0 && post.snapshot.is_empty() {
                return Page::default();
            }
            self.items.push(snapshot.clone());
        }
        let read = self.items.iter().position(|item| item.stamp == post.since);
        let last = self.items[self.items.len() - 1].stamp;
        let stamp = if now <= last && now + 1_000_000 > last { last + 1 } else { now };
        self.items.push(Entry { stamp, bytes: post.report.clone() });

        let entries = self.items[read.unwrap_or(0) + 1..].to_vec();
        let start = read.is_none().then(|| self.items[0].bytes.clone());
        let sent = entries.iter().map(|entry| &entry.bytes).chain(&start);
        self.load.bytes += sent.map(|bytes| STAMP_BYTES + bytes.len()).sum::<usize>() as f64;
        if let Some(read) = read.filter(|&read| read > 0 && !post.snapshot.is_empty()) {
            self.items.splice(..=read, [snapshot]);
            self.load.commands += 2.0;
        }
        Page { snapshot: start, entries, length: self.items.len() - 1 }
    }

    pub fn size(&self) -> usize {
        self.items.iter().map(|item| STAMP_BYTES + item.bytes.len()).sum()
    }
}
