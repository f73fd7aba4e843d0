//! Finds the phase of TTFT in which some requests lost their time.

use enum_map::EnumMap;

use crate::record::{RequestRecord, TtftPhase, as_millis};

/// A phase is named only if TTFT is longer by this factor.
const MIN_TTFT_GROWTH: f64 = 1.5;

/// The milliseconds of each phase of one request.
type Phases = EnumMap<TtftPhase, f64>;

/// The phase that adds most to the mean TTFT, from the usual requests to the slow ones.
pub(super) fn grown_phase(sides: [impl Iterator<Item = Phases>; 2]) -> Option<TtftPhase> {
    let [usual, slow] = sides.map(|requests| {
        let (mut sums, mut count) = (Phases::default(), 0.0_f64);
        for phases in requests {
            sums.iter_mut().for_each(|(phase, sum)| *sum += phases[phase]);
            count += 1.0;
        }
        sums.map(|_, sum| sum / count.max(1.0))
    });
    let has_grown = slow.values().sum::<f64>() > MIN_TTFT_GROWTH * usual.values().sum::<f64>();
    let growth = slow.iter().map(|(phase, mean)| (phase, mean - usual[phase]));
    growth.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(phase, _)| phase).filter(|_| has_grown)
}

/// The phase in which the slow requests waited longest beside the others. `None` if the provider
/// reports no phases, or if their first tokens were not much later.
pub fn slow_phase(others: &[&RequestRecord], slow: &[&RequestRecord]) -> Option<TtftPhase> {
    let phases = |record: &&RequestRecord| {
        let phases = record.ttft_phases();
        phases[TtftPhase::Unexplained].and(Some(phases.map(|_, time| time.map_or(0.0, as_millis))))
    };
    grown_phase([others, slow].map(|records| records.iter().filter_map(phases)))
}
