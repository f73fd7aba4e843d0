//! The part of the config that a request is timed and judged by.

use std::time::Duration;

use crate::config::{Class, PathRules, Route};
use crate::measure::{MemoryBudget, Operation};

/// Separate from [`Route`], because unrouted requests and probe requests need a policy too.
pub struct Policy {
    pub route: String,
    pub path_prefix: String,
    pub path_rules: PathRules,
    /// The default class, and then the others in the order in which they are matched.
    pub classes: Vec<Class>,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub client_timeout: Duration,
    pub has_tokenizer: bool,
    /// Treat every request as asking for a stream, whatever its path or body. `probe` sets this.
    pub assume_stream: bool,
    pub memory_budget: MemoryBudget,
}

impl Policy {
    pub(super) const DEFAULT_CLASS: usize = 0;

    /// No SLOs, and no timeout that would ever pass.
    pub fn unlimited(route: &str) -> Self {
        /// Unlike `Duration::MAX`, it can be added to an `Instant`.
        const NEVER: Duration = Duration::from_hours(100 * 365 * 24);
        Self {
            route: route.to_owned(),
            path_prefix: String::new(),
            path_rules: PathRules::default(),
            classes: vec![Class::default()],
            connect_timeout: NEVER,
            idle_timeout: NEVER,
            client_timeout: NEVER,
            has_tokenizer: false,
            assume_stream: false,
            memory_budget: MemoryBudget::default(),
        }
    }

    pub fn for_route(route: &Route, client_timeout: Duration, memory_budget: MemoryBudget) -> Self {
        Self {
            route: route.name.clone(),
            path_prefix: route.path_prefix.clone(),
            path_rules: route.path_rules.clone(),
            classes: route.all_classes().cloned().collect(),
            connect_timeout: route.connection.connect_timeout,
            idle_timeout: route.idle_timeout,
            client_timeout,
            has_tokenizer: route.tokenizer.is_some(),
            assume_stream: false,
            memory_budget,
        }
    }

    /// The operation that the policy itself gives to requests for this path, if any.
    pub(super) fn operation_of(&self, path: &str) -> Option<Operation> {
        if self.assume_stream {
            return Some(Operation::Generate);
        }
        self.path_rules.operation_of(path.strip_prefix(&self.path_prefix)?)
    }

    /// The index of a model's class.
    pub(super) fn class_of(&self, model: &str) -> usize {
        self.classes.iter().position(|class| class.matches(model)).unwrap_or(Self::DEFAULT_CLASS)
    }
}
