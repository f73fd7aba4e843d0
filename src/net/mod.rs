//! Sockets, TLS and the lag monitor, for the proxy, the admin listener, `probe` and `demo`.

mod connector;
mod lag;
mod listener;
mod transport;

pub use connector::{Connected, connect, describe_error, response_error};
pub use lag::{LagMonitor, Tick};
pub use listener::{BindError, accept, bind, close_listener};
pub use transport::{MAX_BUFFER_BYTES, Transport};
