//! The values that one number took over many requests, and their quantiles.

use crate::config::Bounds;

#[derive(Clone, Debug)]
pub enum Distribution {
    /// Every sample, in ascending order. Quantiles are exact, by nearest rank.
    Samples(Vec<f64>),
    /// A histogram. Quantiles are interpolated, as by Prometheus's `histogram_quantile`.
    Buckets(BucketCounts),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Samples(Vec::new())
    }
}

impl FromIterator<f64> for Distribution {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self::Samples(samples)
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        match self {
            Self::Samples(samples) => samples.len() as u64,
            Self::Buckets(buckets) => buckets.count(),
        }
    }

    /// The value that `share` of the samples do not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        match self {
            Self::Samples(samples) => nearest_rank(samples, share),
            Self::Buckets(buckets) => buckets.quantile(share),
        }
    }

    /// The value that `share` of the samples reach. It is for numbers that are worse when lower.
    pub fn descending_quantile(&self, share: f64) -> Option<f64> {
        match self {
            Self::Samples(samples) => {
                samples.iter().nth_back(nearest_index(samples, share)).copied()
            }
            Self::Buckets(buckets) => buckets.quantile(1.0 - share),
        }
    }

    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }
}

/// The value that `share` of the samples do not exceed. They must be in ascending order.
pub fn nearest_rank(samples: &[f64], share: f64) -> Option<f64> {
    samples.get(nearest_index(samples, share)).copied()
}

fn nearest_index(samples: &[f64], share: f64) -> usize {
    ((share * samples.len() as f64).ceil() as usize).saturating_sub(1)
}

/// The contents of a histogram.
#[derive(Clone, Debug)]
pub struct BucketCounts {
    bounds: Bounds,
    /// One for each bound, and a last one for larger samples. They are not cumulative.
    counts: Box<[u64]>,
    sum: f64,
}

impl BucketCounts {
    pub fn new(bounds: Bounds) -> Self {
        Self { counts: vec![0; bounds.len() + 1].into(), bounds, sum: 0.0 }
    }

    pub fn observe(&mut self, sample: f64) {
        self.counts[self.bucket_of(sample)] += 1;
        self.sum += sample;
    }

    /// The position of the first bound that a sample does not exceed, or the number of bounds.
    pub fn bucket_of(&self, sample: f64) -> usize {
        self.bounds.iter().take_while(|bound| **bound < sample).count()
    }

    /// Moves all samples out of `other`, which has the same bounds.
    pub fn append(&mut self, other: &mut Self) {
        for (count, more) in self.counts.iter_mut().zip(&mut other.counts) {
            *count += std::mem::take(more);
        }
        self.sum += std::mem::take(&mut other.sum);
    }

    /// Removes the samples that an earlier copy of this histogram already had.
    pub fn subtract(&mut self, earlier: &Self) {
        for (count, before) in self.counts.iter_mut().zip(&earlier.counts) {
            *count = count.saturating_sub(*before);
        }
        self.sum -= earlier.sum;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// Each bound, with the number of samples that do not exceed it.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        self.bounds.iter().zip(&self.counts).scan(0, |total, (&bound, count)| {
            *total += count;
            Some((bound, *total))
        })
    }

    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = Some(share * self.count() as f64).filter(|rank| *rank > 0.0)?;
        let (mut lower, mut below) = (0.0, 0.0);
        for (upper, count) in self.cumulative() {
            let count = count as f64;
            if count >= rank {
                return Some(lower + (upper - lower) * (rank - below) / (count - below));
            }
            (lower, below) = (upper, count);
        }
        Some(lower)
    }
}
