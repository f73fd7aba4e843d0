//! The parts that spans and metrics have in common: attributes, the resource, the scope and times.

use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, InstrumentationScope, KeyValue,
};
use opentelemetry_proto::tonic::resource::v1::Resource;

use crate::config::OtlpDestination;

/// Builds a list of attributes. One with no value is left out.
#[derive(Default)]
pub struct Attributes(Vec<KeyValue>);

impl Attributes {
    pub fn text(&mut self, key: &str, text: Option<impl Into<String>>) {
        self.add(key, text.map(|text| Value::StringValue(text.into())));
    }

    pub fn list(&mut self, key: &str, texts: impl IntoIterator<Item = impl Into<String>>) {
        self.array(key, texts.into_iter().map(|text| Value::StringValue(text.into())));
    }

    pub fn counts(&mut self, key: &str, counts: &[u16]) {
        self.array(key, counts.iter().map(|&count| Value::IntValue(count.into())));
    }

    pub fn count(&mut self, key: &str, count: Option<impl TryInto<i64>>) {
        self.add(key, count.and_then(|count| count.try_into().ok()).map(Value::IntValue));
    }

    pub fn seconds(&mut self, key: &str, time: Option<Duration>) {
        self.number(key, time.map(|time| time.as_secs_f64()));
    }

    pub fn number(&mut self, key: &str, number: Option<f64>) {
        self.add(key, number.map(Value::DoubleValue));
    }

    pub fn flag(&mut self, key: &str, flag: bool) {
        self.add(key, Some(Value::BoolValue(flag)));
    }

    fn array(&mut self, key: &str, values: impl Iterator<Item = Value>) {
        let values = Vec::from_iter(values.map(|value| AnyValue { value: Some(value) }));
        self.add(key, (!values.is_empty()).then_some(Value::ArrayValue(ArrayValue { values })));
    }

    fn add(&mut self, key: &str, value: Option<Value>) {
        if value.is_some() {
            let value = Some(AnyValue { value });
            self.0.push(KeyValue { key: key.to_owned(), value, ..KeyValue::default() });
        }
    }
}

impl From<Attributes> for Vec<KeyValue> {
    fn from(attributes: Attributes) -> Self {
        attributes.0
    }
}

pub fn resource(destination: &OtlpDestination) -> Resource {
    let mut attributes = Attributes::default();
    destination.resource.iter().for_each(|(key, value)| attributes.text(key, Some(value)));
    Resource { attributes: attributes.into(), ..Resource::default() }
}

pub fn scope() -> InstrumentationScope {
    InstrumentationScope {
        name: env!("CARGO_PKG_NAME").into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    }
}

pub fn unix_nanos(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_nanos().try_into().unwrap_or(u64::MAX)
}
