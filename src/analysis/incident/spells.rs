//! Finds the stretches of a series in which requests are affected far more often than usual.
//!
//! Each request adds the log-likelihood ratio of "affected often" to "affected as usual" to a sum. A
//! spell runs from where that sum leaves zero to where it is highest.

use std::ops::Range;

use crate::analysis::blocks::blocks;
use crate::analysis::percentiles::{median, quantile};
use crate::analysis::share::Share;

/// However rare trouble has been, this share of it is usual.
const MIN_USUAL_SHARE: f64 = 0.005;
/// In a spell, the odds of being affected are at least this many times the usual ones.
const ODDS_FACTOR: f64 = 10.0;
/// Fewer requests can be one caller and its retries.
pub const MIN_AFFECTED: u64 = 10;
/// Chance gives a series a spell with this much more evidence than the logarithm of its length under
/// once in 400 series.
const EVIDENCE_MARGIN: f64 = 6.0;
/// The usual share is the median of this many parts of the series, so an incident does not move it.
const PARTS: usize = 16;

/// The positions of each spell's requests, from the first that was affected to the last. `follows_load`
/// says that quiet hours have less of this trouble, and so do not show what is usual.
pub fn find(is_affected: &[bool], follows_load: bool) -> Vec<Range<usize>> {
    let share = |flags: &[bool]| flags.iter().copied().sum::<Share>();
    let parts = blocks(is_affected, PARTS).map(share);
    let typical = median(parts.clone().map(Share::value)).unwrap_or_default();
    // An outage may fill most of the log. The best parts get a margin, since they are also the luckiest.
    let with_margin = |part: Share| (part.part + 2) as f64 / part.whole as f64;
    let best = quantile(parts.map(with_margin), 0.2).filter(|_| !follows_load).unwrap_or(1.0);
    let usual = typical.min(best).min(share(is_affected).value()).max(MIN_USUAL_SHARE);
    let min_evidence = (is_affected.len() as f64).ln() + EVIDENCE_MARGIN;
    let least_raised = ODDS_FACTOR * usual / (1.0 + (ODDS_FACTOR - 1.0) * usual);

    // The first pass finds even a slight rise, but takes in stray requests near it. So a second pass
    // places the edges, by the share that was found.
    let rough = rises(is_affected, 0..is_affected.len(), usual, least_raised, min_evidence);
    let exact = rough.into_iter().flat_map(|rough| {
        let raised = share(&is_affected[rough.clone()]).value().min(0.5).max(least_raised);
        rises(is_affected, rough, usual, raised, min_evidence)
    });
    exact.filter(|spell| share(&is_affected[spell.clone()]).part >= MIN_AFFECTED).collect()
}

/// A rise is over once the sum has lost `min_evidence` from its highest point.
fn rises(
    is_affected: &[bool],
    within: Range<usize>,
    usual: f64,
    raised: f64,
    min_evidence: f64,
) -> Vec<Range<usize>> {
    let (gain, loss) = ((raised / usual).ln(), ((1.0 - raised) / (1.0 - usual)).ln());
    let (mut found, mut rise) = (Vec::new(), within.start..within.start);
    let (mut sum, mut highest) = (0.0, 0.0);
    for position in within.clone() {
        sum += if is_affected[position] { gain } else { loss };
        if sum > highest {
            (highest, rise.end) = (sum, position + 1);
        }
        if sum <= f64::max(0.0, highest - min_evidence) || position + 1 == within.end {
            found.extend((highest >= min_evidence).then_some(rise));
            (sum, highest, rise) = (0.0, 0.0, position + 1..position + 1);
        }
    }
    found
}
