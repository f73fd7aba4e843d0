//! What follows a response's head: its body, or a WebSocket's bytes in both directions.
//!
//! A [`ChunkedRelay`] takes the usual stream. Any other body goes through hyper, as a
//! [`ResponseBody`]. Both report the same events to the request.

mod chunked;
mod response_body;
mod websocket;
mod write;

pub use chunked::{ChunkedRelay, RelayedBody};
pub use response_body::ResponseBody;
pub use websocket::Tunnel;

/// One TLS record. The buffer is on the stack, so all of a worker's streams use the same memory.
const READ_BYTES: usize = 16 << 10;
