//! Owns one request's place on a worker, and sees to it that the request gets exactly one outcome.

use std::rc::Rc;
use std::task::{Context, Poll};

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
}

impl Ticket {
    pub fn open(worker: Rc<Worker>, client: Rc<Client>, exchange: Exchange) -> Self {
        let exchange = SharedExchange::new(exchange);
        let key = worker.exchanges.borrow_mut().insert(exchange.clone());
        client.begin_request();
        Self { worker, client, exchange, key }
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
        self.finish(if self.worker.is_stopping.get() {
            Outcome::Shutdown
        } else {
            Outcome::ClientCancelled
        });
        self.worker.exchanges.borrow_mut().remove(self.key);
        self.client.end_request();
    }
}
