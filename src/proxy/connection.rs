//! Serves one client connection, in whichever protocol it speaks.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::client::{Client, ClientIo};
use super::forward::{Answer, forward};
use super::transport::{MAX_BUFFER, Transport};
use super::worker::{LocalTasks, Worker};

/// How long a peer may go on sending to a connection that is closing.
pub const LINGER: Duration = Duration::from_secs(30);
const TLS_DEADLINE: Duration = Duration::from_secs(10);
const MAX_STREAMS: u32 = 1000;
/// The most of a request's body that is held for an upstream that does not read.
const STREAM_WINDOW: u32 = 256 << 10;

pub async fn serve(worker: &Rc<Worker>, client: &Rc<Client>, socket: TcpStream) {
    let Ok((transport, is_http2)) = greet(worker, socket).await else {
        return;
    };
    let io = TokioIo::new(ClientIo { transport, client: client.clone() });
    if is_http2 {
        Box::pin(serve_http2(worker, client, io)).await;
    } else {
        serve_http1(worker, client, io).await;
    }
}

/// Completes any TLS handshake, and finds out whether the client speaks HTTP/2.
async fn greet(worker: &Worker, socket: TcpStream) -> io::Result<(Transport, bool)> {
    let Some(tls) = worker.router().generation.config.tls.clone() else {
        let is_http2 = opens_with(&socket, b"PRI").await?;
        return Ok((Transport::Plain(socket), is_http2));
    };
    let stream =
        tokio::time::timeout(TLS_DEADLINE, Box::pin(TlsAcceptor::from(tls).accept(socket)))
            .await??;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok((Transport::Tls(Box::new(stream.into())), is_http2))
}

async fn opens_with<const N: usize>(socket: &TcpStream, preface: &[u8; N]) -> io::Result<bool> {
    let mut opening = [0; N];
    loop {
        let length = socket.peek(&mut opening).await?;
        if length == 0 || length == N || opening[..length] != preface[..length] {
            return Ok(opening == *preface);
        }
        // A peek does not wait for more than is already there.
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn serve_http1(worker: &Rc<Worker>, client: &Rc<Client>, io: TokioIo<ClientIo>) {
    let upgraded = &Cell::new(None);
    let service = service_fn(|request| {
        // Boxed, because hyper would keep room for the future for as long as the connection lasts.
        Box::pin(async move {
            let Answer { response, tunnel } =
                forward(worker.clone(), client.clone(), request).await;
            upgraded.set(tunnel);
            Ok::<_, Infallible>(response)
        })
    });
    let mut connection = http1::Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .header_read_timeout(None)
        .max_buf_size(MAX_BUFFER)
        // Copying each frame out frees the upstream's read buffer, which is then reused.
        .writev(false)
        .serve_connection(io, service);
    let result = poll_fn(|cx| connection.poll_without_shutdown(cx)).await;

    let is_still_sending = match result {
        Ok(()) => client.has_unread_upload.get(),
        Err(error) if error.is_parse() => true,
        // No TLS farewell here: a cut must not look like a clean end.
        Err(_) => return,
    };
    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    match upgraded.take() {
        Some(tunnel) => Box::pin(tunnel.run(io.into_inner(), read_buf)).await,
        None => Box::pin(close(io.into_inner(), is_still_sending)).await,
    }
}

/// Closing a socket with unread bytes resets it, and the client may then lose the response.
async fn close(mut io: ClientIo, is_still_sending: bool) {
    let farewell = async {
        if io.shutdown().await.is_ok() && is_still_sending {
            let _ = tokio::io::copy(&mut io, &mut tokio::io::sink()).await;
        }
    };
    let _ = tokio::time::timeout(LINGER, farewell).await;
}

async fn serve_http2(worker: &Rc<Worker>, client: &Rc<Client>, io: TokioIo<ClientIo>) {
    client.speaks_http2();
    let service = service_fn(|request| {
        let answer = forward(worker.clone(), client.clone(), request);
        async move { Ok::<_, Infallible>(answer.await.response) }
    });
    let mut connection = pin!(
        http2::Builder::new(LocalTasks)
            .auto_date_header(false)
            .max_concurrent_streams(MAX_STREAMS)
            // Else a client that cancels a batch of requests loses the connection and all its others.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .initial_stream_window_size(STREAM_WINDOW)
            // Room for all, so that an upstream that does not read holds up no other upload.
            .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW)
            .max_header_list_size(MAX_BUFFER as u32)
            .max_send_buf_size(MAX_BUFFER)
            .serve_connection(io, service)
    );
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = client.last_call() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
