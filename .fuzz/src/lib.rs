//! What the fuzz targets check: no input causes a panic, and no split changes the result.

// Included by path, so that the library need not make it public.
#[allow(dead_code, unused_imports)]
#[path = "../../src/measure/mod.rs"]
mod measure;

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use measure::{
    Arrival, MeasureOptions, Measurements, MemoryBudget, Observation, RequestScanner,
    ResponseObserver,
};

fn scan(body: &[u8], chunk: usize) -> measure::RequestInfo {
    let mut scanner = RequestScanner::default();
    body.chunks(chunk).for_each(|chunk| scanner.feed(chunk));
    scanner.info("/", "")
}

fn read(
    header: (&'static str, &'static str),
    body: &[u8],
    chunk: usize,
) -> (Measurements, Vec<Observation>) {
    let (name, value) = header;
    let headers =
        HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))]);
    let request = scan(br#"{"stream":true}"#, usize::MAX);
    let options = MeasureOptions { keep_text: true, ..MeasureOptions::default() };
    let (mut observer, mut seen) = (
        ResponseObserver::new(&request, &headers, true, options, MemoryBudget::default()),
        Vec::new(),
    );
    for chunk in body.chunks(chunk) {
        observer.feed(chunk, Arrival::default(), &mut |observation| seen.push(observation));
    }
    (observer.finish(true, Duration::ZERO, &mut |observation| seen.push(observation)), seen)
}

fn chunk_size(body: &[u8]) -> usize {
    1 + body.len() % 7
}

pub fn check_request(body: &[u8]) {
    assert_eq!(scan(body, chunk_size(body)), scan(body, usize::MAX));
}

pub fn check_framing(content_type: &'static str, body: &[u8]) {
    let header = ("content-type", content_type);
    assert_eq!(read(header, body, chunk_size(body)), read(header, body, usize::MAX));
}

/// A split may change how much is decoded before a fault is met, so only panics count here.
pub fn check_decoding(encoding: &'static str, body: &[u8]) {
    read(("content-encoding", encoding), body, 8 * chunk_size(body));
}
