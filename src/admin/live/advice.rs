//! What to do about a request that went wrong.

use super::problem::sentences;
use crate::measure::{BufferingCause, ErrorReason};
use crate::record::{Outcome, RequestRecord, RequestStatus};

const STALL: &str = "It waited far longer than usual for its output. Look at the provider's queue, or for a long prefill or preemption on the server.";

pub fn for_reason(reason: ErrorReason) -> &'static str {
    match reason {
        ErrorReason::Auth => {
            "The provider refused the key. The proxy passes keys on unchanged, so check that the caller's key is set, has not expired or been rotated, and may use this model."
        }
        ErrorReason::Quota => {
            "The account is out of credit or over its spending limit. Retries will not help until that is raised."
        }
        ErrorReason::RateLimit => {
            "The provider's rate limit refused it. Send less, find who else shares the limit, or ask for a higher one."
        }
        ErrorReason::BadRequest => {
            "The provider refused the request itself. Check the model's name, the path, the parameters and the length of the prompt."
        }
        ErrorReason::Server => {
            "The fault is the upstream's. Look in its logs or on its status page, and quote the provider's id of a failed request."
        }
        ErrorReason::Network => {
            "The connection to the upstream failed. The proxy's stderr says why."
        }
        ErrorReason::Timeout => {
            "The upstream was silent for too long. Check whether it is overloaded, and whether `connect_timeout` and `idle_timeout` suit it."
        }
        ErrorReason::Proxy => {
            "The proxy itself refused or ended it: there was no route, a limit was reached, or it was stopping."
        }
    }
}

/// The result is empty for a request that went well. Code is between backticks.
pub fn for_request(record: &RequestRecord, status: RequestStatus) -> String {
    let ending = match record.outcome {
        Outcome::Truncated => Some(
            "The stream ended early. If that always happens at the same duration, look for a total timeout on the way.",
        ),
        Outcome::ClientCancelled => Some(
            "The client left before the end. If that always happens after the same wait, it is the client's timeout.",
        ),
        _ => record.error_reason.map(for_reason),
    };
    let stall = (status == RequestStatus::Stalled).then_some(STALL);
    let advice = [record.buffering_cause.map(BufferingCause::advice), stall, ending];
    sentences(advice.map(|advice| advice.map(str::to_owned)))
}
