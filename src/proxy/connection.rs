//! Serves one client connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::client::{Client, ClientIo};
use super::forward::forward;
use super::transport::{MAX_BUFFER, Transport};
use super::worker::Worker;

/// How long the rest of a refused request is read and thrown away.
const LINGER: Duration = Duration::from_secs(30);

pub async fn serve(worker: &Rc<Worker>, client: &Rc<Client>, socket: TcpStream) {
    let io = ClientIo { transport: Transport::Plain(socket), client: client.clone() };
    let service = service_fn(|request| {
        let (worker, client) = (worker.clone(), client.clone());
        // Boxed, because hyper would keep room for the future for as long as the connection lasts.
        Box::pin(async move { Ok::<_, Infallible>(forward(worker, client, request).await) })
    });
    let mut connection = http1::Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .header_read_timeout(None)
        .max_buf_size(MAX_BUFFER)
        // Copying each frame out frees the upstream's read buffer, which is then reused.
        .writev(false)
        .serve_connection(TokioIo::new(io), service);
    let result = poll_fn(|cx| connection.poll_without_shutdown(cx)).await;

    let is_still_sending = match result {
        Ok(()) => client.has_unread_upload.get(),
        Err(error) if error.is_parse() => true,
        // No TLS farewell here: a cut must not look like a clean end.
        Err(_) => return,
    };
    Box::pin(close(connection.into_parts().io.into_inner(), is_still_sending)).await;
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
