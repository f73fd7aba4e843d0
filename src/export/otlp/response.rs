//! Reads the body of a collector's response: what it has rejected, and its own words on why.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use prost::Message;

use crate::measure::truncate_name;

/// A shorter part of a header's value is not taken for a credential.
const MIN_SECRET_BYTES: usize = 8;

/// What a collector says about a batch that it has accepted. Both signals have this message.
#[derive(Message)]
pub struct PartialSuccess {
    /// How many spans or data points it has not kept.
    #[prost(uint64, tag = 1)]
    pub rejected: u64,
    #[prost(string, tag = 2)]
    pub message: String,
}

#[derive(Message)]
struct ExportResponse {
    #[prost(message, required, tag = 1)]
    partial_success: PartialSuccess,
}

/// `google.rpc.Status`, which the specification prescribes for an error.
#[derive(Message)]
struct Status {
    #[prost(string, tag = 2)]
    message: String,
}

pub fn partial_success(body: Bytes) -> PartialSuccess {
    ExportResponse::decode(body).unwrap_or_default().partial_success
}

/// Many collectors answer in text or JSON, in spite of the specification.
pub fn error_message(headers: &HeaderMap, body: Bytes) -> String {
    let status = has_type(headers, "application/x-protobuf").then(|| Status::decode(body.clone()));
    match status {
        Some(Ok(status)) => status.message,
        _ => String::from_utf8_lossy(&body).into_owned(),
    }
}

pub fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = headers.get(CONTENT_TYPE);
    given.is_some_and(|given| given.as_bytes().starts_with(media_type.as_bytes()))
}

/// A collector's message as the end of one of ours: short, on one line and in quotes. It may repeat
/// a key that it has refused, whole or in part, so the values of the headers that were `sent` are
/// hidden.
pub fn quote(message: &str, sent: &HeaderMap) -> String {
    let words = || sent.values().flat_map(HeaderValue::to_str).flat_map(str::split_whitespace);
    let parts = words().flat_map(|word| word.split(|each: char| !each.is_ascii_alphanumeric()));
    let secrets = words().chain(parts).filter(|text| text.len() >= MIN_SECRET_BYTES);
    let hidden = secrets.fold(message.to_owned(), |message, secret| message.replace(secret, "…"));
    match Vec::from_iter(hidden.split_whitespace()).join(" ").as_str() {
        "" => String::new(),
        line => format!(", and said {:?}", truncate_name(line.as_bytes())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: &str, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
    }

    #[test]
    fn an_error_is_a_status_message_or_else_text() {
        let status = Status { message: "no deltas".into() }.encode_to_vec();
        let protobuf = headers("content-type", "application/x-protobuf");
        assert_eq!(error_message(&protobuf, status.into()), "no deltas");
        assert_eq!(error_message(&protobuf, "bad key".into()), "bad key");
        assert_eq!(error_message(&HeaderMap::new(), "{\"a\": 1}".into()), "{\"a\": 1}");
    }

    #[test]
    fn a_quoted_message_is_one_short_line_with_no_key() {
        let sent = headers("authorization", "Bearer 0123456789");
        assert_eq!(
            quote("Bearer token\n 0123456789 is \x1b[31mwrong\n", &sent),
            r#", and said "Bearer token … is \u{1b}[31mwrong""#
        );
        let compound = headers("x-auth", "key=abcdefgh/ijklmnop");
        assert_eq!(quote(r"abcdefgh\/ijklmnop?", &compound), r#", and said "…\\/…?""#);
        assert_eq!(quote(" \n", &sent), "");
        assert!(quote(&"é".repeat(9000), &sent).len() < 300);
    }
}
