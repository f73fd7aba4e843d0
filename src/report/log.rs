//! Reads the records in a request log of any version.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use http::StatusCode;

use crate::config::Slo;
use crate::measure::{Operation, OperationClassifier, ProviderError};
use crate::record::{Lags, Outcome, RequestRecord, UNKNOWN_MODEL};

/// A longer line is skipped. A record is about a thousandth of this.
const MAX_LINE_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 256 << 10;
/// Every record has this, and no diagnostic of the proxy does.
const RECORD_MARKER: &[u8] = b"\"duration_ms\"";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, Default)]
pub struct LogSummary {
    pub records: u64,
    /// Lines that are neither blank nor a record.
    pub skipped: u64,
    /// Why requests may be missing: the first record that is damaged, or a file that is cut short.
    pub damage: Option<String>,
}

/// Calls `on_record` for each record in a log, which may be gzipped.
pub fn read(log: impl Read, on_record: impl FnMut(RequestRecord)) -> io::Result<LogSummary> {
    let (mut log, mut summary) =
        (BufReader::with_capacity(BUFFER_BYTES, log), LogSummary::default());
    let result = if log.fill_buf()?.starts_with(&GZIP_MAGIC) {
        read_lines(
            BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(log)),
            &mut summary,
            on_record,
        )
    } else {
        read_lines(log, &mut summary, on_record)
    };
    match result {
        // Log rotation may still be compressing it.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            summary.damage = Some("the compressed file is cut short".into());
        }
        result => result?,
    }
    Ok(summary)
}

fn read_lines(
    mut log: impl BufRead,
    summary: &mut LogSummary,
    mut on_record: impl FnMut(RequestRecord),
) -> io::Result<()> {
    let (mut line, mut number) = (Vec::new(), 0_u64);
    while log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        number += 1;
        if !line.ends_with(b"\n") {
            log.skip_until(b'\n')?;
        }
        match parse(&line) {
            Ok(record) => {
                summary.records += 1;
                on_record(record);
            }
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) => {
                summary.skipped += 1;
                if summary.damage.is_none() && memchr::memmem::find(&line, RECORD_MARKER).is_some()
                {
                    summary.damage = Some(format!("line {number} is a damaged record ({error})"));
                }
            }
        }
        line.clear();
    }
    Ok(())
}

/// A container runtime or syslog may have put text in front of the record.
fn parse(line: &[u8]) -> Result<RequestRecord, Box<dyn Error>> {
    let start = memchr::memchr(b'{', line).unwrap_or(0);
    let mut record = serde_json::from_str(str::from_utf8(&line[start..])?)?;
    restore_unlogged_fields(&mut record);
    Ok(record)
}

/// Infers what the SLO rules need, and the line does not say.
fn restore_unlogged_fields(record: &mut RequestRecord) {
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
