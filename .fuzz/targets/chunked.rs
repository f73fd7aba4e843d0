//! Whatever the upstream sends, and however it is split, the client gets the same data in valid
//! chunks, and nothing after the last.
#![no_main]

#[path = "../../src/proxy/body/chunked/batch.rs"]
#[allow(dead_code)]
mod batch;
#[path = "../../src/proxy/body/chunked/decoder.rs"]
mod decoder;

use batch::{Batch, Progress};
use decoder::ChunkDecoder;

libfuzzer_sys::fuzz_target!(|wire: &[u8]| {
    assert_eq!(relay(wire, 1 + wire.len() % 7), relay(wire, usize::MAX));
});

/// The data that the client gets, and how the body stands at the end.
fn relay(wire: &[u8], step: usize) -> (Vec<u8>, Progress) {
    let (mut decoder, mut body) = (ChunkDecoder::new(), Vec::new());
    for read in wire.chunks(step) {
        let batch = Batch::new(Vec::new(), &mut decoder, read);
        let mut expected = Vec::new();
        for data in batch.chunks() {
            body.extend(data);
            expected.extend([format!("{:X}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat());
        }
        let progress =
            if batch.progress == Progress::Overrun { Progress::Complete } else { batch.progress };
        if progress == Progress::Complete {
            expected.extend(b"0\r\n\r\n");
        }
        assert_eq!(batch.bytes, expected);
        if progress != Progress::Open {
            return (body, progress);
        }
    }
    (body, Progress::Open)
}
