//! Owns one request's place on a worker, and sees to it that the request gets exactly one outcome.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::Stage;
use super::client::Client;
use super::exchange::{Exchange, SharedExchange};
use super::failure::Failure;
use super::worker::Worker;
use crate::measure::Outcome;

pub struct Ticket {
    pub worker: Rc<Worker>,
    pub client: Rc<Client>,
    pub exchange: SharedExchange,
    key: usize,
    /// It counts towards `max_in_flight`.
    is_admitted: bool,
}

impl Ticket {
    pub fn open(worker: Rc<Worker>, client: Rc<Client>, exchange: Exchange) -> Self {
        let exchange = SharedExchange::new(exchange);
        let key = worker.exchanges.borrow_mut().insert(exchange.clone());
        client.begin_request();
        Self { worker, client, exchange, key, is_admitted: false }
    }

    /// Takes one of the `limit` places that all workers share.
    pub fn admit(&mut self, limit: usize) -> Result<(), Failure> {
        let take = |open| (open < limit).then_some(open + 1);
        self.is_admitted =
            self.worker.shared.in_flight.fetch_update(Relaxed, Relaxed, take).is_ok();
        if self.is_admitted { Ok(()) } else { Err(Failure::Overloaded(limit)) }
    }

    pub fn poll_timeout(&self, cx: &Context) -> Poll<Failure> {
        self.exchange.with(|exchange| exchange.poll_timeout(cx)).unwrap_or(Poll::Pending)
    }

    /// Only the first call counts.
    pub fn finish(&self, ending: Outcome) {
        if let Some(exchange) = self.exchange.take() {
            exchange.finish(ending);
        }
    }
}

impl Drop for Ticket {
    /// hyper drops a request's future or body when the client hangs up, and says nothing else.
    fn drop(&mut self) {
        self.finish(if self.worker.stage.get() == Stage::Stopped {
            Outcome::Shutdown
        } else {
            Outcome::ClientCancelled
        });
        self.worker.exchanges.borrow_mut().remove(self.key);
        self.client.end_request();
        if self.is_admitted {
            self.worker.shared.in_flight.fetch_sub(1, Relaxed);
        }
    }
}
