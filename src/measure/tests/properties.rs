//! What must hold for any input, and for any way that the network splits it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use sse_core::{SseDecoder, SseEvent};

use super::encodings::{CODECS, compress};
use super::*;
use crate::measure::framing::{Frame, Framer, Framing};
use crate::measure::memory::MAX_EVENT_BYTES;

const FRAMINGS: [(&str, Framing); 4] = [
    (SSE, Framing::Sse),
    ("application/x-ndjson", Framing::Lines),
    ("application/json", Framing::Array),
    (AWS, Framing::Aws),
];

fn split<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut bounds: Vec<_> =
        cuts.iter().map(|cut| cut.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    bounds.sort_unstable();
    bounds.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

fn cuts() -> impl Strategy<Value = Vec<Index>> {
    vec(any::<Index>(), 0..40)
}

/// Random bytes, mostly made of what the parsers look for.
fn parser_noise() -> impl Strategy<Value = Vec<u8>> {
    let words = [
        "data:",
        "event:",
        "error",
        "\n",
        "\r",
        "\n\n",
        " ",
        ":",
        ",",
        "{",
        "}",
        "[",
        "]",
        "\"",
        "\\",
        "\u{feff}",
        "\"model\":",
        "\"stream\":true",
        "[DONE]",
        WORD,
        THOUGHT,
    ];
    let mut chunks = words.map(Vec::from).to_vec();
    chunks.push(aws_event("contentBlockDelta", r#"{"delta":{"text":"a"}}"#));
    vec(prop_oneof![9 => select(chunks), 1 => vec(any::<u8>(), 1..4)], 0..60)
        .prop_map(|chunks| chunks.concat())
}

/// A well-formed body with one token event for each text.
fn body(framing: Framing, texts: &[String]) -> Vec<u8> {
    let texts = texts.iter().map(|text| serde_json::json!({"text": text}));
    let events = texts
        .clone()
        .map(|part| format!(r#"{{"candidates":[{{"content":{{"parts":[{part}]}}}}]}}"#));
    match framing {
        Framing::Sse => {
            events.map(|event| format!(": x\r\ndata:{event}\r\n\r\n")).collect::<String>().into()
        }
        Framing::Lines => events.map(|event| event + "\n").collect::<String>().into(),
        Framing::Array => format!("[{}]", events.collect::<Vec<_>>().join("\n,")).into(),
        Framing::Aws => texts
            .flat_map(|part| aws_event("contentBlockDelta", &format!(r#"{{"delta":{part}}}"#)))
            .collect(),
    }
}

fn measure(headers: &[(&str, &str)], chunks: &[&[u8]]) -> (Measurements, Vec<Observation>) {
    let options = MeasureOptions { keep_text: true, ..MeasureOptions::default() };
    let mut response = TestResponse::with(&request_info("/", STREAM), headers, options);
    for chunk in chunks {
        response.read(1.0, chunk);
    }
    (response.end(), response.observed)
}

pub(super) fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_split_of_a_stream_gives_all_of_its_tokens(texts in vec(".{1,12}", 1..8), cuts in cuts()) {
        for (content_type, framing) in FRAMINGS {
            let (headers, body) = ([("content-type", content_type)], body(framing, &texts));
            let whole = measure(&headers, &[&body]);
            prop_assert_eq!(whole.0.token_events, Some(texts.len() as u64));
            prop_assert_eq!(whole.0.uncounted_text.clone(), Some(texts.concat()));
            prop_assert_eq!(&measure(&headers, &split(&body, &cuts)), &whole);
            prop_assert_eq!(&measure(&headers, &body.chunks(1).collect::<Vec<_>>()), &whole);
        }
    }

    #[test]
    fn any_split_of_a_compressed_stream_does_too(
        texts in vec(".{1,12}", 1..8),
        (codec, encoding) in select(CODECS.to_vec()),
        cuts in cuts(),
    ) {
        let packed = compress(codec, &[&body(Framing::Sse, &texts)]).concat();
        let (measured, _) = measure(&[("content-encoding", encoding)], &split(&packed, &cuts));
        prop_assert_eq!((measured.uncounted_text, measured.unmeasured), (Some(texts.concat()), None));
    }

    #[test]
    fn arbitrary_bytes_give_the_same_however_split_and_no_panic(bytes in parser_noise(), cuts in cuts()) {
        for (content_type, _) in FRAMINGS {
            let headers = [("content-type", content_type)];
            let whole = measure(&headers, &[&bytes]);
            prop_assert_ne!(whole.0.unmeasured, Some(Unmeasured::InternalError));
            prop_assert_eq!(measure(&headers, &split(&bytes, &cuts)), whole);
        }
        for (_, encoding) in CODECS {
            let (measured, _) = measure(&[("content-encoding", encoding)], &split(&bytes, &cuts));
            prop_assert_ne!(measured.unmeasured, Some(Unmeasured::InternalError));
        }
    }

    #[test]
    fn sse_agrees_with_another_parser(
        words in vec(select(vec!["data", "event", "id", ":", ": ", " ", "x", "\n", "\r", "\r\n"]), 0..30),
        cuts in cuts(),
    ) {
        let text = words.concat();
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        let mut framer = Framer::new(Framing::Sse, MemoryBudget::default());
        for chunk in split(text.as_bytes(), &cuts) {
            let mut keep = |frame: Frame| if let Frame::Event { data, .. } = frame { ours.push(data.to_vec()) };
            framer.feed(chunk, &mut keep).unwrap();
        }
        let (mut decoder, mut rest) = (SseDecoder::new(), text.as_bytes());
        while let Some(event) = decoder.next(&mut rest) {
            if let Ok(SseEvent::Message(message)) = event {
                theirs.push(message.data.as_bytes().to_vec());
            }
        }
        prop_assert_eq!(ours, theirs);
    }

    #[test]
    fn the_request_scanner_finds_the_model_around_any_file_in_a_form(
        file in vec(select(vec!["\r\n", "-", "--edg", "edge", "name=\"model\"", "x"]), 0..400), model in "[a-z]{1,40}", cuts in cuts(),
    ) {
        // A client picks a boundary that is not in its files.
        let file = format!("x{}", file.concat()).replace("--edge", "--edg.").repeat(20);
        let part = |name, value| format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
        let body = [part("file", &file), part("model", &model), part("file", &file)].concat() + "--edge--\r\n";
        let mut scanner = scanner(&[("content-type", "multipart/form-data; boundary=edge")]);
        split(body.as_bytes(), &cuts).into_iter().for_each(|chunk| scanner.feed(chunk));
        prop_assert_eq!(scanner.info("/", "").model, Some(model));
    }

    #[test]
    fn the_request_scanner_finds_the_model_around_any_prompt(
        prompt in r#"(["\\\n]{0,2}[a-z,}é]{0,70}){0,12}"#, model in ".{1,40}", noise in parser_noise(), cuts in cuts(),
    ) {
        let scan = |chunks: Vec<&[u8]>| {
            let mut scanner = scanner(&[]);
            chunks.into_iter().for_each(|chunk| scanner.feed(chunk));
            scanner.info(CHAT, "")
        };
        let body = format!("{:#}", serde_json::json!({"a": [{"b": prompt}], "model": model, "stream": true}));
        let found = scan(split(body.as_bytes(), &cuts));
        prop_assert_eq!((found.model, found.stream_requested), (Some(model), true));
        let noise = [b"{", &noise[..]].concat();
        prop_assert_eq!(scan(split(&noise, &cuts)), scan(vec![&noise]));
    }
}

#[test]
fn an_endless_event_takes_no_more_than_the_largest_one_in_any_framing() {
    let huge = aws_event("chunk", &"x".repeat(2 * MAX_EVENT_BYTES));
    let openings: [&[u8]; 4] = [b"data: ", b"{\"", b"[{\"", &huge[..12]];
    for ((_, framing), opening) in FRAMINGS.into_iter().zip(openings) {
        // Had the framer asked for more than this, it would give `MemoryLimit` as its reason.
        let mut framer = Framer::new(framing, MemoryBudget::new(MAX_EVENT_BYTES));
        let filler = if framing == Framing::Aws { &huge[12..] } else { &huge[100..huge.len() - 4] };
        let closing: &[u8] = if framing == Framing::Aws { b"" } else { b"\"}\n\n" };
        let mut skipped = Vec::new();
        for chunk in [opening].into_iter().chain(filler.chunks(1 << 16)).chain([closing]) {
            let mut note = |frame: Frame| {
                if frame != Frame::Ping {
                    skipped.push(frame == Frame::Skipped(Unmeasured::OversizedEvent));
                }
            };
            framer.feed(chunk, &mut note).unwrap();
        }
        assert_eq!(skipped, [true], "{framing:?}");
    }
}
