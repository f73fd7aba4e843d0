//! What a head says about its connection, and the only changes that the proxy makes to it.

use http::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, HOST, TE, TRAILER, TRANSFER_ENCODING, UPGRADE,
};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version, request, response};
use hyper::body::{Body, Incoming};

use crate::measure::BodyFormat;

const X_ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub fn prepare_request(
    head: &mut request::Parts,
    target: PathAndQuery,
    upstream_host: &HeaderValue,
    keeps_host: bool,
    has_unsized_body: bool,
) {
    let accepts_trailers = accepts_trailers(&head.headers);
    let is_websocket = is_websocket_request(head);
    let host = keeps_host.then(|| clients_host(head)).flatten();
    strip_hop_by_hop(&mut head.headers);
    if head.version == Version::HTTP_2 {
        join_cookies(&mut head.headers);
    }
    head.uri = target.into();
    head.version = Version::HTTP_11;
    head.headers.insert(HOST, host.unwrap_or_else(|| upstream_host.clone()));
    if accepts_trailers {
        head.headers.insert(TE, HeaderValue::from_static("trailers"));
        head.headers.insert(CONNECTION, HeaderValue::from_static("te"));
    }
    if is_websocket {
        add_websocket_upgrade(&mut head.headers);
    }
    // Without this header, hyper would drop a GET's body of unknown length.
    if has_unsized_body {
        head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
}

pub fn accepts_trailers(request: &HeaderMap) -> bool {
    header_lists(request, TE, b"trailers")
}

/// An authority in the target overrides the header (RFC 9112, 3.2.2).
fn clients_host(head: &request::Parts) -> Option<HeaderValue> {
    match head.uri.authority() {
        Some(authority) => authority.as_str().rsplit('@').next()?.parse().ok(),
        None => head.headers.get(HOST).cloned(),
    }
}

pub fn prepare_response(head: &mut response::Parts) {
    // hyper undoes only the chunking, so any other coding is still on the body.
    let codings = other_transfer_codings(&head.headers);
    strip_hop_by_hop(&mut head.headers);
    if let Some(codings) = codings {
        head.headers.insert(TRANSFER_ENCODING, codings);
    }
    head.version = Version::HTTP_11;
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        add_websocket_upgrade(&mut head.headers);
    }
    // Without this header, an nginx in front of us would buffer the stream. The upstream may have
    // sent it, but an nginx between it and us strips it.
    if matches!(BodyFormat::declared(&head.headers), BodyFormat::Events(_)) {
        head.headers.entry(X_ACCEL_BUFFERING).or_insert(HeaderValue::from_static("no"));
    }
}

/// Returns all the transfer codings as one value, if there is any besides one `chunked`.
fn other_transfer_codings(headers: &HeaderMap) -> Option<HeaderValue> {
    let codings = || headers.get_all(TRANSFER_ENCODING).iter().flat_map(tokens);
    let is_other =
        |(index, coding): (usize, &[u8])| index > 0 || !coding.eq_ignore_ascii_case(b"chunked");
    let joined =
        codings().enumerate().any(is_other).then(|| Vec::from_iter(codings()).join(&b", "[..]));
    HeaderValue::from_bytes(&joined?).ok()
}

/// Whether a body is chunked, with no other transfer coding and no trailers to pass on.
pub fn is_plain_chunked(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    codings.next().is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
        && !headers.contains_key(TRAILER)
}

/// Whether an HTTP/1 response says that its connection ends with it.
pub fn announces_close(response: &Response<Incoming>) -> bool {
    let headers = response.headers();
    let is_delimited = response.body().size_hint().exact().is_some()
        || header_lists(headers, TRANSFER_ENCODING, b"chunked");
    let keeps_alive = match response.version() {
        Version::HTTP_10 => header_lists(headers, CONNECTION, b"keep-alive"),
        _ => !header_lists(headers, CONNECTION, b"close"),
    };
    !(is_delimited && keeps_alive)
}

/// The one upgrade that is passed on. After any other, such as `h2c`, a client could send
/// requests that no route has checked.
pub fn is_websocket_request(head: &request::Parts) -> bool {
    head.version == Version::HTTP_11
        && has_websocket_upgrade(&head.headers)
        && header_lists(&head.headers, CONNECTION, b"upgrade")
}

pub fn has_websocket_upgrade(headers: &HeaderMap) -> bool {
    header_lists(headers, UPGRADE, b"websocket")
}

fn add_websocket_upgrade(headers: &mut HeaderMap) {
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    headers.append(CONNECTION, HeaderValue::from_static("Upgrade"));
}

/// HTTP/2 may split the one `Cookie` header that HTTP/1.1 allows (RFC 9113, 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

/// Whether a comma-separated header holds `token`.
fn header_lists(headers: &HeaderMap, name: HeaderName, token: &[u8]) -> bool {
    headers.get_all(name).iter().flat_map(tokens).any(|listed| listed.eq_ignore_ascii_case(token))
}

fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let named: Vec<HeaderValue> = headers.get_all(CONNECTION).iter().cloned().collect();
    let is_chunked = headers.contains_key(TRANSFER_ENCODING);
    let is_hop_by_hop = |name: &HeaderName| {
        HOP_BY_HOP.contains(&name.as_str())
            // Chunking overrides a length, which would mislead the next hop.
            || (is_chunked && name == CONTENT_LENGTH)
            || named.iter().flat_map(tokens).any(|token| token.eq_ignore_ascii_case(name.as_ref()))
    };
    // Removing any header but the last would change the order of the rest. Servers usually put
    // these last, and otherwise the map is rebuilt.
    while let Some(last) = headers.keys().last().filter(|name| is_hop_by_hop(name)).cloned() {
        headers.remove(last);
    }
    if !headers.keys().any(is_hop_by_hop) {
        return;
    }
    let mut kept = HeaderMap::with_capacity(headers.len() + 1);
    let mut current_name = None;
    for (name, value) in headers.drain() {
        if let Some(name) = name {
            current_name = Some(name).filter(|name| !is_hop_by_hop(name));
        }
        if let Some(name) = &current_name {
            kept.append(name, value);
        }
    }
    *headers = kept;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_other_headers_keep_their_order_wherever_the_hop_by_hop_ones_are() {
        for names in
            ["a b a c te connection x", "connection x a te b a c", "a connection b x a c te"]
        {
            let mut headers = HeaderMap::new();
            for name in names.split(' ') {
                headers.append(name, HeaderValue::from_static("x"));
            }
            strip_hop_by_hop(&mut headers);
            let kept = Vec::from_iter(headers.iter().map(|(name, _)| name.as_str()));
            assert_eq!(kept, ["a", "a", "b", "c"], "{names}");
        }
    }
}
