#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    const TYPE: &str = "application/vnd.amazon.eventstream";
    streamgauge_fuzz::check_framing(TYPE, body);
    streamgauge_fuzz::check_framing(
        TYPE,
        &body.split(|&byte| byte == 0xff).flat_map(message).collect::<Vec<_>>(),
    );
});

/// Adds the checksums, which a fuzzer would never guess. The first byte is the headers' length.
fn message(content: &[u8]) -> Vec<u8> {
    let (headers, rest) = content.split_first().unwrap_or((&0, &[]));
    let mut message = [16 + rest.len() as u32, u32::from(*headers)].map(u32::to_be_bytes).concat();
    message.extend(crc32fast::hash(&message).to_be_bytes());
    message.extend(rest);
    message.extend(crc32fast::hash(&message).to_be_bytes());
    message
}
