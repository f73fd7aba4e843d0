//! The data behind the live page. It holds no prompt, output or credential.
//!
//! Figures come from the metrics, single requests from the recent records, and hangs from the
//! workers. `page/types.d.ts` describes the same data to the page's scripts.

mod activity;
mod filter;
mod health;
mod models;
mod requests;
mod routes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;

pub use activity::Counts;
pub use filter::Filter;

use super::window::WINDOW;
use crate::export::RecentRequest;
use crate::proxy::WaitingRequests;
use crate::request::WaitingRequest;
use models::ModelRow;
use requests::RequestRow;
use routes::RouteRow;

/// Those in trouble are shown first, and then the busiest.
const MAX_MODELS: usize = 200;

/// All that the page is made from.
pub struct Sources<'a> {
    pub counts: Counts<'a>,
    pub recent: &'a [RecentRequest],
    pub waiting: &'a WaitingRequests,
    /// For each configured route.
    pub base_urls: &'a BTreeMap<String, String>,
    pub is_draining: bool,
}

#[derive(Serialize)]
pub struct LivePage<'a> {
    window_seconds: u64,
    is_draining: bool,
    /// No inference request has been seen.
    is_empty: bool,
    /// All of them, whatever the filter, so that it cannot hide trouble.
    routes: Vec<RouteRow>,
    models: Vec<ModelRow>,
    models_left_out: usize,
    waiting: Vec<&'a WaitingRequest>,
    requests: Vec<RequestRow<'a>>,
}

impl<'a> LivePage<'a> {
    pub fn new(sources: &Sources<'a>, filter: &Filter) -> Self {
        let Sources { counts, recent, waiting, base_urls, is_draining } = sources;
        let routes = routes::rows(counts, waiting, base_urls);
        let mut models = models::rows(counts, filter);
        let models_left_out = models.len().saturating_sub(MAX_MODELS);
        models.truncate(MAX_MODELS);
        let has_inference = recent.iter().any(|request| request.record.operation.is_inference());
        Self {
            window_seconds: WINDOW.as_secs(),
            is_draining: *is_draining,
            is_empty: !has_inference && routes.iter().all(|route| route.in_flight == 0),
            routes,
            models,
            models_left_out,
            waiting: requests::waiting(waiting, filter, counts),
            requests: requests::ended(recent, filter, counts),
        }
    }
}
