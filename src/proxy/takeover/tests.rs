//! One test for each thing that we assume of hyper. None of the proxy's own code runs in them,
//! except for the types whose job is to read what hyper does.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::service::service_fn;
use hyper::{client, server};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, yield_now};

use super::*;

const GET: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";
const CHUNKED_HEAD: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

enum Step {
    Chunk(Bytes),
    LastChunk,
    Fail,
}

/// A body that takes each step from a channel. The channel closes when the body is dropped.
struct ScriptedBody {
    steps: mpsc::UnboundedReceiver<Step>,
    is_over: bool,
}

impl Body for ScriptedBody {
    type Data = Bytes;
    type Error = std::fmt::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        assert!(!self.is_over, "it was polled after its last chunk");
        self.steps.poll_recv(cx).map(|step| match step? {
            Step::Chunk(chunk) => Some(Ok(Frame::data(chunk))),
            Step::LastChunk => {
                self.is_over = true;
                Some(Ok(Frame::data("z".into())))
            }
            Step::Fail => Some(Err(std::fmt::Error)),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.is_over
    }
}

type Answer = std::future::Ready<Result<Response<ScriptedBody>, Infallible>>;
type Script = mpsc::UnboundedSender<Step>;

/// A service that answers one request with a scripted body.
fn scripted_service() -> (Script, impl Fn(Request<Incoming>) -> Answer) {
    let (script, steps) = mpsc::unbounded_channel();
    let body = parking_lot::Mutex::new(Some(ScriptedBody { steps, is_over: false }));
    (script, move |_| std::future::ready(Ok(Response::new(body.lock().take().unwrap()))))
}

/// Lets every other task run until it waits. They use no real sockets and no timers.
async fn settle() {
    for _ in 0..100 {
        yield_now().await;
    }
}

async fn poll_once<F: Future + Unpin>(mut future: F) -> Poll<F::Output> {
    poll_fn(|cx| Poll::Ready(Pin::new(&mut future).poll(cx))).await
}

/// Returns what has been written to `peer` so far.
async fn received(peer: &mut DuplexStream) -> String {
    settle().await;
    let mut bytes = Vec::new();
    let _ = poll_once(pin!(peer.read_to_end(&mut bytes))).await;
    String::from_utf8(bytes).unwrap()
}

/// Starts an HTTP/1 server whose client has sent a request and has read the response's head.
async fn serve_script() -> (Script, DuplexStream) {
    let ((mut client, io), (script, service)) = (duplex(1 << 16), scripted_service());
    let mut builder = server::conn::http1::Builder::new();
    tokio::spawn(
        builder.auto_date_header(false).serve_connection(TokioIo::new(io), service_fn(service)),
    );
    client.write_all(GET.as_bytes()).await.unwrap();
    assert_eq!(received(&mut client).await, CHUNKED_HEAD);
    (script, client)
}

/// Polls a server once, and takes the socket back. Returns the head, and the bytes not yet parsed.
async fn take_over_after(request: &str) -> (EncodedHead, Bytes) {
    let ((mut client, io), capture) = (duplex(1 << 16), &HeadCapture::default());
    client.write_all(request.as_bytes()).await.unwrap();
    let service = service_fn(|_| {
        capture.begin();
        std::future::ready(Ok::<_, Infallible>(Response::new(RelayedBody)))
    });
    let mut serving = server::conn::http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(TokioIo::new(CapturingIo { io, capture }), service);
    assert!(poll_once(poll_fn(|cx| serving.poll_without_shutdown(cx))).await.is_pending());
    let parts = serving.into_parts();
    assert_eq!(received(&mut client).await, "");
    (capture.take().unwrap(), parts.read_buf)
}

#[tokio::test]
async fn the_client_returns_a_response_once_it_has_its_head_and_skips_interim_ones() {
    let (mut upstream, io) = duplex(1 << 16);
    let (mut sender, mut connection) =
        client::conn::http1::handshake(TokioIo::new(io)).await.unwrap();
    let mut response = pin!(sender.send_request(Request::new(String::new())));
    let mut heads = Vec::new();
    for head in ["", "HTTP/1.1 103 Early Hints\n\n", CHUNKED_HEAD] {
        upstream.write_all(head.as_bytes()).await.unwrap();
        assert!(poll_once(poll_fn(|cx| connection.poll_without_shutdown(cx))).await.is_pending());
        heads.push(poll_once(&mut response).await.map(Result::unwrap));
    }
    assert!(
        matches!(&heads[..], [Poll::Pending, Poll::Pending, Poll::Ready(last)] if last.status() == 200)
    );

    // The client's `into_parts` also works in the middle of a message.
    let mut parts = connection.into_parts();
    upstream.write_all(b"body").await.unwrap();
    assert!(parts.read_buf.is_empty());
    assert_eq!(received(parts.io.inner_mut()).await, "body");
}

#[tokio::test]
async fn the_server_writes_a_whole_chunked_head_while_its_body_is_pending() {
    assert_eq!(take_over_after(GET).await.0.0, CHUNKED_HEAD.as_bytes());
}

#[tokio::test]
async fn the_server_states_in_the_head_that_it_will_close() {
    for (fields, closes) in [
        ("", false),
        ("connection: a, Close\r\n", true),
        ("content-length: 5\r\ntransfer-encoding: chunked\r\n", true),
    ] {
        let body = if fields.contains("chunked") { "0\r\n\r\n" } else { "" };
        let (head, _) = take_over_after(&format!("POST / HTTP/1.1\r\n{fields}\r\n{body}")).await;
        assert_eq!(head.closes_connection(), closes, "{fields}");
    }
}

#[tokio::test]
async fn into_parts_returns_what_was_read_and_not_parsed() {
    assert_eq!(take_over_after(&format!("{GET}GET /next")).await.1, "GET /next");
}

#[tokio::test]
async fn the_server_writes_what_it_has_before_it_waits_and_discards_that_if_the_body_fails() {
    let (script, mut client) = serve_script().await;
    script.send(Step::Chunk("a".into())).unwrap();
    assert_eq!(received(&mut client).await, "1\r\na\r\n");
    script.send(Step::Chunk("b".into())).unwrap();
    script.send(Step::Fail).unwrap();
    assert_eq!(received(&mut client).await, "");
    assert!(script.is_closed());
}

#[tokio::test]
async fn the_server_stops_polling_a_body_while_its_buffer_is_full() {
    let (script, _client) = serve_script().await;
    script.send(Step::Chunk(vec![0; 1 << 20].into())).unwrap();
    script.send(Step::LastChunk).unwrap();
    settle().await;
    assert!(!script.is_closed());
}

#[tokio::test]
async fn the_server_sends_100_continue_only_when_the_body_is_polled() {
    let ((mut client, io), (bodies, mut received_bodies)) =
        (duplex(1 << 16), mpsc::unbounded_channel());
    let service = service_fn(move |request: Request<Incoming>| {
        bodies.send(request.into_body()).unwrap();
        std::future::pending::<Result<Response<RelayedBody>, Infallible>>()
    });
    tokio::spawn(server::conn::http1::Builder::new().serve_connection(TokioIo::new(io), service));
    client
        .write_all(b"POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 1\r\n\r\n")
        .await
        .unwrap();
    let mut body = received_bodies.recv().await.unwrap();
    assert_eq!(received(&mut client).await, "");
    assert!(poll_once(body.frame()).await.is_pending());
    assert_eq!(received(&mut client).await, "HTTP/1.1 100 Continue\r\n\r\n");
}

#[tokio::test]
async fn the_client_drops_a_requests_body_once_it_has_taken_all_of_it() {
    let ((_upstream, io), (script, steps)) = (duplex(1 << 16), mpsc::unbounded_channel());
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(io)).await.unwrap();
    tokio::spawn(connection);
    let _response = sender
        .send_request(Request::post("/").body(ScriptedBody { steps, is_over: false }).unwrap());
    settle().await;
    script.send(Step::LastChunk).unwrap();
    settle().await;
    assert!(script.is_closed());
}

#[tokio::test]
async fn a_body_that_is_over_is_dropped_and_not_polled_again() {
    let (script, mut client) = serve_script().await;
    script.send(Step::LastChunk).unwrap();
    assert_eq!(received(&mut client).await, "1\r\nz\r\n0\r\n\r\n");
    assert!(script.is_closed());
}

#[tokio::test]
async fn the_server_drops_a_body_when_its_client_disconnects() {
    let (script, client) = serve_script().await;
    assert!(!script.is_closed());
    drop(client);
    settle().await;
    assert!(script.is_closed());
}

#[derive(Clone)]
struct RecordingExecutor(mpsc::UnboundedSender<AbortHandle>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for RecordingExecutor {
    fn execute(&self, stream: F) {
        self.0.send(tokio::spawn(stream).abort_handle()).unwrap();
    }
}

/// Starts an HTTP/2 stream whose client has a window of one byte. Also returns the stream's task.
async fn serve_script_in_http2() -> (Script, h2::RecvStream, AbortHandle) {
    let ((client, io), (script, service)) = (duplex(1 << 16), scripted_service());
    let (executor, mut tasks) = mpsc::unbounded_channel();
    let builder = server::conn::http2::Builder::new(RecordingExecutor(executor));
    tokio::spawn(builder.serve_connection(TokioIo::new(io), service_fn(service)));
    let handshake = h2::client::Builder::new().initial_window_size(1).handshake::<_, Bytes>(client);
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let (response, _) =
        sender.send_request(Request::get("http://a/").body(()).unwrap(), true).unwrap();
    (script, response.await.unwrap().into_body(), tasks.recv().await.unwrap())
}

#[tokio::test]
async fn the_http2_server_resets_a_stream_whose_task_is_dropped() {
    let (_script, mut body, task) = serve_script_in_http2().await;
    task.abort();
    assert!(body.data().await.unwrap().unwrap_err().is_reset());
}

#[tokio::test]
async fn the_http2_server_keeps_a_blocked_chunk_and_does_not_poll_its_body() {
    let (script, mut body, _) = serve_script_in_http2().await;
    let chunk = Bytes::from(b"ab".to_vec());
    for step in [Step::Chunk(chunk.clone()), Step::Chunk("c".into()), Step::LastChunk] {
        script.send(step).unwrap();
    }
    assert_eq!(body.data().await.unwrap().unwrap(), "a");
    settle().await;
    assert!(!chunk.is_unique() && !script.is_closed());

    while body.flow_control().release_capacity(1).is_ok() && body.data().await.is_some() {}
    settle().await;
    assert!(chunk.is_unique() && script.is_closed());
}
