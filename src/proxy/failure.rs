//! Why the proxy answered a request itself. One value decides the status, outcome and message.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use humantime::format_duration;

use crate::measure::Outcome;

/// No message holds anything from the request.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Failure {
    #[error("no route matches this host and path")]
    NoRoute,
    #[error("the path must start with `/` and hold no `..` segment")]
    BadPath,
    #[error("CONNECT is not supported: this is a reverse proxy, so use it as the base URL")]
    ConnectMethod,
    #[error("the proxy already has max_in_flight ({0}) requests open")]
    Overloaded(usize),
    #[error("the proxy has run out of file descriptors: raise its hard limit")]
    OutOfDescriptors,
    #[error("the request's body broke off, or was malformed")]
    UploadFailed,
    #[error("the request's body stopped coming")]
    UploadTimeout,
    #[error("cannot connect to the upstream: {0}")]
    UpstreamUnreachable(String),
    #[error("the TLS handshake with the upstream failed: {0}")]
    UpstreamTls(String),
    #[error("no connection to the upstream within connect_timeout ({})", format_duration(*.0))]
    ConnectTimeout(Duration),
    #[error("the upstream sent nothing for idle_timeout ({})", format_duration(*.0))]
    IdleTimeout(Duration),
    #[error("the upstream gave no valid response, and may have run the request: {0}")]
    UpstreamFailed(String),
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoRoute => StatusCode::NOT_FOUND,
            Self::BadPath | Self::UploadFailed => StatusCode::BAD_REQUEST,
            Self::ConnectMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::Overloaded(_) | Self::OutOfDescriptors => StatusCode::SERVICE_UNAVAILABLE,
            Self::UploadTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::UpstreamUnreachable(_) | Self::UpstreamTls(_) | Self::UpstreamFailed(_) => {
                StatusCode::BAD_GATEWAY
            }
            Self::ConnectTimeout(_) | Self::IdleTimeout(_) => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::NoRoute
            | Self::BadPath
            | Self::ConnectMethod
            | Self::Overloaded(_)
            | Self::OutOfDescriptors => Outcome::Rejected,
            Self::UploadFailed | Self::UploadTimeout => Outcome::ClientCancelled,
            Self::UpstreamUnreachable(_) | Self::UpstreamTls(_) | Self::UpstreamFailed(_) => {
                Outcome::UpstreamFailed
            }
            Self::ConnectTimeout(_) | Self::IdleTimeout(_) => Outcome::Timeout,
        }
    }

    pub fn response(&self) -> Response<Bytes> {
        let kind: &str = self.into();
        let body =
            serde_json::json!({"error": {"type": kind, "message": format!("streamgauge: {self}")}});
        let mut response = Response::new(Bytes::from(body.to_string()));
        *response.status_mut() = self.status();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.status() == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// An error with its causes, since the outermost is seldom the telling one.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    chain(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
