//! A route's patterns for which of its paths are inference.

use wildmatch::WildMatch;

use super::ValidationError;
use super::values::Text;
use crate::measure::Operation;

#[derive(Clone, Debug, Default)]
pub struct PathRules {
    ignore: Vec<WildMatch>,
    generate: Vec<WildMatch>,
}

impl PathRules {
    pub(super) fn new(ignore: &[Text], generate: &[Text]) -> Result<Self, ValidationError> {
        Ok(Self {
            ignore: patterns("ignore_paths", ignore)?,
            generate: patterns("generate_paths", generate)?,
        })
    }

    /// `path` is without the route's prefix. `None` means that no rule matches it.
    pub fn operation_of(&self, path: &str) -> Option<Operation> {
        let matches = |pattern: &WildMatch| {
            pattern.matches(path) || pattern.matches(path.trim_end_matches('/'))
        };
        if self.ignore.iter().any(matches) {
            Some(Operation::Other)
        } else {
            self.generate.iter().any(matches).then_some(Operation::Generate)
        }
    }
}

fn patterns(key: &str, given: &[Text]) -> Result<Vec<WildMatch>, ValidationError> {
    let parse = |pattern: &Text| match &**pattern {
        path if path.starts_with(['/', '*']) => Ok(WildMatch::new(path.trim_end_matches('/'))),
        other => Err(ValidationError::at(
            key,
            format!("`{other}` does not start with `/` or `*`: write a pattern like `/events/*`"),
        )),
    };
    given.iter().map(parse).collect()
}
