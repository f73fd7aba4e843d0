//! Sockets, their descriptors, TLS and the lag monitor, for every listener and client here.

mod connector;
mod descriptors;
mod host;
mod lag;
mod listener;
mod tcp;
mod transport;

use std::pin::pin;
use std::task::{Context, Poll};

pub use connector::{ConnectError, Connected, Connector, describe_error};
pub use descriptors::{DescriptorBudget, DescriptorPermit};
pub use host::{is_local_name, requested_host};
pub use lag::{LagMonitor, TICK_INTERVAL};
pub use listener::{BindError, accept, bind, close_listener};
pub use tcp::has_unread_bytes;
pub use transport::{MAX_BUFFER_BYTES, Transport, is_reset};

/// Pending, and wakes the task once the runtime has checked its sockets and run its other tasks.
/// A task that only wakes itself would run dozens of times between two such checks.
pub fn poll_yield(cx: &mut Context) -> Poll<()> {
    pin!(tokio::task::yield_now()).poll(cx)
}
