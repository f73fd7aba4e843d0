//! The time that some requests cover, leaving out the few whose times are far from all the others.

use std::ops::Range;

use super::row::Row;

/// At most this share of the requests at either end can be strays.
const MAX_STRAY_SHARE: f64 = 0.01;
/// With fewer requests, none is far from "all the others".
const MIN_REQUESTS: usize = 10;
const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;

/// The starts of the rows, in milliseconds since the Unix epoch. The rows must be in order of time.
pub fn without_strays(rows: &[Row]) -> Range<u64> {
    let margin = match rows.len() {
        0 => return 0..0,
        1..MIN_REQUESTS => 0,
        count => (MAX_STRAY_SHARE * count as f64).ceil() as usize,
    };
    let (first, last) = (rows[margin].start, rows[rows.len() - 1 - margin].start);
    let reach = (last - first).max(DAY_MILLIS);
    let from = rows.partition_point(|row| row.start + reach < first);
    let to = rows.partition_point(|row| row.start <= last + reach);
    rows[from].start..rows[to - 1].start + 1
}
