//! Warns of a rate limit that is nearly used up, before it refuses any request.

use super::problem::{HEALTH_WINDOW, Health, Problem, Prose};
use super::sources::PageSources;
use crate::text;

/// The alert `StreamgaugeRateLimitNear` has the same threshold.
const NEAR: f64 = 0.1;
/// This many of the latest responses are looked at, since that is done each second on every route.
const MAX_RESPONSES: usize = 500;

pub fn problem(route: &str, sources: &PageSources) -> Option<Problem> {
    let latest = sources.latest(route, HEALTH_WINDOW).take(MAX_RESPONSES);
    let stated =
        Vec::from_iter(latest.filter_map(|record| Some((record, record.rate_limit_remaining?))));
    let &(low, remaining) = stated.iter().find(|(_, remaining)| *remaining < NEAR)?;
    let &(_, now) = stated.iter().find(|(record, _)| record.model == low.model)?;
    let what = Prose::new(format!(
        "The provider said that {} of the rate limit for model={} was left, at ",
        text::percent(remaining),
        low.model
    ));
    let what = what.time(low.time.0 + low.offsets.headers.unwrap_or_default());
    let (health, ending, why) = match now < 2.0 * NEAR {
        true => (Health::Degraded, ".".into(), "Requests will get 429s when none is left."),
        false => (Health::Recovered, format!(". Now {} is left.", text::percent(now)), ""),
    };
    Some(Problem::new(health, "a rate limit that is near".into(), what.text(ending), why.into()))
}
