#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    streamgauge_fuzz::check_request(streamgauge_fuzz::FORM, body);
});
