//! JSON parsing that tolerates unexpected types, and takes bounded memory.

mod extractor;
mod scanner;
mod view;

pub use extractor::FieldExtractor;
pub use scanner::{Boundary, JsonScanner};
pub use view::{Json, utf8_lossy};
