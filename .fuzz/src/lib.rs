//! What the fuzz targets check: no input causes a panic, and no split changes the result.

// Included by path, so that the library need not make it public.
#[allow(dead_code, unused_imports)]
#[path = "../../src/measure/mod.rs"]
mod measure;

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use measure::{Arrival, Meter, Observation, Outcome, RequestScanner, Settings, Summary};

fn scan(body: &[u8], piece: usize) -> measure::Asked {
    let mut scanner = RequestScanner::default();
    body.chunks(piece).for_each(|piece| scanner.feed(piece));
    scanner.asked("/", "")
}

fn read(
    header: (&'static str, &'static str),
    body: &[u8],
    piece: usize,
) -> (Summary, Vec<Observation>) {
    let (name, value) = header;
    let headers =
        HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))]);
    let asked = scan(br#"{"stream":true}"#, usize::MAX);
    let settings = Settings { keep_text: true, ..Settings::default() };
    let (mut meter, mut seen) =
        (Meter::new(&asked, StatusCode::OK, &headers, settings), Vec::new());
    for piece in body.chunks(piece) {
        meter.read(piece, Arrival::default(), &mut |observation| seen.push(observation));
    }
    (meter.finish(Outcome::Ok, Duration::ZERO, &mut |observation| seen.push(observation)), seen)
}

fn piece_size(body: &[u8]) -> usize {
    1 + body.len() % 7
}

pub fn check_request(body: &[u8]) {
    assert_eq!(scan(body, piece_size(body)), scan(body, usize::MAX));
}

pub fn check_framing(content_type: &'static str, body: &[u8]) {
    let header = ("content-type", content_type);
    assert_eq!(read(header, body, piece_size(body)), read(header, body, usize::MAX));
}

/// A split may change how much is decoded before a fault is met, so only panics count here.
pub fn check_decoding(encoding: &'static str, body: &[u8]) {
    read(("content-encoding", encoding), body, 8 * piece_size(body));
}
