//! Providers with a limit.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::provider::{Arrival, Response, Scripted};

const REFUSAL_SECONDS: f64 = 0.05;
/// Its multiples spread evenly over 0..1.
const GOLDEN_RATIO: f64 = 1.618033988749895;

/// A time from this range for each request.
pub fn spread((least, most): (f64, f64), arrival: &Arrival) -> f64 {
    least + (most - least) * (arrival.number as f64 * GOLDEN_RATIO).fract()
}

/// A token bucket that no header shows. `cost` is what it charges for a request.
pub fn bucket(per_second: f64, capacity: f64, latency: (f64, f64), cost: fn(&Arrival) -> f64) -> Arc<Scripted> {
    let state = Mutex::new((capacity, 0.0));
    Scripted::new(move |arrival| {
        let (level, at) = &mut *state.lock();
        *level = capacity.min(*level + (arrival.at - *at) * per_second);
        *at = arrival.at;
        if *level < cost(arrival) {
            return Response::status(429).after(REFUSAL_SECONDS);
        }
        *level -= cost(arrival);
        Response::answer().after(spread(latency, arrival))
    })
}

pub fn calls_a_second(per_second: f64, latency: (f64, f64)) -> Arc<Scripted> {
    bucket(per_second, per_second.max(10.0), latency, |_| 1.0)
}

/// It works on so many at once. The rest are refused, or else wait inside it.
pub fn slots(count: usize, latency: (f64, f64), refuses: bool) -> Arc<Scripted> {
    let slots = Arc::new(Semaphore::new(count));
    Scripted::new(move |arrival| {
        let (slots, seconds) = (slots.clone(), spread(latency, arrival));
        async move {
            if refuses && slots.available_permits() == 0 {
                return Response::status(429).after(REFUSAL_SECONDS).await;
            }
            let _slot = slots.acquire().await;
            Response::answer().after(seconds).await
        }
    })
}
