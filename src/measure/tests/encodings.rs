//! Compressed responses are timed on a decoded copy.

use std::cell::RefCell;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::*;

/// Each codec, with its `Content-Encoding`.
pub const CODECS: [(&str, &str); 5] =
    [("gzip", "gzip"), ("zlib", "deflate"), ("raw", "deflate"), ("brotli", "br"), ("zstd", "zstd")];

struct Collector<'a>(&'a RefCell<Vec<u8>>);

impl Write for Collector<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One chunk for each part, flushed as a streaming server would, and one for the trailer.
pub fn compress(codec: &str, parts: &[&[u8]]) -> Vec<Vec<u8>> {
    let collected = RefCell::default();
    let sink = Collector(&collected);
    let mut encoder: Box<dyn Write> = match codec {
        "gzip" => Box::new(GzEncoder::new(sink, Compression::default())),
        "zlib" => Box::new(ZlibEncoder::new(sink, Compression::default())),
        "raw" => Box::new(DeflateEncoder::new(sink, Compression::default())),
        "brotli" => Box::new(brotli::CompressorWriter::new(sink, 4096, 2, 22)),
        _ => Box::new(zstd::Encoder::new(sink, 1).unwrap().auto_finish()),
    };
    let mut chunks = Vec::new();
    for part in parts {
        encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
        chunks.push(collected.take());
    }
    drop(encoder);
    chunks.push(collected.take());
    chunks
}

fn replay(encoding: &str, chunks: Vec<Vec<u8>>) -> Measurements {
    let mut response =
        TestResponse::to(CHAT, &[("content-type", SSE), ("content-encoding", encoding)]);
    for (index, chunk) in chunks.into_iter().enumerate() {
        response.read(10.0 * index as f64, chunk);
    }
    response.end()
}

#[test]
fn each_token_is_timed_at_the_read_that_completes_it() {
    let many = WORD.repeat(2000);
    for (codec, encoding) in CODECS {
        let measured =
            replay(encoding, compress(codec, &[ROLE, WORD, &many, DONE].map(str::as_bytes)));
        assert_eq!(
            (measured.ttft().map(value), measured.token_events),
            (Some(ms(10.0)), Some(2001)),
            "{codec}"
        );
        assert_eq!(measured.max_gap.unwrap().length, exact(10.0), "{codec}");
        assert_eq!(
            (measured.content_end, measured.unmeasured),
            (ContentEnd::EndMarker, None),
            "{codec}"
        );
    }
}

#[test]
fn a_read_that_expands_greatly_is_measured_a_little_at_a_time() {
    let tokens = 10 * POLL_BUDGET_BYTES / WORD.len();
    for (codec, encoding) in CODECS {
        let headers = [("content-type", SSE), ("content-encoding", encoding)];
        let mut observer = TestResponse::to(CHAT, &headers).observer;
        let body = compress(codec, &[WORD.repeat(tokens).as_bytes()]).concat();
        let mut turns = vec![Vec::new()];
        observer.feed(&body, Arrival::default(), &mut |seen| keep(&mut turns[0], seen));
        while observer.has_backlog() {
            let mut turn = Vec::new();
            observer.resume(&mut |seen| keep(&mut turn, seen));
            turns.push(turn);
        }
        let gaps = turns.iter().flatten().filter(|seen| matches!(seen, Observation::Gap(_)));
        assert_eq!(gaps.count(), tokens - 1, "{codec}");
        assert!(turns.iter().all(|turn| turn.len() < tokens / 7), "{codec}");
    }
}

#[test]
fn a_decompression_bomb_is_not_decoded_to_its_end() {
    let bomb = [b"data: ", &vec![b' '; 40 << 20][..]].concat();
    let measured = replay("zstd", compress("zstd", &[&bomb]));
    assert_eq!(
        (measured.content_end, measured.unmeasured),
        (ContentEnd::Unknown, Some(Unmeasured::DecodeLimit))
    );
}

#[test]
fn what_cannot_be_decoded_is_counted_and_gets_no_numbers() {
    let corrupt = CODECS.map(|(_, encoding)| (encoding, Unmeasured::CorruptEncoding));
    for (encoding, reason) in corrupt.into_iter().chain([("lzma", Unmeasured::UnknownEncoding)]) {
        let measured = replay(encoding, vec![vec![0xff; 64]]);
        assert_eq!(
            (measured.content_end, measured.unmeasured),
            (ContentEnd::Unknown, Some(reason)),
            "{encoding}"
        );
        assert_eq!((measured.ttft().map(value), measured.delivery), (None, None));
    }
}

#[test]
fn a_token_is_not_held_back_where_the_deflate_window_wraps_around() {
    let part = WORD.repeat(500);
    for (codec, encoding) in CODECS {
        let mut response =
            TestResponse::to(CHAT, &[("content-type", SSE), ("content-encoding", encoding)]);
        for (index, chunk) in compress(codec, &[part.as_bytes(); 8]).iter().take(8).enumerate() {
            assert_eq!(response.read(0.0, chunk).gaps().len() + 1, 500 * (index + 1), "{codec}");
        }
    }
}
