//! Takes HTTP/1.1 connections over from hyper, and lists all that the proxy assumes of hyper.
//!
//! hyper keeps about 25 KiB of buffers for each connection, and cannot shrink them. A stream lasts
//! long and needs none of them. So hyper handles only the heads of the usual stream:
//!
//! 1. hyper's client reads the upstream through an [`UpstreamIo`], which stops at the end of the
//!    response's head. hyper has then seen none of the body.
//! 2. The handler decides that the body can be relayed, and takes the upstream's socket back.
//! 3. It gives hyper's server the response with a [`RelayedBody`], which never yields anything.
//! 4. hyper's server writes the head to a [`CapturingIo`], which keeps it.
//! 5. The connection's task takes the client's socket back. The relay sends the head together with
//!    the first chunk, and moves the rest of the body.
//! 6. The next request on either socket starts a new hyper connection on it.
//!
//! For an HTTP/2 client, only the upstream's socket is taken, in steps 1 and 2. An idle connection
//! on either side is taken back too, with no head to keep.
//!
//! # What we assume of hyper
//!
//! hyper's documentation promises none of these. Each has a test in `tests.rs`, which runs hyper
//! alone, so an upgrade that breaks one fails with its name.
//!
//! | Assumption | What relies on it |
//! |---|---|
//! | The client returns a response once it has its head, and skips interim ones | Step 1 |
//! | The server writes a head whole while its body is pending, and frames such a body as chunked | Steps 3 to 5 |
//! | The server states in the head that it will close the connection, whatever its reason | [`EncodedHead::closes_connection`] |
//! | `into_parts` works in the middle of a message, and returns what was read and not parsed | Steps 2 and 5 |
//! | The server writes all that a body has given it before it waits for more, and discards that if the body fails | `Client::abort` |
//! | The server stops polling a body while its buffer is full | The waits for a client |
//! | The server sends `100 Continue` only when the request's body is polled | `RequestBody::discard` |
//! | The client drops a request's body once it has taken all of it | `MemoryPermit` |
//! | A body that says that it is over is dropped, and not polled again | `HyperBody`, `FrameTap` |
//! | When a client disconnects, the server drops the response's body | `RequestGuard` |
//! | The HTTP/2 server runs a stream in a task from its executor, and resets it if that is dropped | `StreamExecutor` |
//! | The HTTP/2 server keeps a chunk while flow control holds it back, and does not poll its body | `TrackedChunk`, and the waits for a client |

mod client;
#[cfg(test)]
mod tests;
mod upstream;

pub use client::{CapturingIo, EncodedHead, HeadCapture, RelayedBody};
pub use upstream::{IoState, ReadMode, UpstreamIo};
