//! The messages of `io.prometheus.client`, with only the fields that we write.
//!
//! The prometheus crate's own messages lack the native fields. The schema is proto2, in which a
//! reader can tell a zero from a missing field. So a field is `required` here if it must be written
//! even when it is zero.

use prost::Message;

pub const COUNTER: i32 = 0;
pub const GAUGE: i32 = 1;
pub const HISTOGRAM: i32 = 4;

/// The first fields of a `MetricFamily`.
#[derive(Message)]
pub struct FamilyHead {
    #[prost(string, required, tag = 1)]
    pub name: String,
    #[prost(string, required, tag = 2)]
    pub help: String,
    #[prost(int32, required, tag = 3)]
    pub kind: i32,
}

/// One item of the repeated field that is the rest of a `MetricFamily`.
#[derive(Message)]
pub struct FamilyEntry {
    #[prost(message, required, tag = 4)]
    pub metric: Metric,
}

#[derive(Message)]
pub struct Metric {
    #[prost(message, repeated, tag = 1)]
    pub label: Vec<LabelPair>,
    #[prost(message, tag = 2)]
    pub gauge: Option<Number>,
    #[prost(message, tag = 3)]
    pub counter: Option<Number>,
    #[prost(message, tag = 7)]
    pub histogram: Option<Histogram>,
}

#[derive(Message)]
pub struct LabelPair {
    #[prost(string, required, tag = 1)]
    pub name: String,
    #[prost(string, required, tag = 2)]
    pub value: String,
}

/// A `Gauge` or a `Counter`.
#[derive(Message)]
pub struct Number {
    #[prost(double, required, tag = 1)]
    pub value: f64,
}

#[derive(Message)]
pub struct Histogram {
    #[prost(uint64, required, tag = 1)]
    pub sample_count: u64,
    #[prost(double, required, tag = 2)]
    pub sample_sum: f64,
    #[prost(message, repeated, tag = 3)]
    pub bucket: Vec<Bucket>,
    #[prost(sint32, optional, tag = 5)]
    pub schema: Option<i32>,
    #[prost(double, optional, tag = 6)]
    pub zero_threshold: Option<f64>,
    #[prost(uint64, optional, tag = 7)]
    pub zero_count: Option<u64>,
    #[prost(message, repeated, tag = 12)]
    pub positive_span: Vec<BucketSpan>,
    #[prost(sint64, repeated, packed = false, tag = 13)]
    pub positive_delta: Vec<i64>,
}

#[derive(Message)]
pub struct Bucket {
    #[prost(uint64, required, tag = 1)]
    pub cumulative_count: u64,
    #[prost(double, required, tag = 2)]
    pub upper_bound: f64,
    #[prost(message, tag = 3)]
    pub exemplar: Option<Exemplar>,
}

#[derive(Message)]
pub struct BucketSpan {
    #[prost(sint32, required, tag = 1)]
    pub offset: i32,
    #[prost(uint32, required, tag = 2)]
    pub length: u32,
}

#[derive(Message)]
pub struct Exemplar {
    #[prost(message, repeated, tag = 1)]
    pub label: Vec<LabelPair>,
    #[prost(double, required, tag = 2)]
    pub value: f64,
    #[prost(message, required, tag = 3)]
    pub timestamp: Timestamp,
}

#[derive(Message)]
pub struct Timestamp {
    #[prost(uint64, tag = 1)]
    pub seconds: u64,
    #[prost(uint32, tag = 2)]
    pub nanos: u32,
}
