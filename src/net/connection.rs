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

    pub fn send(&mut self, request: Request<Full<Bytes>>) -> impl Future<Output = hyper::Result<Response<Incoming>>> {
        // Outside the future, which would otherwise keep room for the request.
        let sent = self.sender.send_request(request);
        async {
            // Once the task's budget is spent, tokio would hold the reply back and wake `unwatched`, which is nobody.
            let mut response = pin!(tokio::task::coop::unconstrained(sent));
            poll_fn(|context| {
                self.drive(context);
                response.as_mut().poll(&mut unwatched())
            })
            .await
        }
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

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::time::Duration;

    use hyper_util::rt::TokioIo;
    use tokio::task::coop;

    use super::*;

    /// With more chunks than it can hand over, hyper stops reading, and so asks for no wake-up of its own.
    const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n1\r\nc\r\n";

    #[tokio::test]
    async fn a_reply_is_heard_however_little_of_the_tasks_budget_is_left() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                while socket.read(&mut [0; 1024]).is_ok_and(|read| read > 0) {
                    let _ = socket.write_all(REPLY);
                }
            }
        });
        for spent in 120..128 {
            let socket = TokioIo::new(tokio::net::TcpStream::connect(address).await.unwrap());
            let call = tokio::spawn(async move {
                let mut connection = Connection::over(Box::new(socket)).await.unwrap();
                let mut reply = pin!(connection.send(Request::new(Full::default())));
                let mut polls = 0;
                let starved = poll_fn(|context| {
                    polls += 1;
                    // On the poll that the reply causes: the first one writes the request.
                    for _ in 0..if polls == 2 { spent } else { 0 } {
                        let _ = coop::poll_proceed(context).map(|unit| unit.made_progress());
                    }
                    reply.as_mut().poll(context)
                });
                starved.await.unwrap().status()
            });
            assert_eq!(tokio::time::timeout(Duration::from_secs(20), call).await.unwrap().unwrap(), 200);
        }
    }
}
