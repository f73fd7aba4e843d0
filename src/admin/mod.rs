//! The admin listener. It has a thread of its own, so that a scrape never runs on one that forwards.

mod live;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::proxy;
use crate::telemetry::{SNAPSHOT_INTERVAL, Telemetry};

/// Further connections wait in the kernel.
const MAX_CONNECTIONS: usize = 256;
/// No connection holds its place for longer, whatever it does.
const MAX_CONNECTION_AGE: Duration = Duration::from_mins(5);

const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The live page: each file's path, type and content.
const PAGE: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/models.js", SCRIPT, include_str!("page/models.js")),
    ("/requests.js", SCRIPT, include_str!("page/requests.js")),
    ("/view.js", SCRIPT, include_str!("page/view.js")),
];

pub struct Admin {
    telemetry: Arc<Telemetry>,
    is_ready: AtomicBool,
}

impl Admin {
    /// Serves on `listener` for the rest of the process's life.
    pub fn start(
        listener: std::net::TcpListener,
        telemetry: Arc<Telemetry>,
    ) -> io::Result<Arc<Self>> {
        let admin = Arc::new(Self { telemetry, is_ready: AtomicBool::new(true) });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(admin.clone().keep_house());
        let serving = admin.clone().serve(listener);
        std::thread::Builder::new()
            .name("admin".into())
            .spawn(move || runtime.block_on(serving))?;
        Ok(admin)
    }

    pub fn fail_readiness(&self) {
        self.is_ready.store(false, Relaxed);
    }

    async fn keep_house(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SNAPSHOT_INTERVAL).await;
            self.telemetry.metrics.keep_house(Instant::now());
        }
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let (admin, socket) = (self.clone(), proxy::accept(&listener).await);
            tokio::spawn(async move {
                admin.serve_connection(socket).await;
                drop(place);
            });
        }
    }

    async fn serve_connection(&self, socket: TcpStream) {
        let service = hyper::service::service_fn(|request| async move {
            Ok::<_, Infallible>(self.respond(&request).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(socket), service);
        let mut connection = std::pin::pin!(connection);
        if tokio::time::timeout(MAX_CONNECTION_AGE, connection.as_mut()).await.is_err() {
            connection.as_mut().graceful_shutdown();
            let _ = tokio::time::timeout(Duration::from_secs(30), connection).await;
        }
    }

    async fn respond(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        if !matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS) {
            let mut refusal = reply(
                StatusCode::METHOD_NOT_ALLOWED,
                TEXT,
                "this is the admin listener: send traffic to `listen`\n",
            );
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD, OPTIONS"));
            return refusal;
        }
        match request.uri().path() {
            "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" if self.is_ready.load(Relaxed) => reply(StatusCode::OK, TEXT, "ready\n"),
            "/readyz" => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n"),
            "/metrics" => match self.telemetry.metrics.render() {
                Ok(text) => reply(StatusCode::OK, METRICS, text),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
            },
            "/live.json" => match live::render(&self.telemetry) {
                Ok(json) => reply(StatusCode::OK, "application/json", json),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
            },
            path => match PAGE.into_iter().find(|(known, ..)| *known == path) {
                Some((_, content_type, content)) => reply(StatusCode::OK, content_type, content),
                None => {
                    reply(StatusCode::NOT_FOUND, TEXT, "try /, /metrics, /healthz or /readyz\n")
                }
            },
        }
    }
}

fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
