//! What requests are grouped by.

use serde::{Serialize, Serializer};

use crate::config::UNKNOWN_VALUE;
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
    #[strum(default)]
    Label(String),
}

impl GroupBy {
    pub fn value_of(&self, record: &RequestRecord) -> String {
        let name = |name: &str| name.to_owned();
        let value = match self {
            Self::Route => Some(record.route.clone()),
            Self::Class => Some(record.class.clone()),
            Self::Model => Some(record.model.clone()),
            Self::PromptTokens => {
                record.input_tokens.map(|tokens| name(PromptLength::of(tokens).into()))
            }
            Self::Cache => record
                .input_tokens
                .map(|tokens| name(CacheUse::of(tokens, record.cached_tokens).into())),
            Self::UpstreamAddr => record.upstream_addr.map(|address| address.to_string()),
            Self::Label(label) => record.labels.get(label).cloned().flatten(),
        };
        value.unwrap_or_else(|| name(UNKNOWN_VALUE))
    }
}

/// A group's value for each thing that requests are grouped by.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupKey(pub Vec<(GroupBy, String)>);

impl GroupKey {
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
