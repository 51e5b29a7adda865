//! One HTTP/1.1 connection, driven by the call that uses it. Dropping the call therefore closes the socket.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;

pub trait Socket: hyper::rt::Read + hyper::rt::Write + Send + Unpin {}
impl<T: hyper::rt::Read + hyper::rt::Write + Send + Unpin> Socket for T {}

type Driver = http1::Connection<Box<dyn Socket>, Full<Bytes>>;

pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// None once the connection has closed.
    driver: Option<Box<Driver>>,
    closed_mid_head: bool,
}

impl Connection {
    pub async fn over(socket: Box<dyn Socket>) -> hyper::Result<Self> {
        let (sender, driver) = http1::handshake(socket).await?;
        Ok(Self { sender, driver: Some(Box::new(driver)), closed_mid_head: false })
    }

    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
        let mut response = pin!(self.sender.send_request(request));
        poll_fn(|context| {
            self.drive(context);
            response.as_mut().poll(&mut unwatched())
        })
        .await
    }

    /// Reads and writes what it can. The socket wakes `context` when there is more.
    pub fn drive(&mut self, context: &mut Context) {
        if let Some(driver) = &mut self.driver
            && let Poll::Ready(ended) = Pin::new(&mut **driver).poll(context)
        {
            let unread = self.driver.take().map(|driver| driver.into_parts().read_buf);
            self.closed_mid_head =
                unread.is_some_and(|bytes| !bytes.is_empty()) || ended.is_err_and(|it| it.is_parse());
        }
    }

    /// After a failed `send`: not one byte of a reply came.
    pub fn has_heard_nothing(&self) -> bool {
        !self.closed_mid_head
    }

    /// False if the server has closed it, or said that it will.
    pub fn is_reusable(&mut self) -> bool {
        self.drive(&mut unwatched());
        self.driver.is_some() && self.sender.is_ready()
    }
}

/// For what only `drive` can make ready, and so needs no wake-up of its own.
pub fn unwatched() -> Context<'static> {
    Context::from_waker(Waker::noop())
}
