//! However messages are framed, compressed and split, they give the same records.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const EXTENSIONS: [&str; 4] = [
    "",
    "permessage-deflate; client_max_window_bits=15",
    "permessage-deflate; server_no_context_takeover",
    "Permessage-Deflate;client_no_context_takeover;server_no_context_takeover",
];

/// Two turns in each API.
fn conversations() -> [(&'static str, Vec<(Sender, Value)>); 3] {
    let prompt = String::from_iter((0..3000).map(|index| format!("\"é{index}}} ")));
    let audio = json!({"type": "response.output_audio.delta", "delta": "AAAA".repeat(20_000)});
    let part = json!({"serverContent": {"modelTurn": {"parts": [{"text": "é"}]}}});
    let responses = vec![
        (Client, with(create(), "input", &*prompt)),
        (Server, created("a")),
        (Server, text_delta()),
        (Server, text_delta()),
        (Server, with(completed(), "echo", &*prompt)),
    ];
    let realtime = vec![
        (Client, json!({"type": "input_audio_buffer.append", "audio": "AAAA".repeat(500)})),
        (Server, json!({"type": "input_audio_buffer.speech_stopped"})),
        (Server, created("a")),
        (Server, audio),
        (Server, json!({"type": "response.done", "response": {"id": "a", "status": "completed"}})),
    ];
    let gemini = vec![
        (Client, json!({"clientContent": {"a": prompt, "turn_complete": true}})),
        (Server, part.clone()),
        (Server, part),
        (Server, json!({"serverContent": {"turnComplete": true}})),
    ];
    [(RESPONSES, responses), (REALTIME, realtime), (GEMINI_LIVE, gemini)]
        .map(|(path, turn)| (path, [turn.clone(), turn].concat()))
}

/// Cuts bytes into one part or more, some of which are tiny or empty.
fn cut<'a>(mut bytes: &'a [u8], random: &mut fastrand::Rng) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    while parts.is_empty() || !bytes.is_empty() {
        let longest = if random.bool() { bytes.len().min(16) } else { bytes.len() };
        parts.push(bytes.split_off(..random.usize(..=longest)).unwrap());
    }
    parts
}

/// A message as text or binary, in any fragments, with pings between them.
fn any_frames(sender: Sender, payload: &[u8], flags: u8, random: &mut fastrand::Rng) -> Vec<u8> {
    let (fragments, mut wire) = (cut(payload, random), Vec::new());
    for (index, fragment) in fragments.iter().enumerate() {
        if random.u8(..4) == 0 {
            wire.extend(frame(sender, FINAL | random.u8(9..=10), &b"ping"[random.usize(..=4)..]));
        }
        let opcode = if index == 0 { flags | random.u8(1..=2) } else { 0 };
        let is_final = if index + 1 == fragments.len() { FINAL } else { 0 };
        wire.extend(frame(sender, opcode | is_final, fragment));
    }
    wire
}

#[test]
fn any_fragments_compression_and_reads_give_the_same_records() {
    let conversations = conversations().map(|(path, messages)| {
        let mut socket = TestSocket::new(path);
        for (at, (sender, message)) in (0..).step_by(30).zip(&messages) {
            socket.read(at, *sender, &frame(*sender, FINAL | TEXT, message.to_string().as_bytes()));
        }
        assert!(matches!(socket.results()[..], [(Outcome::Ok, Some(_)), (Outcome::Ok, Some(_))]));
        (path, messages, socket.records())
    });
    let check = |(conversation, extensions, seed): (usize, usize, u64)| {
        let ((path, messages, expected), extensions) =
            (&conversations[conversation], EXTENSIONS[extensions]);
        let (mut socket, mut random) =
            (TestSocket::with(path, TIGHT, extensions), fastrand::Rng::with_seed(seed));
        let mut deflaters = [deflater(), deflater()];
        for (at, (sender, message)) in (0..).step_by(30).zip(messages) {
            let (mut payload, mut flags) = (message.to_string().into_bytes(), 0);
            if !extensions.is_empty() && random.u8(..5) > 0 {
                let deflater = &mut deflaters[*sender as usize];
                if extensions.contains(&format!("{sender:?}_no_context").to_lowercase()) {
                    deflater.reset();
                }
                (payload, flags) = (deflate(deflater, &payload), COMPRESSED);
            }
            for read in cut(&any_frames(*sender, &payload, flags, &mut random), &mut random) {
                socket.read(at, *sender, read);
            }
        }
        prop_assert_eq!(&socket.records(), expected);
        prop_assert_eq!(socket.end(1000).unmeasured, None);
        Ok(())
    };
    let config = ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    TestRunner::new(config).run(&(0..3_usize, 0..EXTENSIONS.len(), any::<u64>()), check).unwrap();
}

#[test]
fn the_clock_starts_at_the_last_byte_of_a_request_of_any_size() {
    let request = with(create(), "input", "x".repeat(20 << 20));
    let wire = frame(Client, FINAL | TEXT, request.to_string().as_bytes());
    let (start, end) = wire.split_at(wire.len() - 1);
    let mut socket = TestSocket::new(RESPONSES);
    socket.read(0, Client, start).read(3000, Client, end).server(3100, text_delta());
    assert_eq!(socket.server(3100, completed()).results(), [(Outcome::Ok, Some(100))]);
    let record = &socket.records()[0];
    assert_eq!((&*record.model, record.request_bytes.unwrap() >> 20), ("m", 20));
}

#[test]
fn a_last_event_that_is_too_large_still_ends_its_turn() {
    let mut socket = TestSocket::new(RESPONSES);
    let huge = with(completed(), "response", json!({"output": "x".repeat(9 << 20)}));
    socket.client(0, create()).server(100, text_delta()).server(200, huge);
    socket.client(300, create()).server(350, text_delta()).server(350, completed());
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100)), (Outcome::Ok, Some(50))]);
    assert_eq!(socket.records()[0].unmeasured, Some(Unmeasured::OversizedEvent));
}

#[test]
fn a_malformed_message_is_counted_and_later_ones_are_read() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).read(50, Server, &frame(Server, FINAL | TEXT, b"{\"type\":"));
    socket.server(100, text_delta()).server(100, completed());
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100))]);
    let reasons = [socket.records()[0].unmeasured, socket.end(100).unmeasured];
    assert_eq!(reasons, [Some(Unmeasured::MalformedEvent); 2]);
}

#[test]
fn a_direction_that_cannot_be_read_ends_the_measuring_and_blames_no_one() {
    let compressed = |payload: &[u8]| frame(Server, FINAL | COMPRESSED | TEXT, payload);
    for (extensions, wire, reason) in [
        ("", frame(Server, FINAL | 3, b""), Unmeasured::CorruptFraming),
        ("", frame(Server, FINAL, b"no start"), Unmeasured::CorruptFraming),
        ("", frame(Server, FINAL | CLOSE, &[0; 126]), Unmeasured::CorruptFraming),
        ("", compressed(b"\0"), Unmeasured::UnknownEncoding),
        (EXTENSIONS[1], compressed(&[0xff; 9]), Unmeasured::CorruptEncoding),
    ] {
        let mut socket = TestSocket::with(RESPONSES, TIGHT, extensions);
        socket.client(0, create()).read(50, Server, &wire).client(60, create()).tick(9000);
        assert_eq!((socket.records().len(), socket.turn(0).results.to_vec()), (1, vec![None; 6]));
        assert_eq!(
            [socket.records()[0].unmeasured, socket.end(9000).unmeasured],
            [Some(reason); 2]
        );
    }
}

#[test]
fn a_decompression_bomb_is_read_a_little_at_a_time_and_only_up_to_a_limit() {
    let mut deflater = deflater();
    let [first, next] = [(); 2]
        .map(|()| [deflate(&mut deflater, &[b' '; 1 << 20]), vec![0, 0, 0xff, 0xff]].concat());
    let wire = frame(Client, FINAL | COMPRESSED | TEXT, &[first, next.repeat(70)].concat());
    let (mut socket, mut calls) = (TestSocket::with(RESPONSES, TIGHT, EXTENSIONS[1]), 0);
    let mut input = &wire[..];
    while !input.is_empty() {
        socket.reader.read(Client, &mut input, start_time(), &mut (64 << 10), &mut |event| {
            socket.requests.handle(0, event)
        });
        calls += 1;
    }
    assert!(calls > 200, "{calls}");
    assert_eq!(socket.end(0).unmeasured, Some(Unmeasured::DecodeLimit));
}

#[test]
fn a_sender_may_end_its_deflate_stream_with_each_message() {
    let mut socket = TestSocket::with(RESPONSES, TIGHT, EXTENSIONS[1]);
    socket.client(0, create());
    for message in [text_delta(), completed()] {
        let mut payload = Vec::with_capacity(1000);
        deflater()
            .compress_vec(message.to_string().as_bytes(), &mut payload, FlushCompress::Finish)
            .unwrap();
        socket.read(
            100,
            Server,
            &frame(Server, FINAL | COMPRESSED | TEXT, &[&payload[..], &[0]].concat()),
        );
    }
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100))]);
}

#[test]
fn a_socket_cannot_be_closed_in_the_middle_of_a_message() {
    let mut socket = TestSocket::new(RESPONSES);
    for (sender, opcode) in [(Client, TEXT), (Server, TEXT)] {
        assert!(!socket.read(0, sender, &frame(sender, opcode, b"{")).reader.can_close_now());
        assert!(socket.read(0, sender, &frame(sender, FINAL, b"}")).reader.can_close_now());
    }
}

#[test]
fn a_message_may_refer_back_to_one_that_ended_with_a_final_block() {
    // RFC 7692 has a zero byte after a final block, and some senders leave it out.
    for ending in [&[0][..], &[]] {
        let mut socket = TestSocket::with(RESPONSES, TIGHT, "permessage-deflate");
        socket.client(0, create());
        let mut earlier = Vec::new();
        for message in [text_delta(), text_delta(), completed()].map(|message| message.to_string())
        {
            // A stream that begins with the earlier messages has them in its window.
            let (mut stream, mut payload) =
                (Compress::new(Compression::best(), false), Vec::with_capacity(1000));
            deflate(&mut stream, &earlier);
            stream.compress_vec(message.as_bytes(), &mut payload, FlushCompress::Finish).unwrap();
            assert!(earlier != message.as_bytes() || payload.len() < message.len() / 2);
            socket.read(
                100,
                Server,
                &frame(Server, FINAL | COMPRESSED | TEXT, &[&payload, ending].concat()),
            );
            earlier.extend(message.bytes());
        }
        let record = &socket.records()[0];
        assert_eq!(
            (record.outcome, record.token_events, record.unmeasured),
            (Outcome::Ok, Some(2), None)
        );
    }
}
