//! What follows a response's head: its body, or a WebSocket's bytes in both directions.

mod response_body;
mod websocket;

pub use response_body::ResponseBody;
pub use websocket::Tunnel;
