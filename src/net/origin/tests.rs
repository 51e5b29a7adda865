//! Against real sockets on loopback. Each test plays the server's part by hand.

use std::io;

use bytes::Bytes;
use http::HeaderMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::*;
use crate::net::dns::Resolver;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
const CHUNKED: &[u8] = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

struct Bare;

impl Environment for Bare {
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn root_certificates(&self) -> String {
        String::new()
    }
}

struct Server {
    listener: TcpListener,
    origin: Arc<Origin>,
}

type Sending = JoinHandle<Result<HttpReply, NetError>>;

impl Server {
    async fn start() -> Self {
        let resolver = Resolver::new(|host| match host {
            "provider.test" => Ok(vec![([127, 0, 0, 1], 0).into()]),
            _ => Err(io::Error::other("no such host")),
        });
        let connector = Connector::new(shared_config(false, &Bare).unwrap(), None, Arc::new(resolver));
        Self { listener: TcpListener::bind("127.0.0.1:0").await.unwrap(), origin: Origin::new(connector) }
    }

    fn request(&self) -> HttpRequest {
        let url = format!("http://provider.test:{}/?key=secret", self.listener.local_addr().unwrap().port());
        let url = url.parse().unwrap();
        HttpRequest { method: Method::POST, url, headers: HeaderMap::new(), body: Bytes::new(), is_repeatable: true }
    }

    fn send(&self, request: HttpRequest) -> Sending {
        tokio::spawn(self.origin.send(request))
    }

    /// A new connection, whose request has been read.
    async fn accept(&self) -> TcpStream {
        let (mut socket, _) = self.listener.accept().await.unwrap();
        read_head(&mut socket).await;
        socket
    }

    /// The server's ends of connections that now wait in the pool, the newest last.
    async fn idle_connections(&self, count: usize) -> Vec<TcpStream> {
        let mut open = Vec::new();
        for _ in 0..count {
            open.push((self.send(self.request()), self.accept().await));
        }
        let mut idle = Vec::new();
        for (sending, mut socket) in open {
            socket.write_all(OK).await.unwrap();
            assert_eq!(text(sending).await.unwrap(), "ok");
            idle.push(socket);
        }
        idle
    }
}

async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap().into());
    }
    head
}

async fn text(sending: Sending) -> Result<String, NetError> {
    sending.await.unwrap()?.body.text().await
}

async fn is_closed_by_client(mut socket: TcpStream) -> bool {
    socket.read_u8().await.is_err()
}

#[tokio::test]
async fn a_request_that_meets_a_stale_connection_is_resent_on_a_new_one() {
    let server = Server::start().await;
    let mut idle = server.idle_connections(3).await;
    let sending = server.send(server.request());
    read_head(&mut idle.pop().unwrap()).await;
    server.accept().await.write_all(OK).await.unwrap();
    assert_eq!(text(sending).await.unwrap(), "ok");
}

#[tokio::test]
async fn a_new_connection_that_closes_is_a_fault() {
    let server = Server::start().await;
    let sending = server.send(server.request());
    drop(server.accept().await);
    // A second connection would now be refused, which is `Unreachable`.
    drop(server);
    assert!(matches!(text(sending).await, Err(NetError::Failed(cause)) if !cause.contains("secret")));
}

#[tokio::test]
async fn a_garbled_reply_on_a_reused_connection_is_a_fault() {
    let server = Server::start().await;
    let mut socket = server.idle_connections(1).await.remove(0);
    let sending = server.send(server.request());
    drop(server);
    read_head(&mut socket).await;
    socket.write_all(b"not HTTP\r\n\r\n").await.unwrap();
    assert!(matches!(text(sending).await, Err(NetError::Failed(_))));
}

#[tokio::test]
async fn a_request_that_creates_something_takes_no_idle_connection_and_is_never_resent() {
    let server = Server::start().await;
    let _idle = server.idle_connections(1).await;
    let sending = server.send(HttpRequest { is_repeatable: false, ..server.request() });
    drop(server.accept().await);
    drop(server);
    assert!(matches!(text(sending).await, Err(NetError::Failed(_))));
}

#[tokio::test]
async fn a_name_that_does_not_resolve_is_unreachable() {
    let server = Server::start().await;
    let sending = server.send(HttpRequest { url: "http://unknown.test".parse().unwrap(), ..server.request() });
    assert_eq!(text(sending).await, Err(NetError::Unreachable("no such host".into())));
}

#[tokio::test]
async fn dropping_the_future_or_the_body_closes_the_socket() {
    let server = Server::start().await;
    let sending = server.send(server.request());
    let socket = server.accept().await;
    sending.abort();
    assert!(is_closed_by_client(socket).await);

    let sending = server.send(server.request());
    let mut socket = server.accept().await;
    socket.write_all(CHUNKED).await.unwrap();
    drop(sending.await.unwrap().unwrap());
    assert!(is_closed_by_client(socket).await);
}

#[tokio::test]
async fn the_connections_that_a_burst_leaves_behind_are_closed() {
    let server = Server::start().await;
    let idle = server.idle_connections(5).await;
    tokio::time::pause();
    tokio::time::sleep(std::time::Duration::from_secs(9)).await;
    tokio::time::resume();
    for socket in idle {
        assert!(is_closed_by_client(socket).await);
    }
}

#[tokio::test]
async fn chunks_that_arrive_together_are_passed_on_together() {
    let server = Server::start().await;
    let sending = server.send(server.request());
    let mut socket = server.accept().await;
    socket.write_all(&[CHUNKED, &b"1\r\na\r\n".repeat(20)].concat()).await.unwrap();
    let mut body = sending.await.unwrap().unwrap().body;
    assert_eq!(body.next().await.unwrap().unwrap(), "a".repeat(20));
}

#[tokio::test]
async fn gzip_is_asked_for_and_each_chunk_is_unzipped_as_it_comes() {
    const GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";
    let server = Server::start().await;
    let sending = server.send(server.request());
    let (mut socket, _) = server.listener.accept().await.unwrap();
    let head = read_head(&mut socket).await;
    assert!(head.contains("accept-encoding: gzip\r\n") && head.contains("content-length: 0\r\n"), "{head}");
    socket.write_all(&[b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n", GZIP_HEADER].concat()).await.unwrap();
    let mut body = sending.await.unwrap().unwrap().body;
    for word in ["one", "two"] {
        // A stored block of three bytes, which is not the last.
        socket.write_all(&[b"\0\x03\0\xfc\xff", word.as_bytes()].concat()).await.unwrap();
        assert_eq!(body.next().await.unwrap().unwrap(), word);
    }
}
