//! JSON parsing that tolerates unexpected types, and takes bounded memory.

mod abridger;
mod extractor;
mod scanner;
mod view;

pub use extractor::FieldExtractor;
pub use scanner::{Boundary, JsonScanner};
pub use view::{FieldNames, Json, is_proto_key, utf8_lossy};
