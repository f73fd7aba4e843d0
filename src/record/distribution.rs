//! The values that one number took over many requests, and their quantiles.

/// The percentiles that are shown, by name.
pub const PERCENTILES: [(&str, f64); 3] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99)];
/// A percentile is trusted once this many samples lie beyond it.
const MIN_SAMPLES_BEYOND: f64 = 5.0;

/// Every sample, in ascending order. Quantiles are exact, by nearest rank.
#[derive(Clone, Debug, Default)]
pub struct Distribution(Vec<f64>);

impl FromIterator<f64> for Distribution {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// The value that `share` of the samples do not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        self.0.get(nearest_index(&self.0, share)).copied()
    }

    /// The value that `share` of the samples reach. It is for numbers that are worse when lower.
    pub fn descending_quantile(&self, share: f64) -> Option<f64> {
        self.0.iter().nth_back(nearest_index(&self.0, share)).copied()
    }

    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }
}

/// The position, in ascending order, of the value that `share` of the samples do not exceed.
pub fn nearest_index(samples: &[f64], share: f64) -> usize {
    ((share * samples.len() as f64).ceil() as usize).saturating_sub(1)
}

/// The names of the percentiles that this many samples give, and are too few to trust.
pub fn untrusted_percentiles(samples: u64) -> Vec<&'static str> {
    let is_untrusted =
        |share: f64| samples > 0 && (samples as f64) < (MIN_SAMPLES_BEYOND / (1.0 - share)).round();
    PERCENTILES
        .into_iter()
        .filter(|(_, share)| is_untrusted(*share))
        .map(|(name, _)| name)
        .collect()
}
