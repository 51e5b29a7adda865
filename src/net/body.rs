//! A reply's body, unzipped, in pieces of bounded size.

use std::future::poll_fn;
use std::mem;
use std::task::Poll;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use super::error::NetError;

pub const MAX_RESPONSE_BYTES: usize = 128 << 20;
/// What has arrived together is passed on together, up to this size.
const PIECE_BYTES: usize = 64 << 10;

pub struct Body {
    /// None once it has ended.
    chunks: Option<BoxStream<'static, Result<Bytes, NetError>>>,
    /// The length that the server gave, or 0.
    announced: u64,
    /// Received, and not yet passed on.
    arrived: BytesMut,
    /// Passed on after the bytes that came before it.
    error: Option<NetError>,
}

impl Body {
    pub fn from_stream(chunks: impl Stream<Item = Result<Bytes, NetError>> + Send + 'static) -> Self {
        Self { chunks: Some(chunks.boxed()), announced: 0, arrived: BytesMut::new(), error: None }
    }

    pub(super) fn from_response(response: reqwest::Response) -> Self {
        let announced = response.content_length().unwrap_or(0);
        let chunks = stream::try_unfold(response, |mut response| async {
            let chunk = response.chunk().await?;
            Ok(chunk.map(|chunk| (chunk, response)))
        });
        Self { announced, ..Self::from_stream(chunks) }
    }

    /// All that has arrived, or else the next that does. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, NetError> {
        while self.chunks.is_some() && self.arrived.is_empty() {
            self.receive().await;
        }
        // The connection's task hands over one chunk a turn, however many it has read.
        while self.chunks.is_some() && self.arrived.len() < PIECE_BYTES {
            tokio::select! {
                biased;
                () = self.receive() => {}
                () = next_turn() => break,
            }
        }
        if self.arrived.is_empty() {
            return self.error.take().map_or(Ok(None), Err);
        }
        Ok(Some(mem::take(&mut self.arrived).freeze()))
    }

    /// All the rest, without a byte order mark. Bytes that are not UTF-8 become U+FFFD.
    pub async fn text(&mut self) -> Result<String, NetError> {
        let bytes = self.bytes().await?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        Ok(simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), String::from))
    }

    /// All the rest.
    pub async fn bytes(&mut self) -> Result<Bytes, NetError> {
        if self.announced > MAX_RESPONSE_BYTES as u64 {
            return Err(NetError::TooLarge);
        }
        self.arrived.reserve(self.announced as usize);
        while self.chunks.is_some() {
            self.receive().await;
            if self.arrived.len() > MAX_RESPONSE_BYTES {
                return Err(NetError::TooLarge);
            }
        }
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        Ok(mem::take(&mut self.arrived).freeze())
    }

    /// Waits for one chunk, or for the end.
    async fn receive(&mut self) {
        let Some(chunks) = &mut self.chunks else { return };
        // Unzipping can grow bytes a thousandfold without once waiting for the socket.
        tokio::task::coop::consume_budget().await;
        match chunks.next().await {
            Some(Ok(chunk)) => self.arrived.extend_from_slice(&chunk),
            Some(Err(error)) => {
                self.error = Some(error);
                self.chunks = None;
            }
            None => self.chunks = None,
        }
    }
}

/// Lets the tasks that are ready run first. tokio's `yield_now` would also poll every socket, at a system call a chunk.
fn next_turn() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn chunk(text: &'static str) -> Result<Bytes, NetError> {
        Ok(Bytes::from_static(text.as_bytes()))
    }

    #[tokio::test]
    async fn what_came_before_an_error_is_passed_on_first() {
        let error = NetError::Failed("reset".into());
        let mut body = Body::from_stream(stream::iter([chunk(""), chunk("a"), chunk("b"), Err(error.clone())]));
        assert_eq!(body.next().await, chunk("ab").map(Some));
        assert_eq!(body.next().await, Err(error));
    }

    #[tokio::test]
    async fn a_cancelled_read_loses_nothing() {
        let mut body = Body::from_stream(stream::iter([chunk("a")]).chain(stream::pending()));
        assert_eq!(body.next().now_or_never(), None);
        assert_eq!(body.next().await, chunk("a").map(Some));
    }

    #[tokio::test]
    async fn an_endless_body_comes_in_pieces_and_is_too_large_as_text() {
        let mut body = Body::from_stream(stream::repeat(Ok(Bytes::from(vec![b' '; 4096]))));
        assert_eq!(body.next().await.unwrap().unwrap().len(), PIECE_BYTES);
        assert_eq!(body.text().await, Err(NetError::TooLarge));
    }
}
