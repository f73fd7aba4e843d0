//! Decides a request's outcome, and who is to blame for it.

use http::StatusCode;

use super::error::RequestError;
use crate::measure::Completion;
use crate::record::Outcome;

/// How the exchange of bytes ended. The response's status and content may give another outcome.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Complete,
    /// The upstream's connection broke during the response's body.
    ResponseFailed,
    ClientDisconnected,
    Shutdown,
    Error(RequestError),
}

impl Ending {
    /// A failure that follows a broken upload is a result of that, and so not the upstream's fault.
    pub fn after_failed_upload(self) -> Self {
        match self {
            Self::ResponseFailed | Self::Error(_) => Self::Error(RequestError::UploadFailed),
            Self::Complete | Self::ClientDisconnected | Self::Shutdown => self,
        }
    }

    pub fn error(&self) -> Option<&RequestError> {
        if let Self::Error(error) = self { Some(error) } else { None }
    }

    pub fn outcome(&self, upstream_status: Option<StatusCode>, completion: Completion) -> Outcome {
        if upstream_status.is_some_and(|status| status.as_u16() >= 400) {
            return Outcome::HttpError;
        }
        let by_ending = match self {
            Self::Complete => Outcome::Ok,
            Self::ResponseFailed => Outcome::Truncated,
            Self::ClientDisconnected => Outcome::ClientCancelled,
            Self::Shutdown => Outcome::Shutdown,
            Self::Error(error) => error.outcome(),
        };
        match (by_ending, completion) {
            (_, Completion::Failed) => Outcome::StreamError,
            (Outcome::Ok, Completion::Unfinished) => Outcome::Truncated,
            // Many SDKs disconnect as soon as they have the finish reason.
            (Outcome::ClientCancelled, Completion::Finished) => Outcome::Ok,
            _ => by_ending,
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
    /// The proxy or the upstream turned the request away, usually for lack of capacity.
    Throttling,
    /// The upstream, the network or the proxy failed.
    Service,
}

impl Blame {
    pub fn of(outcome: Outcome, status: Option<u16>) -> Option<Self> {
        Some(match (outcome, status) {
            (Outcome::Ok, _) => return None,
            (Outcome::Rejected, _) | (Outcome::HttpError, Some(429)) => Self::Throttling,
            (Outcome::ClientCancelled, _) | (Outcome::HttpError, Some(..500)) => Self::Client,
            _ => Self::Service,
        })
    }
}
