//! The times, the model and the class in a record.

use super::*;
use crate::record::PhaseOffsets;

const CLASSES: &str = "classes: [{name: deep, models: ['m*']}]";

#[test]
fn a_slow_upload_is_left_out_of_the_latencies_and_kept_in_the_offsets() {
    let mut request = TestRequest::new("");
    request.on(0, Event::ConnectStarted).on(30, Event::Connected { peer: None, is_reused: false });
    request.on(40, Event::UploadWaiting).on(1040, Event::RequestBodyChunk(STREAM.as_bytes()));
    request.on(1040, Event::RequestBodyClosed).on(1040, Event::UploadProgress { is_last: true });
    request.head(1100, 200).chunk(1500, WORD).chunk(1520, WORD).chunk(1600, WORD).chunk(1600, DONE);
    let record = request.end(1610, Event::ResponseEnd);

    let at = |time| Some(ms(time));
    let RequestRecord { connect, request_sent, headers, ttft, max_gap, .. } = record;
    assert_eq!([connect, request_sent, headers, ttft, max_gap], [30, 40, 100, 500, 80].map(at));
    assert_eq!((record.client_upload, record.duration), (ms(1000), ms(600)));
    let offsets = PhaseOffsets {
        connected: at(30),
        request_sent: at(1040),
        headers: at(1100),
        first_chunk: at(1500),
        first_token: at(1500),
        first_answer: at(1500),
        max_gap_start: at(1520),
        end: ms(1610),
    };
    assert_eq!(record.offsets, offsets);
}

#[test]
fn an_upstream_that_streams_without_the_rest_of_the_body_was_not_waiting_for_it() {
    let mut request = TestRequest::new("");
    request.connect(0).on(0, Event::UploadWaiting).head(5, 200).chunk(700, WORD);
    let record =
        request.on(700, Event::UploadWaiting).chunk(900, DONE).end(950, Event::ResponseEnd);
    assert_eq!((record.ttft, record.client_upload), (Some(ms(700)), Duration::ZERO));
}

#[test]
fn a_model_is_accepted_only_by_a_2xx() {
    let models = |status| {
        let mut request = TestRequest::new(CLASSES);
        assert_eq!(request.send(STREAM).head(5, status).end(5, Event::ResponseEnd).class, "deep");
        request.models
    };
    assert_eq!(models(404), ["m in class 1"]);
    assert_eq!(models(200), ["m in class 1", "m accepted"]);
}

#[test]
fn the_response_names_the_model_only_if_the_request_has_not() {
    let named = WORD.replace("{\"choices", "{\"model\":\"m-served\",\"choices");
    let mut request = TestRequest::new(CLASSES);
    let record = request.send("{}").head(5, 200).chunk(9, &named).end(9, Event::ResponseEnd);
    assert_eq!((record.model.as_str(), record.class.as_str()), ("m-served", "default"));
    assert_eq!(request.models, ["m-served in class 0", "m-served accepted"]);

    let mut head_first = TestRequest::new(CLASSES);
    head_first.connect(0).head(0, 200).read_body(STREAM).chunk(9, &named);
    assert_eq!(head_first.end(9, Event::ResponseEnd).model, "m");
    assert_eq!(head_first.models, ["m in class 1", "m accepted"]);
}

#[test]
fn an_error_response_has_its_paths_dialect_and_its_client_wait() {
    let mut request = TestRequest::new("");
    request.send(STREAM).head(5, 503).chunk(5, WORD).on(5, Event::ChunkQueued);
    let record = request.on(905, Event::ClientReady).end(905, Event::ResponseEnd);
    assert_eq!((record.dialect.as_deref(), record.client_wait), (Some("openai-chat"), ms(900)));
    assert_eq!((record.ttft, record.streamed, record.unmeasured), (None, false, None));
    assert_eq!(TestRequest::new("").send(STREAM).end(5, Event::ClientDisconnected).dialect, None);
}
