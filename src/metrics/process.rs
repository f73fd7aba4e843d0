//! The standard `process_*` metrics, which exist only on Linux.

use std::time::SystemTime;

use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;

use super::family::{Family, Series, SeriesId, SeriesValue};

/// `start` is when the process started.
pub fn families(start: SystemTime) -> Vec<Family> {
    let convert = |family: MetricFamily| {
        let value = match family.name() {
            "process_cpu_seconds_total" => SeriesValue::Counter(cpu_seconds()?),
            _ => SeriesValue::Gauge(family.get_metric().first()?.get_gauge().get_value()),
        };
        let series = vec![Series { id: SeriesId::default(), start, value }];
        let (name, help) = (family.name().to_owned(), family.help().to_owned());
        Some(Family { name, help, time: SystemTime::now(), series })
    };
    ProcessCollector::for_self().collect().into_iter().filter_map(convert).collect()
}

/// The collector rounds this down to whole seconds, which makes its rate jump at low load.
fn cpu_seconds() -> Option<f64> {
    let stat = procfs::process::Process::myself().and_then(|process| process.stat()).ok()?;
    Some((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64)
}
