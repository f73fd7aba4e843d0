#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let [choice, body @ ..] = body {
        streamgauge_fuzz::check_decoding(
            streamgauge_fuzz::ENCODINGS[usize::from(choice % 4)],
            body,
        );
    }
});
