//! Where each session's last turn was answered: in this process and, with Redis, in the fleet.
//!
//! A conversation's turns each have a key of their own. Under one key for all, conversations that open alike would
//! overwrite each other's place.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::config::CallOptions;
use crate::engine::fleet::Link;
use crate::engine::runtime::{self, now};
use crate::policy::prompt_cache::{LastTurn, Prefix, Recent};
use crate::wire::Request;
use crate::wire::digest::{digest, shorten};
use crate::wire::prompt_cache::Fingerprint;

static TURNS: LazyLock<Mutex<Recent<LastTurn>>> = LazyLock::new(Mutex::default);

pub struct SessionKeys {
    /// All of a session's keys have it, which keeps them on one node of a cluster.
    group: u64,
    own: u64,
    /// Those that its last turn may have had, the likeliest first. Each with the tokens that the two surely share.
    earlier: Vec<Prefix>,
    is_named: bool,
}

impl SessionKeys {
    pub fn new(request: &Request, options: &CallOptions, prompt: &Fingerprint) -> Self {
        let name = options.session.as_deref();
        let owner = [options.tenant_id(), request.model(), name.or(request.field("prompt_cache_key"))];
        let owner = shorten(&digest(owner.map(|part| part.unwrap_or_default().as_bytes())));
        if name.is_some() {
            let all_but_last = prompt.prefixes.iter().rev().nth(1).map_or(0, |prefix| prefix.tokens);
            let earlier = vec![Prefix { hash: owner, tokens: all_but_last }];
            return Self { group: owner, own: owner, earlier, is_named: true };
        }
        let earlier = prompt.earlier_turns.iter().map(|turn| Prefix { hash: owner ^ turn.hash, ..*turn }).collect();
        Self { group: owner ^ prompt.opening, own: owner ^ prompt.turn.hash, earlier, is_named: false }
    }

    /// The session's last turn, holding only what this prompt shares with it. A first turn asks nobody.
    pub async fn last_turn(&self, prompt: &Fingerprint, link: Option<&Link>) -> Option<LastTurn> {
        let mut turns: Vec<_> = self.earlier.iter().map(|key| TURNS.lock().get(now(), key.hash)).collect();
        // Another process may have had a later turn than this one knows of.
        let may_be_stale = turns.first().is_some_and(|latest| latest.is_none() || self.is_named);
        if let Some(link) = link.filter(|_| may_be_stale) {
            let mut get = redis::cmd("MGET");
            get.arg(self.earlier.iter().map(|key| self.in_redis(link, key.hash)).collect::<Vec<_>>());
            let stored: Vec<Option<String>> = link.query(&get).await.unwrap_or_default();
            for (turn, text) in turns.iter_mut().zip(stored) {
                *turn = text.and_then(|text| LastTurn::from_text(&text)).or(*turn);
            }
        }
        let (turn, key) = turns.into_iter().zip(&self.earlier).find_map(|(turn, key)| Some((turn?, key)))?;
        let shared = if turn.is_extended_by(&prompt.prefixes) { prompt.whole().tokens } else { key.tokens };
        Some(LastTurn { held: turn.held.min(shared), ..turn })
    }

    /// Nothing waits for Redis to have it.
    pub fn note(&self, turn: LastTurn, lifetime: Duration, link: Option<&Arc<Link>>) {
        let now = now();
        TURNS.lock().put(now, self.own, turn, now + lifetime);
        if let Some(link) = link.filter(|_| lifetime.as_millis() > 0).cloned() {
            let mut set = redis::cmd("SET");
            set.arg(self.in_redis(&link, self.own)).arg(turn.to_text()).arg("PX").arg(lifetime.as_millis() as u64);
            runtime::spawn(async move { _ = link.query::<()>(&set).await });
        }
    }

    fn in_redis(&self, link: &Link, key: u64) -> String {
        link.named_key(format_args!("session:{{{:016x}}}:{key:016x}", self.group))
    }
}
