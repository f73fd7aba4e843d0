//! HTTP/2 to an upstream.
//!
//! Many requests share a [`connection`], so a fault in one costs many. Three things limit that:
//!
//! - A connection that is silent gets a ping. If that goes unanswered, it takes no new request,
//!   and later it is closed. See [`health`].
//! - A request that the upstream refuses, by GOAWAY or `REFUSED_STREAM`, did not run. It is sent
//!   again from a bounded copy. See [`replay`].
//! - Requests that find no connection wait for a new one together. See [`pool`].

mod pool;

mod stream;

mod connection;

mod health;
mod io;
mod replay;

pub use connection::Http2Connection;
pub use health::ConnectionHealth;
pub use pool::{Http2Pool, Opened, Opening};
pub use stream::Http2Stream;
