//! Completes a record from a log of any version.

use http::StatusCode;

use crate::config::Slo;
use crate::measure::{Operation, OperationClassifier, ProviderError};
use crate::record::{Lags, Outcome, RequestRecord, UNKNOWN_MODEL};

/// Infers what the SLO rules need, and the line does not say.
pub fn restore_unlogged_fields(record: &mut RequestRecord) {
    let is_version_1 = record.version == 1;
    if record.outcome == Outcome::HttpError {
        record.error_reason.get_or_insert_with(|| ProviderError::default().reason(record.status));
    }
    if is_version_1 {
        record.operation = version_1_operation(record);
    }
    // Version 1 does not say whether a request that failed had asked for a stream.
    let is_unknown =
        is_version_1 && record.operation == Operation::Generate && record.outcome != Outcome::Ok;
    let has_missed_stream_slo = record.slo_missed.iter().any(|slo| *slo != Slo::Duration);
    record.may_be_stream =
        record.stream_requested || record.streamed || has_missed_stream_slo || is_unknown;
    let lag = record.proxy_lag;
    record.lags = Lags { ttft: lag, max_gap: lag, duration: lag, ..Lags::default() };
}

fn version_1_operation(record: &RequestRecord) -> Operation {
    let Ok(request) = http::Request::builder().method(&*record.method).body(()) else {
        return Operation::Other;
    };
    let mut classifier = OperationClassifier::new(&request.into_parts().0, &record.path);
    let has_response = record.headers.is_some();
    if let Some(Ok(status)) = record.status.filter(|_| has_response).map(StatusCode::from_u16) {
        classifier.on_status(status);
    }
    if record.streamed || (record.method == "POST" && record.output_tokens.is_some()) {
        classifier.on_output();
    }
    classifier.on_end(record.error_reason, record.model != UNKNOWN_MODEL);
    classifier.operation()
}
