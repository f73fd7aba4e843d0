//! What requests are grouped by.

use serde::{Serialize, Serializer};

use crate::config::UNKNOWN_VALUE;
use crate::measure::truncate_name;
use crate::metrics::{CacheUse, PromptLength};
use crate::record::RequestRecord;

#[derive(Clone, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum GroupBy {
    Route,
    Class,
    Model,
    PromptTokens,
    Cache,
    UpstreamAddr,
    TraceId,
    ServiceTier,
    #[strum(default)]
    Label(String),
}

impl GroupBy {
    /// The names of all that is not a label.
    pub const BUILT_IN: &str =
        "route, class, model, prompt_tokens, cache, upstream_addr, trace_id, service_tier";

    /// `class` is the record's class, as it is graded.
    pub(super) fn value_of(&self, record: &RequestRecord, class: &str) -> String {
        let value = match self {
            Self::Route => Some(record.route.as_str()),
            Self::Class => Some(class),
            Self::Model => Some(record.model.as_str()),
            Self::PromptTokens => record.input_tokens.map(|tokens| PromptLength::of(tokens).into()),
            Self::Cache => {
                record.input_tokens.map(|tokens| CacheUse::of(tokens, record.cached_tokens).into())
            }
            Self::UpstreamAddr => match record.upstream_addr {
                Some(address) => return address.to_string(),
                None => None,
            },
            Self::TraceId => record.trace_id.as_deref(),
            Self::ServiceTier => record.service_tier.as_deref(),
            Self::Label(label) => record.labels.get(label).and_then(Option::as_deref),
        };
        truncate_name(value.unwrap_or(UNKNOWN_VALUE).as_bytes())
    }
}

/// A group's value for each thing that requests are grouped by.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupKey(pub Vec<(GroupBy, String)>);

impl GroupKey {
    /// Names several groups of one route together: by the route, and by the values that they share.
    pub(super) fn shared_by<'a>(route: &str, keys: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut keys = keys.into_iter();
        let mut shared = keys.next().map(|key| key.0.clone()).unwrap_or_default();
        keys.for_each(|key| shared.retain(|part| key.0.contains(part)));
        shared.retain(|(by, _)| *by != GroupBy::Route);
        shared.insert(0, (GroupBy::Route, route.to_owned()));
        Self(shared)
    }

    /// The key of an incident or a freeze always has its route. Any other may have none, which gives "".
    pub fn route(&self) -> &str {
        self.0.iter().find(|(by, _)| *by == GroupBy::Route).map_or("", |(_, route)| route)
    }

    /// How a sentence names the group. The name of a route or a model speaks for itself.
    pub fn title(&self) -> String {
        let part = |(by, value): &(GroupBy, String)| match by {
            GroupBy::Route | GroupBy::Model => value.clone(),
            _ => format!("{by}={value}"),
        };
        Vec::from_iter(self.0.iter().map(part)).join(" / ")
    }
}

impl Serialize for GroupKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(by, value)| (by.to_string(), value)))
    }
}
