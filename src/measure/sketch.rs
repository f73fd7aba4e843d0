//! The quantiles of one stream's gaps, in bounded memory.
//!
//! Each doubling of the time is divided into 16 buckets, so a quantile is within about 3% of the
//! true one. Only the buckets in use are stored: a few dozen in a usual stream, and 464 at most.

use std::time::Duration;

/// The leading bits of a time that tell its bucket, besides the highest.
const PRECISION_BITS: u32 = 4;

#[derive(Default)]
pub struct QuantileSketch {
    /// Each bucket's lower bound in microseconds, and its count, in ascending order.
    buckets: Vec<(u32, u32)>,
}

impl QuantileSketch {
    pub fn add(&mut self, time: Duration) {
        let micros = u32::try_from(time.as_micros()).unwrap_or(u32::MAX);
        let bound = micros & !(bucket_width(micros) - 1);
        match self.buckets.binary_search_by_key(&bound, |&(bound, _)| bound) {
            Ok(index) => self.buckets[index].1 = self.buckets[index].1.saturating_add(1),
            Err(index) => self.buckets.insert(index, (bound, 1)),
        }
    }

    /// The middle of the bucket that holds this quantile, by nearest rank.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let total: u64 = self.buckets.iter().map(|&(_, count)| u64::from(count)).sum();
        let (rank, mut seen) = ((share * total as f64).ceil() as u64, 0);
        let &(bound, _) = self.buckets.iter().find(|&&(_, count)| {
            seen += u64::from(count);
            seen >= rank
        })?;
        Some(Duration::from_micros((bound + bucket_width(bound) / 2).into()))
    }
}

fn bucket_width(micros: u32) -> u32 {
    1 << micros.max(1).ilog2().saturating_sub(PRECISION_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_within_a_thirtieth_and_memory_is_bounded() {
        let mut sketch = QuantileSketch::default();
        assert_eq!(sketch.quantile(0.5), None);
        (1..=100_000).for_each(|micros| sketch.add(Duration::from_micros(micros)));
        for share in [0.001, 0.1, 0.5, 0.9, 0.99] {
            let micros = sketch.quantile(share).unwrap().as_micros() as f64;
            assert!((micros / (share * 100_000.0) - 1.0).abs() < 1.0 / 30.0, "{share}: {micros}");
        }
        (0..100_000).for_each(|step| sketch.add(Duration::from_micros(step * step)));
        sketch.add(Duration::MAX);
        assert_eq!(sketch.buckets.len(), 464);
    }
}
