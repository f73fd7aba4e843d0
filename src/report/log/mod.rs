//! Reads the records in a request log, however it was collected, compressed or saved.

mod decompress;
mod duplicates;
mod scanner;
mod versions;

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use duplicates::Duplicates;

use crate::record::RequestRecord;
use crate::text;
use scanner::Scanner;

#[derive(Debug, Default)]
pub struct LogSummary {
    pub records: u64,
    /// Lines of other text. Blank lines, and those that only continue a JSON document, do not count.
    pub skipped: u64,
    damaged: u64,
    first_damage: Option<String>,
    /// Why the log could not be read to its end.
    cut: Option<String>,
}

impl LogSummary {
    /// Why requests may be missing.
    pub fn warning(&self) -> Option<String> {
        let damage = self.first_damage.as_ref().map(|first| match self.damaged {
            1 => first.clone(),
            count => format!("{first}, and so are {} more", text::count(count - 1)),
        });
        let warnings = Vec::from_iter(damage.into_iter().chain(self.cut.clone()));
        match (warnings.is_empty(), self.records, self.skipped) {
            (false, ..) => Some(warnings.join("; ")),
            (true, 0, 0) => Some("it is empty".into()),
            (true, 0, _) => Some("no line holds a record of a request log".into()),
            (true, ..) => None,
        }
    }
}

/// Calls `on_record` for each record. Only an error of the system is returned as one.
pub fn read(log: impl Read, mut on_record: impl FnMut(RequestRecord)) -> io::Result<LogSummary> {
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(decompress::decompressed(log)?);
    let mut scanner = Scanner::new(|mut record| {
        versions::restore_unlogged_fields(&mut record);
        on_record(record);
    });
    let result = scanner.scan(text);
    let mut summary = scanner.into_summary();
    match result {
        Ok(()) => {}
        Err(error) if error.raw_os_error().is_some() => return Err(error),
        // Log rotation may still be compressing it.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            summary.cut = Some("the compressed file is cut short".into());
        }
        Err(error) => summary.cut = Some(format!("the compressed file is damaged ({error})")),
    }
    Ok(summary)
}
