//! Requests with large prompts that wait for a connection, because their upstream accepts none.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::client::{read_head, request, request_body};
use crate::http2::{Http2Client, STREAMS_PER_CONNECTION};
use crate::subject::Subject;
use crate::upstream::Plan;
use crate::workload::{LARGE_PROMPT, MEASURED};

/// A listener whose backlog is full, so that the kernel drops each SYN.
pub struct FullUpstream {
    pub address: SocketAddr,
    _sockets: (TcpListener, std::net::TcpStream),
}

impl FullUpstream {
    pub fn start() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind("127.0.0.1:0".parse()?)?;
        let listener = socket.listen(0)?;
        let address = listener.local_addr()?;
        Ok(Self { address, _sockets: (listener, std::net::TcpStream::connect(address)?) })
    }
}

/// Sends `count` large prompts over HTTP/2. Each task ends with the status of its response.
pub async fn send_in_http2(
    address: SocketAddr,
    path: &'static str,
    count: u64,
) -> Result<JoinSet<Result<u16>>> {
    let (body, mut requests) = (Bytes::from(request_body(LARGE_PROMPT, "m")), JoinSet::new());
    for _ in 0..count / STREAMS_PER_CONNECTION {
        let client = Http2Client::connect(address).await?;
        for _ in 0..STREAMS_PER_CONNECTION {
            let (client, body) = (client.clone(), body.clone());
            requests.spawn(async move {
                Ok(client.send(path, Plan::default(), body).await?.status().as_u16())
            });
        }
    }
    Ok(requests)
}

async fn send_in_http1(address: SocketAddr, count: u64) -> Result<JoinSet<Result<u16>>> {
    let (request, mut requests) =
        (Bytes::from(request(Plan::default(), LARGE_PROMPT, "m")?), JoinSet::new());
    for _ in 0..count {
        let (mut socket, request) = (TcpStream::connect(address).await?, request.clone());
        requests.spawn(async move {
            socket.write_all(&request).await?;
            Ok(read_head(&mut tokio::io::BufReader::new(socket)).await?[9..12].parse()?)
        });
    }
    Ok(requests)
}

/// Returns what the proxy's resident memory grows by, in KiB for each request.
pub async fn memory_per_request(subject: &Subject, count: u64) -> Result<f64> {
    let before = subject.resident_kib()?;
    let mut requests = if subject.has_http2_clients {
        send_in_http2(subject.address, "/v1/chat/completions", count).await?
    } else {
        send_in_http1(subject.address, count).await?
    };
    tokio::select! {
        () = sleep(MEASURED) => Ok((subject.resident_kib()? - before) / count as f64),
        Some(ended) = requests.join_next() => bail!("a request did not wait: {ended:?}"),
    }
}
