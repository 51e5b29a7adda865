//! What a call does about a conversation that is too long for a provider.

use super::Call;
use super::route::Next;
use crate::wire::Request;
use crate::wire::classify::ContextSize;
use crate::wire::truncate::{estimate_tokens, truncate};

const DEFAULT_RESERVE: u32 = 2000;
const MOST_TRUNCATIONS: u8 = 3;
/// What is kept when the provider does not say by how much the prompt was too long.
const BLIND_SHARE: f64 = 0.7;
/// The provider's count and our estimate do not shrink in exact step.
const MARGIN: f64 = 0.95;

impl Call {
    /// The request as this stop gets it.
    pub(super) fn request_for(&self, stop: usize) -> &Request {
        self.stops[stop].shortened.as_ref().map_or(&self.request, |shortened| &shortened.request)
    }

    pub(super) fn max_output(&self, stop: usize) -> Option<u32> {
        self.upstream(stop).options.endpoint.dialect.max_output(&self.request)
    }

    pub(super) fn fit_known_window(&mut self, stop: usize) {
        if let Some(room) = self.upstream(stop).options.context_window.and_then(|window| self.room(stop, window)) {
            self.stops[stop].shortened = truncate(&self.request, room).map(Box::new);
        }
    }

    /// After a provider's "too long": shortens the request for another try there, or else rules out the providers
    /// that are known to be no larger.
    pub(super) fn overflowed(&mut self, stop: usize, size: Option<ContextSize>) {
        if self.shorten(stop, size).is_some() {
            self.stops[stop].next = Next::Ready { at: None, retry: None };
            return;
        }
        let Some(window) = size.map(|size| size.window).or(self.upstream(stop).options.context_window) else { return };
        for other in 0..self.stops.len() {
            if self.upstream(other).options.context_window.is_some_and(|other| other <= window) {
                self.stops[other].next = Next::Never;
            }
        }
    }

    fn shorten(&mut self, stop: usize, size: Option<ContextSize>) -> Option<()> {
        let room = f64::from(self.room(stop, size.map_or(0, |size| size.window))?);
        let sent = f64::from(estimate_tokens(self.request_for(stop)));
        let budget = match size {
            Some(ContextSize { prompt: Some(prompt), .. }) if f64::from(prompt) > room => {
                sent * MARGIN * room / f64::from(prompt)
            }
            Some(_) => room.min(sent * BLIND_SHARE),
            None => sent * BLIND_SHARE,
        };
        let stop = &mut self.stops[stop];
        let dropped = stop.shortened.as_ref().map_or(0, |shortened| shortened.dropped);
        let shorter = truncate(&self.request, budget as u32);
        let shorter = shorter.filter(|shorter| shorter.dropped > dropped && stop.truncations < MOST_TRUNCATIONS)?;
        stop.truncations += 1;
        stop.shortened = Some(Box::new(shorter));
        Some(())
    }

    /// The tokens that a window leaves for the prompt. None if this call may not be truncated.
    fn room(&self, stop: usize, window: u32) -> Option<u32> {
        let options = self.client.options.truncate.filter(|_| self.request.can_truncate())?;
        // A cap of the whole window means "no cap", and must not cost a short conversation its history.
        let reserve = options.reserve.or(self.max_output(stop)).filter(|&reserve| reserve < window);
        Some(window - reserve.unwrap_or(DEFAULT_RESERVE.min(window / 2)))
    }
}
