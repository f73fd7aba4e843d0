//! Decides when an open request's wait for its upstream is worth showing, and when it is a hang.

use std::time::Duration;

use serde::Serialize;

use crate::config::{Class, Slo};
use crate::measure::TokenWait;

/// A shorter wait is over before anybody could read about it.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wait {
    pub length: Duration,
    pub awaited: Awaited,
    /// It has passed the threshold of its SLO, or a stream's `stall_after`.
    pub is_hanging: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    FirstToken,
    NextToken,
    /// No stream was asked for.
    Response,
}

impl Wait {
    /// `None` if it is too short to mention.
    pub(super) fn for_token(wait: TokenWait, class: &Class) -> Option<Self> {
        let (awaited, slo) = if wait.is_gap {
            (Awaited::NextToken, Slo::MaxGap)
        } else {
            (Awaited::FirstToken, Slo::Ttft)
        };
        let is_hanging = wait.silence >= class.stall_after || has_passed(wait.current, class, slo);
        (is_hanging || wait.current >= NOTABLE_WAIT).then_some(Self {
            length: wait.current,
            awaited,
            is_hanging,
        })
    }

    /// A whole response may rightly take minutes, so only an SLO can say that it hangs.
    pub(super) fn for_response(length: Duration, class: &Class) -> Option<Self> {
        let is_hanging = has_passed(length, class, Slo::Duration);
        (is_hanging || length >= class.stall_after).then_some(Self {
            length,
            awaited: Awaited::Response,
            is_hanging,
        })
    }
}

fn has_passed(wait: Duration, class: &Class, slo: Slo) -> bool {
    class.slos[slo].is_some_and(|target| wait > target.threshold.max(NOTABLE_WAIT))
}
