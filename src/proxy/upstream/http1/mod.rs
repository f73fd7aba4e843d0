//! HTTP/1.1 connections to an upstream.
//!
//! hyper keeps about 23 KiB of buffers for a connection, and has no way to shrink them. So it has a
//! connection only while it is needed, as an [`Http1Connection`]. During a relayed body and after a
//! short time in the pool, the connection is an [`Http1Socket`].

mod connection;
mod idle;
mod inline_waker;
mod socket;
mod task;

pub use connection::Http1Connection;
pub use idle::IdleHttp1;
pub use socket::Http1Socket;
pub use task::Http1Task;
