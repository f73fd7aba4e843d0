//! A WebSocket must give the same events however it is split, and each turn must start and end once.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::header_map;
use crate::measure::{
    Arrival, MeasureOptions, MemoryBudget, RequestInfo, ResponseObserver, Sender, SocketEvent,
    SocketReader, TurnEvent, Unmeasured,
};

const PATHS: [&str; 3] = ["/responses", "/realtime", "/BidiGenerateContent"];
const EXTENSIONS: [&str; 3] =
    ["permessage-deflate", "", "permessage-deflate; server_no_context_takeover"];

/// `parts` are bytes as they came over the wire, each with whether they are the client's.
pub fn check_websocket(choice: usize, parts: &[(bool, Vec<u8>)]) {
    let read = |chunk| read(PATHS[choice % 3], EXTENSIONS[choice / 3 % 3], parts, chunk);
    assert_eq!(read(1 + choice % 7), read(usize::MAX));
}

/// Returns each event, and the measurements of each turn, as text.
fn read(
    path: &str,
    extensions: &'static str,
    parts: &[(bool, Vec<u8>)],
    chunk: usize,
) -> Vec<String> {
    let (budget, headers) =
        (MemoryBudget::default(), header_map(&[("sec-websocket-extensions", extensions)]));
    let handshake = RequestInfo::for_handshake(path, "").unwrap();
    let mut reader = SocketReader::new(&handshake, &headers, &budget);
    let (mut seen, mut open) = (Vec::new(), BTreeMap::new());
    let mut emit = |event: SocketEvent| match event {
        SocketEvent::TurnStarted(turn, info) => {
            seen.push(format!("{turn:?} {:?} {}", info.model, info.body_bytes));
            let observer =
                ResponseObserver::for_turn(&info, MeasureOptions::default(), budget.clone());
            assert!(open.insert(turn, observer).is_none());
        }
        SocketEvent::Turn(turn, TurnEvent::Message(message) | TurnEvent::Error(message)) => {
            open.get_mut(&turn).unwrap().feed_message(message, Arrival::default(), &mut |_| {});
        }
        SocketEvent::Turn(turn, event) if event.ends_turn() => {
            let measured =
                open.remove(&turn).unwrap().finish(true, Arrival::default(), &mut |_| {});
            assert_ne!(measured.unmeasured, Some(Unmeasured::InternalError));
            seen.push(format!("{turn:?} {event:?} {measured:?}"));
        }
        event => seen.push(format!("{event:?}")),
    };
    let now = Instant::now();
    for (is_client, bytes) in parts {
        let sender = if *is_client { Sender::Client } else { Sender::Server };
        for mut input in bytes.chunks(chunk) {
            reader.read(sender, &mut input, now, &mut { usize::MAX }, &mut emit);
        }
    }
    reader.on_disconnect(Sender::Server, true, &mut emit);
    assert!(open.is_empty());
    seen
}
