//! Serves the simulated providers' responses over HTTP.

use std::convert::Infallible;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use http_body_util::channel::Channel;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep_until};

use super::batching_provider::BatchingProvider;
use super::providers::{BACKEND_HEADER, PROVIDERS, SimulatedResponse};
use super::voice;
use crate::net::accept;

pub async fn serve(listener: TcpListener) {
    let batching = BatchingProvider::start();
    loop {
        let (io, batching) = (TokioIo::new(accept(&listener).await), batching.clone());
        let service = service_fn(move |request| respond(request, batching.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(io, service).with_upgrades());
    }
}

async fn respond(
    request: Request<Incoming>,
    batching: BatchingProvider,
) -> http::Result<Response<Channel<Bytes, Infallible>>> {
    let (mut sender, body) = Channel::new(1);
    let name = request.uri().path().split('/').nth(1);
    let Some(provider) = PROVIDERS.iter().find(|provider| Some(provider.name) == name) else {
        return Response::builder().status(StatusCode::NOT_FOUND).body(body);
    };
    if provider.is_voice() {
        return voice::accept(request).body(body);
    }
    let (mut prompt, mut prompt_bytes) = (request.into_body(), 0);
    while let Some(Ok(frame)) = prompt.frame().await {
        prompt_bytes += frame.data_ref().map_or(0, Bytes::len) as u64;
    }

    let (start, prompt_tokens) = (Instant::now(), prompt_bytes / 4);
    let mut response = Response::builder().header(CONTENT_TYPE, "text/event-stream");
    if provider.is_batching() {
        return response.body(batching.respond(provider, prompt_tokens));
    }
    let SimulatedResponse { backend, writes } = provider.response(prompt_tokens);
    if let Some(backend) = backend {
        response = response.header(BACKEND_HEADER, backend);
    }
    if let (true, [(at, whole)]) = (provider.sends_content_length(), writes.as_slice()) {
        response = response.header(CONTENT_LENGTH, whole.len());
        sleep_until(start + *at).await;
    }
    tokio::spawn(async move {
        for (at, bytes) in writes {
            sleep_until(start + at).await;
            if sender.send_data(bytes.into()).await.is_err() {
                break;
            }
        }
    });
    response.body(body)
}
