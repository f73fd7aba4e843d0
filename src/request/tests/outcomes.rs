//! Each row of the table of outcomes.

use super::*;
use crate::measure::GapEndedBy;

/// The outcome of a stream that has these chunks, and is then ended by `last`.
fn stream(chunks: &[&str], last: Event) -> Outcome {
    let mut request = TestRequest::new("");
    request.send(STREAM).head(5, 200).chunk(10, &chunks.concat());
    request.end(20, last).outcome
}

/// The status and the outcome of a request that fails before it has a response.
fn failure(error: RequestError) -> (Option<u16>, Outcome) {
    let record = TestRequest::new("").read_body(STREAM).end(5, Event::Error(error));
    (record.status, record.outcome)
}

#[test]
fn ok_is_a_complete_response_or_a_client_that_left_after_the_finish_reason() {
    assert_eq!(stream(&[WORD, DONE], Event::ResponseEnd), Outcome::Ok);
    assert_eq!(stream(&[WORD, FINISH], Event::ResponseEnd), Outcome::Ok);
    assert_eq!(stream(&[WORD, FINISH], Event::ClientDisconnected), Outcome::Ok);
    for status in [204, 307] {
        let record = TestRequest::new("").send(STREAM).head(5, status).end(5, Event::ResponseEnd);
        assert_eq!((record.status, record.outcome), (Some(status), Outcome::Ok));
    }
}

#[test]
fn a_response_that_could_not_be_read_is_ok_if_it_is_complete() {
    let mut head = response_head(200);
    head.headers.insert("content-encoding", "lzma".parse().unwrap());
    let mut request = TestRequest::new("");
    request.send(STREAM).on(5, Event::ResponseHead(&head)).chunk(10, WORD);
    assert_eq!(request.end(10, Event::ResponseEnd).outcome, Outcome::Ok);
}

#[test]
fn http_error_is_a_status_of_400_or_more_however_its_body_ends() {
    for last in [Event::ResponseEnd, Event::ResponseBodyFailed, Event::ClientDisconnected] {
        let record = TestRequest::new("").send(STREAM).head(5, 400).end(9, last);
        assert_eq!((record.status, record.outcome), (Some(400), Outcome::HttpError));
    }
}

#[test]
fn stream_error_is_an_error_event_whatever_follows() {
    assert_eq!(stream(&[WORD, ERROR, DONE], Event::ResponseEnd), Outcome::StreamError);
    assert_eq!(stream(&[ERROR], Event::ResponseBodyFailed), Outcome::StreamError);
    assert_eq!(stream(&[ERROR], Event::ClientDisconnected), Outcome::StreamError);
}

#[test]
fn truncated_is_a_broken_connection_or_a_known_dialect_with_no_end() {
    assert_eq!(stream(&[WORD], Event::ResponseBodyFailed), Outcome::Truncated);
    assert_eq!(stream(&[WORD], Event::ResponseEnd), Outcome::Truncated);
}

#[test]
fn client_cancelled_is_a_disconnect_in_any_phase() {
    assert_eq!(stream(&[WORD], Event::ClientDisconnected), Outcome::ClientCancelled);
    let connecting = TestRequest::new("").end(5, Event::ClientDisconnected);
    let awaiting_head = TestRequest::new("").send(STREAM).end(5, Event::ClientDisconnected);
    for record in [connecting, awaiting_head] {
        assert_eq!((record.status, record.outcome), (None, Outcome::ClientCancelled));
    }
}

#[test]
fn a_failure_that_follows_a_broken_upload_is_the_clients() {
    let record = TestRequest::new("").end(5, Event::RequestBodyFailed);
    assert_eq!((record.status, record.outcome), (Some(400), Outcome::ClientCancelled));

    let mut request = TestRequest::new("");
    request.connect(0).on(5, Event::RequestBodyFailed);
    let record = request.end(6, Event::Error(RequestError::UpstreamFailed("reset".into())));
    assert_eq!((record.status, record.outcome), (Some(400), Outcome::ClientCancelled));
    assert!(request.request.error().unwrap().is_clients_fault());

    let mut request = TestRequest::new("");
    let record = request
        .connect(0)
        .head(1, 200)
        .on(5, Event::RequestBodyFailed)
        .end(6, Event::ResponseBodyFailed);
    assert_eq!((record.status, record.outcome), (Some(200), Outcome::ClientCancelled));
}

#[test]
fn timeout_is_the_connect_timeout_or_the_idle_timeout() {
    let day = 86_400_000;
    let connecting = TestRequest::new("").read_body(STREAM).end(day, Event::Tick);
    let streaming = TestRequest::new("").send(STREAM).head(5, 200).end(day, Event::Tick);
    assert_eq!([connecting.outcome, streaming.outcome], [Outcome::Timeout; 2]);
}

#[test]
fn upstream_failed_is_no_connection_or_no_valid_response() {
    use RequestError::{UpstreamFailed, UpstreamTls, UpstreamUnreachable};
    for error in [UpstreamUnreachable, UpstreamTls, UpstreamFailed] {
        assert_eq!(failure(error("cause".into())), (Some(502), Outcome::UpstreamFailed));
    }
}

#[test]
fn rejected_is_any_refusal_by_the_proxy() {
    for (error, status) in [
        (RequestError::NoRoute, 404),
        (RequestError::BadPath, 400),
        (RequestError::ConnectMethod, 405),
        (RequestError::Overloaded(1), 503),
        (RequestError::OutOfDescriptors, 503),
    ] {
        assert_eq!(failure(error), (Some(status), Outcome::Rejected));
    }
}

#[test]
fn shutdown_is_a_request_that_was_open_when_the_drain_ended() {
    assert_eq!(stream(&[WORD], Event::Shutdown), Outcome::Shutdown);
    assert_eq!(
        TestRequest::new("").send(STREAM).end(5, Event::Shutdown).outcome,
        Outcome::Shutdown
    );
}

#[test]
fn the_gap_before_the_end_counts_only_if_the_stream_ended_badly() {
    let max_gap = |last_chunk, last| {
        let mut request = TestRequest::new("");
        request.send(STREAM).head(5, 200).chunk(100, WORD).chunk(110, WORD).chunk(120, WORD);
        let record = request.chunk(120, last_chunk).end(5120, last);
        record.max_gap.zip(record.max_gap_ended_by)
    };
    assert_eq!(max_gap("", Event::ClientDisconnected), Some((ms(5000), GapEndedBy::End)));
    assert_eq!(max_gap(DONE, Event::ResponseEnd), Some((ms(10), GapEndedBy::Answer)));
}
