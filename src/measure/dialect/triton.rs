//! NVIDIA Triton. Its events need no dialect, but its path names the model.

use super::{Dialect, GenAiNames};

pub static DIALECT: Dialect = Dialect {
    name: "triton",
    gen_ai: GenAiNames::text_completion(None),
    housekeeping_suffixes: &["/ServerLive", "/ServerReady", "/ModelReady", "/ModelMetadata"],
    model_in_path: |path| Some(path.split_once("/v2/models/")?.1.split_once('/')?.0),
    ..Dialect::DEFAULTS
};
