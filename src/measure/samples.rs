//! Exact statistics of a set of samples.

/// Numbers in ascending order.
#[derive(Clone, Debug, Default)]
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(numbers: I) -> Self {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_by(f64::total_cmp);
        Self(numbers)
    }
}

impl Samples {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The least sample that `share` of them do not exceed: the nearest-rank method.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = (share * self.0.len() as f64).ceil() as usize;
        self.0.get(rank.saturating_sub(1)).copied()
    }
}

pub fn commonest<T: Copy + PartialEq>(items: &[T]) -> Option<T> {
    items.iter().copied().max_by_key(|item| items.iter().filter(|other| *other == item).count())
}
