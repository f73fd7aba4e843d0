#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| streamgauge_fuzz::check_json_shortcut(text));
