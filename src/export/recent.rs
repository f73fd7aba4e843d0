//! The recent records that the live page and the demo show.
//!
//! Each model has short lists of its own, so that a busy or failing one cannot push out another's.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::record::{Outcome, RequestRecord};

/// The length of each list that all models share.
const SHARED_LENGTH: usize = 100;
/// The length of each list that a model has.
const MODEL_LENGTH: usize = 10;
const MAX_MODELS_PER_ROUTE: usize = 100;
/// Beyond this, the lists of the route that has been idle for longest are dropped.
const MAX_ROUTES: usize = 50;
/// How long a slow request keeps its place from faster ones.
const SLOWEST_PERIOD: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub struct RecentRequest {
    /// Counts up, in the order in which requests ended.
    pub id: u64,
    pub record: Arc<RequestRecord>,
}

#[derive(Default)]
pub struct RecentRequests(Mutex<State>);

#[derive(Default)]
struct State {
    last_id: u64,
    all_models: Lists,
    /// The requests that are not inference.
    other: Lists,
    by_route_and_model: BTreeMap<String, BTreeMap<String, ModelLists>>,
}

/// Newest first.
#[derive(Default)]
struct Lists {
    latest: VecDeque<RecentRequest>,
    /// Kept apart, so that healthy traffic cannot push them out.
    flagged: VecDeque<RecentRequest>,
}

#[derive(Default)]
struct ModelLists {
    lists: Lists,
    slowest: Vec<RecentRequest>,
    has_succeeded: bool,
}

impl RecentRequests {
    pub(super) fn export(&self, record: &Arc<RequestRecord>) {
        let state = &mut *self.0.lock();
        state.last_id += 1;
        let request = RecentRequest { id: state.last_id, record: record.clone() };
        if !record.operation.is_inference() {
            return state.other.add(&request, SHARED_LENGTH);
        }
        state.all_models.add(&request, SHARED_LENGTH);
        let last_use = |models: &BTreeMap<_, ModelLists>| {
            (true, models.values().map(ModelLists::last_id).max().unwrap_or(0))
        };
        update(&mut state.by_route_and_model, &record.route, MAX_ROUTES, last_use, |models| {
            // Names that no upstream knows go first, since a client can send any number of them.
            let worth = |model: &ModelLists| (model.has_succeeded, model.last_id());
            update(models, &record.model, MAX_MODELS_PER_ROUTE, worth, |model| model.add(request));
        });
    }

    /// Each request that is in any list, newest first.
    pub fn all(&self) -> Vec<RecentRequest> {
        let state = self.0.lock();
        let models = state.by_route_and_model.values().flat_map(BTreeMap::values);
        let of_models = models.flat_map(|model| model.lists.iter().chain(&model.slowest));
        let mut all = Vec::from_iter(
            state.all_models.iter().chain(state.other.iter()).chain(of_models).cloned(),
        );
        drop(state);
        all.sort_unstable_by_key(|request| std::cmp::Reverse(request.id));
        all.dedup_by_key(|request| request.id);
        all
    }

    /// The latest inference requests, with none left out between them.
    pub fn latest(&self) -> Vec<Arc<RequestRecord>> {
        self.0.lock().all_models.latest.iter().map(|request| request.record.clone()).collect()
    }
}

/// Changes the value of a key. In a full map, a new key replaces the one that is worth least.
fn update<V: Default>(
    map: &mut BTreeMap<String, V>,
    key: &str,
    max_keys: usize,
    worth: impl Fn(&V) -> (bool, u64),
    change: impl FnOnce(&mut V),
) {
    if let Some(value) = map.get_mut(key) {
        return change(value);
    }
    if map.len() >= max_keys {
        let least = map.values().map(&worth).min();
        map.retain(|_, value| Some(worth(value)) != least);
    }
    change(map.entry(key.to_owned()).or_default());
}

impl Lists {
    fn add(&mut self, request: &RecentRequest, length: usize) {
        let flagged = request.record.is_flagged().then_some(&mut self.flagged);
        for list in [&mut self.latest].into_iter().chain(flagged) {
            list.truncate(length - 1);
            list.push_front(request.clone());
        }
    }

    fn iter(&self) -> impl Iterator<Item = &RecentRequest> {
        self.latest.iter().chain(&self.flagged)
    }
}

impl ModelLists {
    fn add(&mut self, request: RecentRequest) {
        self.has_succeeded |= request.record.outcome == Outcome::Ok;
        self.lists.add(&request, MODEL_LENGTH);

        let too_old =
            request.record.end_time().checked_sub(SLOWEST_PERIOD).unwrap_or(SystemTime::UNIX_EPOCH);
        self.slowest.retain(|listed| listed.record.end_time() > too_old);
        let wait = request.record.wait_for_output();
        let place = self.slowest.partition_point(|listed| listed.record.wait_for_output() >= wait);
        if place < MODEL_LENGTH {
            self.slowest.truncate(MODEL_LENGTH - 1);
            self.slowest.insert(place, request);
        }
    }

    fn last_id(&self) -> u64 {
        self.lists.latest.front().map_or(0, |request| request.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Timestamp;

    fn export(
        recent: &RecentRequests,
        model: &str,
        outcome: Outcome,
        ttft_seconds: u64,
        minute: u64,
    ) {
        recent.export(&Arc::new(RequestRecord {
            time: Timestamp(SystemTime::UNIX_EPOCH + Duration::from_mins(60 + minute)),
            model: model.into(),
            outcome,
            ttft: Some(Duration::from_secs(ttft_seconds)),
            ..RequestRecord::default()
        }));
    }

    fn has(recent: &RecentRequests, id: u64) -> bool {
        recent.all().iter().any(|request| request.id == id)
    }

    #[test]
    fn neither_a_failing_model_nor_made_up_names_push_out_the_failure_of_another() {
        let recent = RecentRequests::default();
        export(&recent, "quiet", Outcome::Truncated, 1, 0);
        (0..500).for_each(|_| export(&recent, "quiet", Outcome::Ok, 2, 0));
        (0..500).for_each(|_| export(&recent, "noisy", Outcome::HttpError, 1, 0));
        (0..500).for_each(|name| export(&recent, &name.to_string(), Outcome::HttpError, 1, 0));
        assert!(has(&recent, 1));
        assert!(recent.all().len() < 2 * SHARED_LENGTH + MAX_MODELS_PER_ROUTE);
    }

    #[test]
    fn a_slow_request_that_nothing_flags_is_kept_for_ten_minutes() {
        let recent = RecentRequests::default();
        export(&recent, "m", Outcome::Ok, 12, 0);
        (0..500).for_each(|_| export(&recent, "m", Outcome::Ok, 1, 9));
        assert!(has(&recent, 1));
        export(&recent, "m", Outcome::Ok, 1, 10);
        assert!(!has(&recent, 1));
    }
}
