//! Finds the open requests that have waited long for their upstream.
//!
//! Each worker looks through its own requests when it is asked, so this costs nothing while nobody
//! has the live page open.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::record::as_millis;
use crate::request::{Request, WaitingRequest};

/// Each worker describes this many requests of each model, and only counts the others.
const MAX_REQUESTS_PER_MODEL: usize = 10;
/// Each worker describes the requests of this many models.
const MAX_MODELS: usize = 200;
/// A worker that has not answered by then is left out.
const REPLY_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct WaitingRequests {
    /// By route and model.
    pub longest: BTreeMap<(String, String), Vec<WaitingRequest>>,
    /// How many hang on each route.
    pub hanging: BTreeMap<String, u64>,
}

impl WaitingRequests {
    pub(super) fn add(&mut self, request: &Request, now: Instant) {
        let Some(wait) = request.wait(now) else { return };
        let (route, model) = request.route_and_model();
        let key = (route.to_owned(), model.to_owned());
        if wait.is_hanging {
            *self.hanging.entry(route.to_owned()).or_default() += 1;
        }
        if self.longest.len() < MAX_MODELS || self.longest.contains_key(&key) {
            let (list, wait_ms) = (self.longest.entry(key).or_default(), as_millis(wait.length));
            let place = list.partition_point(|other| other.wait_ms >= wait_ms);
            if place < MAX_REQUESTS_PER_MODEL {
                list.truncate(MAX_REQUESTS_PER_MODEL - 1);
                list.insert(place, request.describe(wait));
            }
        }
    }

    fn append(&mut self, other: Self) {
        for (key, list) in other.longest {
            self.longest.entry(key).or_default().extend(list);
        }
        for (route, count) in other.hanging {
            *self.hanging.entry(route).or_default() += count;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &WaitingRequest> {
        self.longest.values().flatten()
    }
}

/// Asks a worker for its waiting requests, and takes the answer.
pub(super) type Query = std::sync::mpsc::SyncSender<WaitingRequests>;

/// A channel to each worker.
#[derive(Default)]
pub struct WorkerQueries(pub(super) Vec<mpsc::Sender<Query>>);

impl WorkerQueries {
    /// Blocks until the workers have answered.
    pub fn waiting_requests(&self) -> WaitingRequests {
        let (query, answers) = std::sync::mpsc::sync_channel(self.0.len());
        self.0.iter().for_each(|worker| _ = worker.try_send(query.clone()));
        drop(query);
        let mut all = WaitingRequests::default();
        while let Ok(answer) = answers.recv_timeout(REPLY_TIMEOUT) {
            all.append(answer);
        }
        all
    }
}
