//! JSON as measuring needs it: lenient about shape, and in bounded memory.

mod digest;
mod nesting;
mod view;

pub use digest::Digest;
pub use nesting::{Nesting, Stop};
pub use view::{Json, lossy};
