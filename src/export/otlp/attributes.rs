//! Builds a list of OTLP attributes. One with no value is left out.

use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};

#[derive(Default)]
pub struct Attributes(Vec<KeyValue>);

impl Attributes {
    pub fn text(&mut self, key: &str, text: Option<impl Into<String>>) {
        self.add(key, text.map(|text| Value::StringValue(text.into())));
    }

    pub fn list(&mut self, key: &str, texts: impl IntoIterator<Item = impl Into<String>>) {
        let value = |text: String| AnyValue { value: Some(Value::StringValue(text)) };
        let values = Vec::from_iter(texts.into_iter().map(Into::into).map(value));
        self.add(key, (!values.is_empty()).then_some(Value::ArrayValue(ArrayValue { values })));
    }

    pub fn count(&mut self, key: &str, count: Option<impl TryInto<i64>>) {
        self.add(key, count.and_then(|count| count.try_into().ok()).map(Value::IntValue));
    }

    pub fn seconds(&mut self, key: &str, time: Option<Duration>) {
        self.add(key, time.map(|time| Value::DoubleValue(time.as_secs_f64())));
    }

    pub fn flag(&mut self, key: &str, flag: bool) {
        self.add(key, Some(Value::BoolValue(flag)));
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
