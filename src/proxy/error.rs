//! The response that the proxy sends in place of the upstream's.

use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;

use crate::request::RequestError;

/// The body is in the shape of OpenAI's and Anthropic's errors, so that SDKs show the message.
pub fn error_response(error: &RequestError) -> Response<Full<Bytes>> {
    let (kind, message) = (<&str>::from(error), format!("streamgauge: {error}"));
    let body = serde_json::json!({"error": {"type": kind, "message": message}});
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = error.status();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if let Ok(date) = httpdate::fmt_http_date(SystemTime::now()).try_into() {
        response.headers_mut().insert(DATE, date);
    }
    if error.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
