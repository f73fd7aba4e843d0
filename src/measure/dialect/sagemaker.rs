//! AWS SageMaker. Its events hold raw chunks of the container's own stream, in any dialect.

use super::endpoint::{Endpoint, StreamMode};
use super::{Dialect, StreamEnd};

pub static DIALECT: Dialect = Dialect {
    name: "sagemaker",
    endpoints: &[Endpoint::new("/invocations-response-stream").streams(StreamMode::Always)],
    model_in_path,
    stream_end: StreamEnd::Unmarked,
    wrapper_events: &["PayloadPart"],
    ..Dialect::DEFAULTS
};

/// The endpoint's name serves as the model's.
fn model_in_path(path: &str) -> Option<&str> {
    let (endpoint, method) = path.split_once("/endpoints/")?.1.split_once('/')?;
    method.starts_with("invocations").then_some(endpoint)
}
