//! Decides a request's outcome, and who is to blame for it.

use http::StatusCode;

use super::error::RequestError;
use crate::measure::ContentEnd;
use crate::record::Outcome;

/// How the exchange of bytes ended. The response's status and content may give another outcome.
#[derive(Clone, Debug, PartialEq)]
pub enum TransportEnd {
    Complete,
    /// The upstream's connection broke during the response's body.
    ResponseBodyFailed,
    ClientDisconnected,
    Shutdown,
    Error(RequestError),
}

impl TransportEnd {
    /// A failure that follows a broken upload is a result of that, and so not the upstream's fault.
    pub fn after_failed_upload(self) -> Self {
        match self {
            Self::ResponseBodyFailed | Self::Error(_) => Self::Error(RequestError::UploadFailed),
            Self::Complete | Self::ClientDisconnected | Self::Shutdown => self,
        }
    }

    pub fn error(&self) -> Option<&RequestError> {
        if let Self::Error(error) = self { Some(error) } else { None }
    }

    pub fn outcome(&self, upstream_status: Option<StatusCode>, content_end: ContentEnd) -> Outcome {
        if upstream_status.is_some_and(|status| status.as_u16() >= 400) {
            return Outcome::HttpError;
        }
        let by_transport = match self {
            Self::Complete => Outcome::Ok,
            Self::ResponseBodyFailed => Outcome::Truncated,
            Self::ClientDisconnected => Outcome::ClientCancelled,
            Self::Shutdown => Outcome::Shutdown,
            Self::Error(error) => error.outcome(),
        };
        match (by_transport, content_end) {
            (_, ContentEnd::Failed) => Outcome::StreamError,
            (Outcome::Ok, ContentEnd::Unfinished) => Outcome::Truncated,
            // Many SDKs disconnect as soon as they have the finish reason.
            (Outcome::ClientCancelled, ContentEnd::Finished) => Outcome::Ok,
            _ => by_transport,
        }
    }
}

impl RequestError {
    fn outcome(&self) -> Outcome {
        match self {
            Self::NoRoute
            | Self::BadPath
            | Self::ConnectMethod
            | Self::Overloaded(_)
            | Self::OutOfDescriptors => Outcome::Rejected,
            Self::UploadFailed | Self::UploadTimeout | Self::ClientReadTimeout => {
                Outcome::ClientCancelled
            }
            Self::UpstreamUnreachable(_) | Self::UpstreamTls(_) | Self::UpstreamFailed(_) => {
                Outcome::UpstreamFailed
            }
            Self::ConnectTimeout(_) | Self::IdleTimeout(_) => Outcome::Timeout,
        }
    }

    pub fn is_clients_fault(&self) -> bool {
        Blame::of(self.outcome(), None) == Some(Blame::Client)
    }
}

/// Who is to blame for a request that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blame {
    /// It left, or sent a request that the upstream found wrong.
    Client,
    /// The proxy refused the request, or the upstream did with a 429.
    Refusal,
    /// The upstream, the network or the proxy failed.
    Service,
}

impl Blame {
    pub fn of(outcome: Outcome, status: Option<u16>) -> Option<Self> {
        Some(match (outcome, status) {
            (Outcome::Ok, _) => return None,
            (Outcome::Rejected, _) | (Outcome::HttpError, Some(429)) => Self::Refusal,
            (Outcome::ClientCancelled, _) | (Outcome::HttpError, Some(..500)) => Self::Client,
            _ => Self::Service,
        })
    }
}
