//! Series that share their leading labels, and that come and go together.
//!
//! The prometheus crate's vectors hash label values with no separator and never compare them, so
//! `("a", "bc")` and `("ab", "c")` would share a series. Each series here has constant labels
//! instead, and we keep the maps that lead to them.

use std::collections::BTreeMap;

use enum_map::{Enum, EnumMap};
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, Histogram, HistogramOpts, IntCounter, IntGauge, Opts};

/// A metric's name, without the prefix, and its help text.
#[derive(Clone, Copy)]
pub struct About(pub &'static str, pub &'static str);

pub type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Default)]
pub struct Group {
    labels: Vec<(&'static str, String)>,
    members: Mutex<Vec<Box<dyn Collector>>>,
}

impl Group {
    pub fn new(labels: Labels) -> Self {
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        Self { labels, members: Mutex::default() }
    }

    pub fn counter(&self, about: About, labels: Labels) -> IntCounter {
        self.add(IntCounter::with_opts(self.opts(about, labels)))
    }

    /// A counter for each value of an enum, which is the value of `label`.
    pub fn counters<K: Enum + Into<&'static str>>(
        &self,
        about: About,
        label: &'static str,
    ) -> EnumMap<K, IntCounter> {
        EnumMap::from_fn(|key: K| self.counter(about, &[(label, key.into())]))
    }

    pub fn gauge(&self, about: About, labels: Labels) -> IntGauge {
        self.add(IntGauge::with_opts(self.opts(about, labels)))
    }

    pub fn constant(&self, about: About, labels: Labels, value: f64) {
        self.add(Gauge::with_opts(self.opts(about, labels))).set(value);
    }

    pub fn histogram(&self, about: About, labels: Labels, bounds: &[f64]) -> Histogram {
        self.add(Histogram::with_opts(
            HistogramOpts::from(self.opts(about, labels)).buckets(bounds.to_vec()),
        ))
    }

    fn opts(&self, About(name, help): About, own: Labels) -> Opts {
        let shared = self.labels.iter().map(|(name, value)| (*name, value.as_str()));
        let opts = Opts::new(name, help).namespace("streamgauge");
        shared
            .chain(own.iter().copied())
            .fold(opts, |opts, (name, value)| opts.const_label(name, value))
    }

    fn add<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> C {
        let series =
            made.expect("names are constants and bounds are checked, and any label value is valid");
        self.members.lock().push(Box::new(series.clone()));
        series
    }

    pub fn collect(&self, families: &mut Families) {
        let collected: Vec<_> =
            self.members.lock().iter().flat_map(|member| member.collect()).collect();
        families.extend(collected);
    }
}

/// One scrape's series, by metric name.
#[derive(Default)]
pub struct Families(BTreeMap<String, MetricFamily>);

impl Families {
    pub fn extend(&mut self, more: Vec<MetricFamily>) {
        for mut family in more {
            match self.0.get_mut(family.name()) {
                Some(known) => known.mut_metric().append(family.mut_metric()),
                None => _ = self.0.insert(family.name().to_owned(), family),
            }
        }
    }

    pub fn into_sorted(self) -> Vec<MetricFamily> {
        self.0.into_values().collect()
    }
}
