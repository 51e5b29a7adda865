//! Passes a stream's chunks to JavaScript. Once content has gone out the call is never repeated, as the reader would
//! see the answer start twice.

use std::time::Instant;

use super::Call;
use super::flight::Sent;
use super::route::Blame;
use crate::engine::attempt::Fault;
use crate::engine::event::Source;
use crate::engine::failure::Code;
use crate::engine::stream::OpenStream;
use crate::node::message::{Attachment, Message};

/// Unread bytes at which the provider is held back. JavaScript reports what it has read in steps of a quarter of this.
const WINDOW_BYTES: f64 = (256 << 10) as f64;

impl Call {
    pub(super) async fn relay(&mut self, mut sent: Sent, mut stream: Box<OpenStream>, request_id: Option<String>) {
        let (port, stop, first_content) = (self.client.port.clone(), sent.stop, Instant::now());
        sent.gate.pass_trial(first_content);
        self.count_first_chunk(stop, first_content);
        let mut reports = port.replies(self.id);
        port.post(self.id, Message::StreamOpened { meta: self.meta(stop, request_id.as_deref()), head: stream.head() });

        let patience = self.timeout(stop);
        let (mut unread, mut progress) = (0.0, first_content);
        // Moved on only when it fires, which is cheaper than once for each chunk.
        let mut stall = std::pin::pin!(tokio::time::sleep(patience));
        let end = loop {
            if let Some(chunks) = stream.take_chunks() {
                if let Attachment::Text(json) = &chunks {
                    self.note_keeper(stop, json);
                }
                unread += chunks.size() as f64;
                port.post(self.id, Message::chunks(chunks));
            }
            if let Some(end) = stream.take_end() {
                break end;
            }
            while unread >= WINDOW_BYTES {
                let held_since = Instant::now();
                let Some(read) = reports.recv().await else { return };
                unread -= read;
                // A slow reader is no stall.
                progress += held_since.elapsed();
            }
            tokio::select! {
                biased;
                () = &mut stall => match progress.elapsed() >= patience {
                    true => stream.stop(Fault::TimedOut(patience)),
                    false => stall.as_mut().reset((progress + patience).into()),
                },
                has_content = stream.read() => if has_content {
                    progress = Instant::now();
                },
            }
        };

        match end {
            Ok(()) => {
                let (usage, completion) = stream.finish();
                sent.gate.succeeded(Instant::now(), first_content - sent.at);
                sent.record.succeeded(first_content - sent.at, usage.as_ref(), completion.as_deref());
                self.pay(stop, usage.as_ref());
                completion.iter().for_each(|completion| self.remember(completion));
                self.count_success(stop);
                port.post(self.id, Message::StreamEnded { meta: self.meta(stop, request_id.as_deref()), completion });
            }
            Err(fault) => self.break_off(sent, fault, request_id),
        }
    }

    fn break_off(&mut self, sent: Sent, fault: Fault, request_id: Option<String>) {
        let mut failure = fault.describe(self.upstream(sent.stop), &self.options, self.request.json());
        (failure.attempts, failure.request_id) = (self.attempts, request_id);
        sent.record.failed(&failure);
        if !failure.code.is_callers() {
            if failure.code != Code::TimedOut {
                failure.code = Code::Stream;
            }
            let pass = sent.gate.faulted(Instant::now(), &failure);
            self.stops[sent.stop].failure = Some(failure.clone());
            self.hold_against(sent.stop, Blame::Pending(pass));
            self.count_against(sent.stop);
        }
        self.count_failure(&failure, Source::Provider);
        let meta = self.bare_meta(Source::Provider);
        self.client.port.post(self.id, Message::Failed { failure: &failure, meta, cached: None });
    }
}
