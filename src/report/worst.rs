//! The requests to quote in a support ticket.

use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use crate::record::RequestRecord;

const LIST_LENGTH: usize = 10;

#[derive(Default, Serialize)]
pub struct WorstRequests {
    /// The longest waits for a first token, whether or not one came.
    pub first_token: Ranking,
    pub max_gap: Ranking,
    /// The latest failures.
    pub failed: Ranking,
}

impl WorstRequests {
    pub fn add(&mut self, record: &RequestRecord) {
        self.first_token.add(record, first_token_wait);
        self.max_gap.add(record, |record| record.max_gap);
        self.failed.add(record, |record| {
            record.time.0.duration_since(UNIX_EPOCH).ok().filter(|_| record.outcome.is_failure())
        });
    }
}

pub fn first_token_wait(record: &RequestRecord) -> Option<Duration> {
    record.ttft.or(record.abandoned_wait())
}

/// The records with the largest values, in descending order.
#[derive(Default, Serialize)]
pub struct Ranking(pub Vec<RequestRecord>);

impl Ranking {
    fn add(
        &mut self,
        record: &RequestRecord,
        value_of: impl Fn(&RequestRecord) -> Option<Duration>,
    ) {
        let Some(value) = value_of(record) else { return };
        let place = self.0.partition_point(|listed| value_of(listed) >= Some(value));
        if place < LIST_LENGTH {
            self.0.truncate(LIST_LENGTH - 1);
            self.0.insert(place, record.clone());
        }
    }
}
