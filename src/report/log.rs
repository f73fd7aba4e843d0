//! Reads the records in a request log of any version.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use crate::config::Slo;
use crate::measure::{Operation, OperationClassifier};
use crate::record::{Lags, Outcome, RequestRecord};

/// A longer line is skipped. A record is about a thousandth of this.
const MAX_LINE_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LineCounts {
    pub records: u64,
    /// Lines that are neither blank nor a record.
    pub skipped: u64,
}

/// Calls `on_record` for each record in a log, which may be gzipped.
pub fn read(log: impl Read, on_record: impl FnMut(RequestRecord)) -> io::Result<LineCounts> {
    let mut log = BufReader::with_capacity(BUFFER_BYTES, log);
    if log.fill_buf()?.starts_with(&GZIP_MAGIC) {
        read_lines(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(log)), on_record)
    } else {
        read_lines(log, on_record)
    }
}

fn read_lines(
    mut log: impl BufRead,
    mut on_record: impl FnMut(RequestRecord),
) -> io::Result<LineCounts> {
    let (mut counts, mut line) = (LineCounts::default(), Vec::new());
    while log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            log.skip_until(b'\n')?;
        }
        match parse(&line) {
            Some(record) => {
                counts.records += 1;
                on_record(record);
            }
            None => counts.skipped += u64::from(!line.trim_ascii().is_empty()),
        }
        line.clear();
    }
    Ok(counts)
}

/// A container runtime or syslog may have put text in front of the record.
fn parse(line: &[u8]) -> Option<RequestRecord> {
    let json = str::from_utf8(&line[memchr::memchr(b'{', line)?..]).ok()?;
    let mut record = serde_json::from_str(json).ok()?;
    restore_unlogged_fields(&mut record);
    Some(record)
}

/// Infers what the SLO rules need, and the line does not say.
fn restore_unlogged_fields(record: &mut RequestRecord) {
    let is_version_1 = record.version == 1;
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
    match OperationClassifier::new(&request.into_parts().0, &record.path) {
        OperationClassifier::Get { .. } if record.streamed => Operation::Generate,
        classifier => classifier.operation(),
    }
}
