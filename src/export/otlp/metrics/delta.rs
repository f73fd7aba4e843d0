//! Turns the totals in the store into what is new since the push before.

use std::collections::{BTreeMap, HashMap};

use crate::metrics::{Family, Series, SeriesValue};

/// Each family's totals when it was last read, by its name.
pub struct Baseline(HashMap<String, Family>);

impl Baseline {
    pub fn new(families: impl Iterator<Item = Family>) -> Self {
        Self(families.map(|family| (family.name.clone(), family)).collect())
    }

    /// Leaves only what is new in `family`, whose totals become the baseline. A counter or a
    /// histogram with nothing new is removed, since backends charge for each series that they get.
    pub fn subtract_from(&mut self, family: &mut Family) {
        if let Some(earlier) = self.0.insert(family.name.clone(), family.clone()) {
            // A series that has expired and come back has a later start, and counts from zero.
            let totals = earlier.series.iter().map(|old| ((old.id.clone(), old.start), &old.value));
            let totals = BTreeMap::from_iter(totals);
            for series in &mut family.series {
                if let Some(total) = totals.get(&(series.id.clone(), series.start)) {
                    subtract(&mut series.value, total);
                }
                series.start = series.start.max(earlier.time);
            }
        }
        family.series.retain(has_news);
    }
}

fn subtract(value: &mut SeriesValue, earlier: &SeriesValue) {
    match (value, earlier) {
        (SeriesValue::Counter(count), SeriesValue::Counter(earlier)) => *count -= earlier,
        (SeriesValue::Histogram(value), SeriesValue::Histogram(earlier)) => value.subtract(earlier),
        _ => {}
    }
}

fn has_news(series: &Series) -> bool {
    match &series.value {
        SeriesValue::Counter(count) => *count > 0.0,
        SeriesValue::Gauge(_) => true,
        SeriesValue::Histogram(value) => !value.exponential.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn counter(start: u64, time: u64, total: f64) -> Family {
        let value = SeriesValue::Counter(total);
        let series = vec![Series { id: Default::default(), start: at(start), value }];
        Family { name: "a_total".into(), help: String::new(), time: at(time), series }
    }

    #[test]
    fn a_delta_starts_where_the_last_ended_or_where_its_series_began_again() {
        let mut baseline = Baseline::new(std::iter::empty());
        let mut delta = |mut family: Family| {
            baseline.subtract_from(&mut family);
            family.series.pop().map(|series| match series.value {
                SeriesValue::Counter(count) => (series.start, count),
                _ => unreachable!(),
            })
        };
        assert_eq!(delta(counter(1, 10, 5.0)), Some((at(1), 5.0)));
        assert_eq!(delta(counter(1, 20, 7.0)), Some((at(10), 2.0)));
        assert_eq!(delta(counter(1, 30, 7.0)), None);
        assert_eq!(delta(counter(1, 40, 8.0)), Some((at(30), 1.0)));
        assert_eq!(delta(counter(45, 50, 9.0)), Some((at(45), 9.0)));
    }
}
