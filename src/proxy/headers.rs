//! The only changes that the proxy makes to a head.

use http::header::{
    CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE,
    TRANSFER_ENCODING, UPGRADE,
};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Version, request, response};

use crate::measure::Meter;

const X_ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

pub fn prepare_request(
    head: &mut request::Parts,
    target: PathAndQuery,
    host: &HeaderValue,
    has_unsized_body: bool,
) {
    let accepts_trailers = lists(&head.headers, TE, b"trailers");
    let transfer_coding = head.headers.get(TRANSFER_ENCODING).cloned();
    strip_hop_by_hop(&mut head.headers);
    head.uri = target.into();
    head.version = Version::HTTP_11;
    head.headers.insert(HOST, host.clone());
    if accepts_trailers {
        head.headers.insert(TE, HeaderValue::from_static("trailers"));
        head.headers.insert(CONNECTION, HeaderValue::from_static("te"));
    }
    // Left to itself, hyper would drop a GET's body of unknown length.
    if has_unsized_body {
        head.headers.insert(
            TRANSFER_ENCODING,
            transfer_coding.unwrap_or(HeaderValue::from_static("chunked")),
        );
    }
}

pub fn prepare_response(head: &mut response::Parts) {
    strip_hop_by_hop(&mut head.headers);
    head.version = Version::HTTP_11;
    // nginx consumes this header, so an nginx in front of us would start to buffer.
    if Meter::declares_stream(&head.headers) {
        head.headers.entry(X_ACCEL_BUFFERING).or_insert(HeaderValue::from_static("no"));
    }
}

/// Whether a comma-separated header holds `token`.
pub fn lists(headers: &HeaderMap, name: HeaderName, token: &[u8]) -> bool {
    headers.get_all(name).iter().flat_map(tokens).any(|listed| listed.eq_ignore_ascii_case(token))
}

fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let named: Vec<HeaderValue> = headers.get_all(CONNECTION).iter().cloned().collect();
    let is_chunked = headers.contains_key(TRANSFER_ENCODING);
    let is_hop_by_hop = |name: &HeaderName| {
        [CONNECTION, TE, TRANSFER_ENCODING, UPGRADE, PROXY_AUTHORIZATION, PROXY_AUTHENTICATE].contains(name)
            || matches!(name.as_str(), "keep-alive" | "proxy-connection")
            // Chunking overrides a length, which would mislead the next hop.
            || (is_chunked && name == CONTENT_LENGTH)
            || named.iter().flat_map(tokens).any(|token| token.eq_ignore_ascii_case(name.as_ref()))
    };
    if !headers.keys().any(is_hop_by_hop) {
        return;
    }
    // `HeaderMap::remove` would change the order of the rest.
    let mut kept = HeaderMap::with_capacity(headers.len() + 1);
    let mut keeping = None;
    for (name, value) in headers.drain() {
        if let Some(name) = name {
            keeping = Some(name).filter(|name| !is_hop_by_hop(name));
        }
        if let Some(name) = &keeping {
            kept.append(name, value);
        }
    }
    *headers = kept;
}
