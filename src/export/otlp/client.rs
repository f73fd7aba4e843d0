//! Posts a batch to the collector over HTTP/1.1, on a connection that is kept for the next one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use tokio::task::JoinSet;

use super::retry::ExportError;
use crate::config::Otlp;
use crate::net::{Connector, describe_error};

/// For one attempt, from connecting to the end of the response. It is the SDKs' default.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// A response holds a count and a message. A longer one is not read.
const MAX_RESPONSE_BYTES: usize = 64 << 10;

pub struct Client {
    connector: Arc<Connector>,
    idle: Option<Connection>,
}

struct Connection {
    /// The settings that it was opened with.
    otlp: Arc<Otlp>,
    sender: SendRequest<Full<Bytes>>,
    /// Dropping it closes the connection.
    _task: JoinSet<hyper::Result<()>>,
}

impl Client {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self { connector, idle: None }
    }

    /// Returns how many spans the collector has rejected, of a batch that it has accepted.
    pub async fn post(&mut self, otlp: &Arc<Otlp>, batch: Bytes) -> Result<usize, ExportError> {
        let attempt = tokio::time::timeout(ATTEMPT_TIMEOUT, self.exchange(otlp, batch)).await;
        attempt.unwrap_or_else(|_| {
            Err(ExportError::Unreachable(format!("it did not answer within {ATTEMPT_TIMEOUT:?}")))
        })
    }

    async fn exchange(&mut self, otlp: &Arc<Otlp>, batch: Bytes) -> Result<usize, ExportError> {
        let mut connection = self.connection(otlp).await?;
        let request = request(otlp, batch).map_err(transport_error)?;
        let response = connection.sender.send_request(request).await.map_err(transport_error)?;
        let (head, body) = response.into_parts();
        if !head.status.is_success() {
            return Err(ExportError::of_response(head.status, &head.headers, SystemTime::now()));
        }
        // A tracing backend's web page is often on the port next to its collector's.
        if head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|value| value.as_bytes().starts_with(b"text/html"))
        {
            return Err(ExportError::Rejected("with a web page, so it is no collector".into()));
        }
        let Ok(body) = Limited::new(body, MAX_RESPONSE_BYTES).collect().await else {
            return Ok(0);
        };
        self.idle = Some(connection);
        let response = ExportTraceServiceResponse::decode(body.to_bytes()).unwrap_or_default();
        let rejected = response.partial_success.unwrap_or_default().rejected_spans;
        Ok(rejected.try_into().unwrap_or(0))
    }

    async fn connection(&mut self, otlp: &Arc<Otlp>) -> Result<Connection, ExportError> {
        if let Some(mut idle) = self.idle.take().filter(|idle| Arc::ptr_eq(&idle.otlp, otlp))
            && idle.sender.ready().await.is_ok()
        {
            return Ok(idle);
        }
        let connected = self.connector.connect(&otlp.connection, false).await;
        let io = TokioIo::new(connected.map_err(transport_error)?.transport);
        let (sender, connection) = http1::handshake(io).await.map_err(transport_error)?;
        Ok(Connection { otlp: otlp.clone(), sender, _task: JoinSet::from_iter([connection]) })
    }
}

fn request(otlp: &Otlp, batch: Bytes) -> http::Result<Request<Full<Bytes>>> {
    let mut request = Request::post(&otlp.url.base_path)
        .header(HOST, otlp.url.authority.as_str())
        .header(USER_AGENT, concat!("streamgauge/", env!("CARGO_PKG_VERSION")))
        .body(Full::new(batch))?;
    let headers = request.headers_mut();
    headers.extend(otlp.headers.clone());
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    Ok(request)
}

fn transport_error(error: impl std::error::Error + 'static) -> ExportError {
    ExportError::Unreachable(describe_error(&error))
}
