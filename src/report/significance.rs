//! Tests of whether two periods differ by more than chance.
//!
//! Each returns a z-score: how many standard errors the second period lies above the first. They
//! assume that requests are independent, and nothing about the shape of a distribution.

/// The van der Waerden test of two samples, each in ascending order.
///
/// It uses ranks, so a few extreme values cannot decide it. It needs about 5% fewer requests than
/// the Mann-Whitney test where latency is log-normal.
pub fn shift(mut before: &[f64], mut after: &[f64]) -> f64 {
    let (before_count, after_count) = (before.len() as f64, after.len() as f64);
    let total = before_count + after_count;
    let (mut rank, mut sum, mut squares, mut after_sum) = (0.0, 0.0, 0.0, 0.0);
    while let Some(least) =
        before.first().into_iter().chain(after.first()).copied().reduce(f64::min)
    {
        let after_ties = take_equal(&mut after, least);
        let ties = after_ties + take_equal(&mut before, least);
        let score = normal_quantile((rank + (ties + 1.0) / 2.0) / (total + 1.0));
        rank += ties;
        sum += ties * score;
        squares += ties * score * score;
        after_sum += after_ties * score;
    }
    let spread = (squares - sum * sum / total) / (total - 1.0);
    let variance = spread * before_count * after_count / total;
    if variance > 0.0 { (after_sum - sum * after_count / total) / variance.sqrt() } else { 0.0 }
}

/// Removes the leading values that equal `value`, and returns how many there were.
fn take_equal(values: &mut &[f64], value: f64) -> f64 {
    let count = values.iter().take_while(|next| **next == value).count();
    *values = &values[count..];
    count as f64
}

/// Tukey's lambda approximation. A rank test is valid with any scores, so it need not be exact.
fn normal_quantile(share: f64) -> f64 {
    4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14))
}

/// How many of a period's requests had some property.
#[derive(Clone, Copy)]
pub struct Proportion {
    pub part: usize,
    pub whole: usize,
}

impl Proportion {
    pub fn share(self) -> f64 {
        self.part as f64 / self.whole as f64
    }
}

/// The G-test of two proportions, with Yates's correction, so that small counts are safe.
pub fn proportions(before: Proportion, after: Proportion) -> f64 {
    let pooled = Proportion { part: before.part + after.part, whole: before.whole + after.whole };
    let excess = after.part as f64 - after.whole as f64 * pooled.share();
    if excess.abs() <= 0.5 {
        return 0.0;
    }
    let excess = excess - 0.5_f64.copysign(excess);
    let cell = |expected: f64, excess: f64| (expected + excess) * (excess / expected).ln_1p();
    let period = |whole: usize, excess: f64| {
        let expected = whole as f64 * pooled.share();
        cell(expected, excess) + cell(whole as f64 - expected, -excess)
    };
    let g = 2.0 * (period(before.whole, -excess) + period(after.whole, excess));
    g.max(0.0).sqrt().copysign(excess)
}
