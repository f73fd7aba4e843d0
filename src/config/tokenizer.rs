//! The tokenizer that counts a route's output where the provider gives no usage.

use std::fmt;
use std::path::Path;

use tiktoken_rs::CoreBPE;

use super::sources::Sources;

pub enum Tokenizer {
    BuiltIn(&'static CoreBPE),
    File(Box<tokenizers::Tokenizer>),
}

impl Tokenizer {
    /// `given` is the name of a built-in encoding, or a path.
    pub(super) fn load(given: &str, sources: &Sources) -> Result<Self, String> {
        match given {
            "o200k_base" => Ok(Self::BuiltIn(tiktoken_rs::o200k_base_singleton())),
            "cl100k_base" => Ok(Self::BuiltIn(tiktoken_rs::cl100k_base_singleton())),
            path => {
                let path = sources.resolve(path);
                Self::from_file(&path).map_err(|error| {
                    format!(
                        "cannot load {} ({error}): write `o200k_base`, `cl100k_base` or the path of a tokenizer.json",
                        path.display()
                    )
                })
            }
        }
    }

    fn from_file(path: &Path) -> tokenizers::Result<Self> {
        let mut tokenizer = tokenizers::Tokenizer::from_file(path)?;
        // Some files turn on padding and truncation, which would make every count the same.
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(Self::File(Box::new(tokenizer)))
    }

    pub fn count(&self, text: &str) -> Option<usize> {
        match self {
            Self::BuiltIn(encoding) => Some(encoding.encode_ordinary(text).len()),
            Self::File(tokenizer) => Some(tokenizer.encode_fast(text, false).ok()?.len()),
        }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tokenizer").finish_non_exhaustive()
    }
}
