//! How a socket's handshake fails, and how the socket and its open turns end.

use super::*;
use crate::record::RequestTransport;

#[test]
fn the_end_of_a_socket_decides_its_outcome_and_that_of_its_open_and_queued_turns() {
    use Outcome::*;
    type End = fn(&mut TestSocket) -> &mut TestSocket;
    let cases: [(End, _, _, _); 7] = [
        (|socket| socket.close(200, Server, 1000, ""), Ok, Truncated, Some("incomplete_response")),
        (
            |socket| socket.read(200, Server, &[FINAL | CLOSE, 0]),
            Ok,
            Truncated,
            Some("incomplete_response"),
        ),
        (
            |socket| socket.close(200, Server, 1011, "secret"),
            StreamError,
            StreamError,
            Some("close_1011"),
        ),
        (|socket| socket.disconnect(200, Server, true), Truncated, Truncated, Some("reset")),
        (|socket| socket.disconnect(200, Server, false), Truncated, Truncated, Some("reset")),
        (|socket| socket.close(200, Client, 1011, ""), Ok, ClientCancelled, None),
        (|socket| socket.disconnect(200, Client, false), ClientCancelled, ClientCancelled, None),
    ];
    for (end, of_socket, of_turns, error_type) in cases {
        let mut socket = TestSocket::new(RESPONSES);
        end(socket.client(0, create()).client(0, create()).server(100, text_delta()));
        socket.disconnect(210, Client, true).disconnect(210, Server, true);
        assert_eq!(socket.results(), [(of_turns, Some(100)), (of_turns, None)]);
        assert_eq!(socket.records()[0].error_type.as_deref(), error_type);
        let record = socket.end(210);
        assert_eq!((record.operation, record.outcome), (Operation::Other, of_socket));
    }
}

#[test]
fn a_socket_that_is_not_in_frames_has_failed_only_if_its_connection_has() {
    for (is_error, outcome) in [(false, Outcome::Ok), (true, Outcome::Truncated)] {
        let mut socket = TestSocket::new("/feed");
        let record = socket.read(0, Server, &[0xff; 20]).disconnect(10, Server, is_error).end(10);
        assert_eq!((record.outcome, record.unmeasured), (outcome, None));
    }
}

#[test]
fn a_handshake_that_the_service_fails_is_a_failed_generation() {
    let start = |target| handshake(target, Rc::new(policy(TIGHT)));
    for (target, status, is_generation, result) in [
        (REALTIME, 503, true, Some(SloResult::Error)),
        (REALTIME, 429, true, Some(SloResult::Throttled)),
        (REALTIME, 404, true, None),
        (REALTIME, 302, true, Some(SloResult::Error)),
        (REALTIME, 200, true, Some(SloResult::Error)),
        (REALTIME, 307, false, None),
        ("/v1/live/sessions?model=voice", 404, true, None),
        ("/v1/realtime/translations?model=voice", 404, true, None),
        ("/v1beta/interactions/live?model=voice", 404, true, None),
        ("/v1/responses?model=voice", 503, true, Some(SloResult::Error)),
        (RESPONSES, 426, false, None),
        (RESPONSES, 501, false, None),
        ("/feed", 503, false, None),
    ] {
        let mut request = start(target);
        let record = request.json_head(10, status).chunk(10, "{}").end(10, Event::ResponseEnd);
        assert_eq!(request.results.each[Slo::Ttft], result, "{target} {status}");
        assert_eq!(record.operation.is_inference(), is_generation, "{target} {status}");
        assert_eq!(
            (record.model == "voice", record.transport),
            (is_generation, RequestTransport::WebSocket)
        );
    }
    let record = start(RESPONSES).end(900, Event::ClientDisconnected);
    assert_eq!((record.operation, record.slo_missed), (Operation::Generate, vec![Slo::Ttft]));
}

#[test]
fn a_slow_client_is_kept_out_of_a_turns_numbers() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).server(100, text_delta()).server(120, text_delta());
    let turn = socket.requests.turns.values_mut().next().unwrap();
    assert!(!turn.on(120, Event::ChunkQueued).on(5000, Event::Tick).is_stalled);
    turn.on(5120, Event::ClientReady);
    let record = &socket.server(5120, text_delta()).server(5120, completed()).records()[0];
    assert_eq!((record.client_wait, record.max_gap), (ms(5000), Some(ms(20))));
    assert_eq!(record.slo_missed, []);
}
