//! Idle connections. The newest is used first, so that those which a burst left behind grow old and are closed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Transport;
use super::connection::Connection;

const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// This many are kept for `LONG_IDLE`, to spare a quiet app its handshakes; the rest for `SHORT_IDLE`.
const KEPT_LONG: usize = 32;
const LONG_IDLE: Duration = Duration::from_secs(30);
const SHORT_IDLE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// The oldest first.
    connections: Vec<(Connection, Instant)>,
    is_swept: bool,
}

impl Pool {
    pub fn take(&self) -> Option<Connection> {
        self.0.lock().connections.pop().map(|(connection, _)| connection)
    }

    pub fn clear(&self) {
        self.0.lock().connections.clear();
    }

    /// False once none is left.
    fn sweep(&self) -> bool {
        let idle = &mut *self.0.lock();
        let mut newer = idle.connections.len();
        idle.connections.retain_mut(|(connection, since)| {
            newer -= 1;
            since.elapsed() < if newer < KEPT_LONG { LONG_IDLE } else { SHORT_IDLE } && connection.is_reusable()
        });
        idle.is_swept = !idle.connections.is_empty();
        idle.is_swept
    }
}

impl Transport {
    pub(super) fn give_back(self: &Arc<Self>, mut connection: Connection) {
        if !connection.is_reusable() {
            return;
        }
        let mut idle = self.pool.0.lock();
        idle.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut idle.is_swept, true) {
            // The task also keeps the pool for the next client, where each lives for one request.
            let transport = self.clone();
            tokio::spawn(async move {
                while transport.pool.sweep() {
                    tokio::time::sleep(SWEEP_EVERY).await;
                }
            });
        }
    }
}
