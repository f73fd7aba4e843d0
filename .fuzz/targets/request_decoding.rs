#![no_main]

use streamgauge_fuzz::{ENCODINGS, FORM};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let [choice, body @ ..] = body {
        let content_type = if choice & 4 == 0 { "application/json" } else { FORM };
        let headers = [
            ("content-encoding", ENCODINGS[usize::from(choice % 4)]),
            ("content-type", content_type),
        ];
        streamgauge_fuzz::check_request_decoding(&headers, body);
    }
});
