//! The admin listener. It has a thread of its own, so that a scrape never delays forwarding.

mod live;
mod window;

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
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::export::Sinks;
use crate::metrics::{self, Metrics};
use crate::net;
use window::{History, SNAPSHOT_INTERVAL};

/// Further connections wait in the kernel.
const MAX_CONNECTIONS: usize = 256;
/// A connection is closed at this age, so that none counts towards that limit indefinitely.
const MAX_CONNECTION_AGE: Duration = Duration::from_mins(5);
/// How long a response may then take to finish.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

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
    metrics: Arc<Metrics>,
    sinks: Arc<Sinks>,
    history: Mutex<History>,
    is_ready: AtomicBool,
}

impl Admin {
    /// Serves on `listener` for the rest of the process's life.
    pub fn start(
        listener: std::net::TcpListener,
        metrics: Arc<Metrics>,
        sinks: Arc<Sinks>,
    ) -> io::Result<Arc<Self>> {
        let history = Mutex::new(History::new(Instant::now()));
        let admin = Arc::new(Self { metrics, sinks, history, is_ready: AtomicBool::new(true) });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(admin.clone().run_periodic_tasks());
        let serving = admin.clone().serve(listener);
        std::thread::Builder::new()
            .name("admin".into())
            .spawn(move || runtime.block_on(serving))?;
        Ok(admin)
    }

    pub fn fail_readiness(&self) {
        self.is_ready.store(false, Relaxed);
    }

    /// Frees unused labels, and moves the live page's window on.
    async fn run_periodic_tasks(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SNAPSHOT_INTERVAL).await;
            let now = Instant::now();
            self.metrics.expire_labels(now);
            self.history.lock().push(now, self.metrics.snapshot());
        }
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let (admin, socket) = (self.clone(), net::accept(&listener).await);
            tokio::spawn(async move {
                admin.serve_connection(socket).await;
                drop(permit);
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
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, connection).await;
        }
    }

    async fn respond(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        if !matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS) {
            let mut refusal = response(
                StatusCode::METHOD_NOT_ALLOWED,
                TEXT,
                "this is the admin listener: send traffic to `listen`\n",
            );
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD, OPTIONS"));
            return refusal;
        }
        match request.uri().path() {
            "/healthz" => response(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" if self.is_ready.load(Relaxed) => response(StatusCode::OK, TEXT, "ready\n"),
            "/readyz" => response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n"),
            "/metrics" => match metrics::render_text(&self.metrics.snapshot()) {
                Ok(text) => response(StatusCode::OK, METRICS, text),
                Err(error) => {
                    response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n"))
                }
            },
            "/live.json" => match live::render(
                &self.metrics.snapshot(),
                &self.history.lock(),
                &self.sinks.recent,
            ) {
                Ok(json) => response(StatusCode::OK, "application/json", json),
                Err(error) => {
                    response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n"))
                }
            },
            path => match PAGE.into_iter().find(|(known, ..)| *known == path) {
                Some((_, content_type, content)) => response(StatusCode::OK, content_type, content),
                None => {
                    response(StatusCode::NOT_FOUND, TEXT, "try /, /metrics, /healthz or /readyz\n")
                }
            },
        }
    }
}

fn response(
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
