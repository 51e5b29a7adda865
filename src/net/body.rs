//! A reply's body, unzipped, in pieces of bounded size.

use std::future::poll_fn;
use std::io::Write;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use hyper::body::{Body as _, Incoming};

use super::connection::{Connection, unwatched};
use super::{MAX_RESPONSE_BYTES, Transport, WireError};

/// What has arrived together is passed on together, up to this size.
const PIECE_BYTES: usize = 64 << 10;
/// Unzipping can grow bytes a thousandfold, so it takes few at a time.
const ZIPPED_STEP: usize = 2 << 10;

pub struct Body {
    incoming: Incoming,
    /// None once the body has ended.
    connection: Option<Connection>,
    transport: Arc<Transport>,
    /// Met while bytes from before it were still to be passed on.
    error: Option<WireError>,
    gzip: Option<Box<Gzip>>,
}

struct Gzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    zipped: Bytes,
}

impl Body {
    pub(super) fn new(
        incoming: Incoming,
        headers: &HeaderMap,
        connection: Connection,
        transport: Arc<Transport>,
    ) -> Self {
        let is_zipped = headers.get(CONTENT_ENCODING).is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let gzip = is_zipped.then(|| Box::new(Gzip { decoder: MultiGzDecoder::new(Vec::new()), zipped: Bytes::new() }));
        Self { incoming, connection: Some(connection), transport, error: None, gzip }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, WireError> {
        loop {
            if let Some(gzip) = self.gzip.as_mut().filter(|gzip| !gzip.zipped.is_empty()) {
                let step = gzip.zipped.split_to(ZIPPED_STEP.min(gzip.zipped.len()));
                gzip.decoder.write_all(&step).and_then(|()| gzip.decoder.flush()).map_err(|it| WireError::of(&it))?;
                return Ok(Some(std::mem::take(gzip.decoder.get_mut()).into()));
            }
            match (poll_fn(|context| self.poll_arrived(context)).await?, &mut self.gzip) {
                (Some(zipped), Some(gzip)) => gzip.zipped = zipped,
                (plain, _) => return Ok(plain),
            }
        }
    }

    pub async fn text(&mut self) -> Result<String, WireError> {
        let bytes = self.bytes().await?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        Ok(simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), String::from))
    }

    pub async fn bytes(&mut self) -> Result<Bytes, WireError> {
        let announced = self.incoming.size_hint().lower();
        if announced > MAX_RESPONSE_BYTES as u64 {
            return Err(WireError::TooLarge);
        }
        let Some(first) = self.next().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.next().await? else { return Ok(first) };
        let mut all = [first, second].concat();
        all.reserve((announced as usize).saturating_sub(all.len()));
        while let Some(more) = self.next().await? {
            if all.len() + more.len() > MAX_RESPONSE_BYTES {
                return Err(WireError::TooLarge);
            }
            all.extend_from_slice(&more);
        }
        Ok(all.into())
    }

    /// All that has arrived, without waiting for more.
    fn poll_arrived(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, WireError>> {
        let Some(first) = self.arrived(context) else {
            return match self.connection {
                Some(_) => Poll::Pending,
                None => Poll::Ready(self.error.take().map_or(Ok(None), Err)),
            };
        };
        let mut joined = Vec::new();
        while first.len().max(joined.len()) < PIECE_BYTES
            && let Some(more) = self.arrived(context)
        {
            if joined.is_empty() {
                joined.extend_from_slice(&first);
            }
            joined.extend_from_slice(&more);
        }
        Poll::Ready(Ok(Some(if joined.is_empty() { first } else { joined.into() })))
    }

    fn arrived(&mut self, context: &mut Context) -> Option<Bytes> {
        loop {
            let connection = self.connection.as_mut()?;
            let mut frame = Pin::new(&mut self.incoming).poll_frame(&mut unwatched());
            if frame.is_pending() {
                connection.drive(context);
                frame = Pin::new(&mut self.incoming).poll_frame(&mut unwatched());
            }
            match frame {
                Poll::Pending => return None,
                Poll::Ready(None) => self.transport.give_back(self.connection.take()?),
                Poll::Ready(Some(Err(error))) => (self.connection, self.error) = (None, Some(WireError::of(&error))),
                Poll::Ready(Some(Ok(frame))) if frame.is_data() => return frame.into_data().ok(),
                Poll::Ready(Some(Ok(_trailers))) => {}
            }
        }
    }
}
