//! A client that sends test requests, and measures the replies with the proxy's own `measure`.

mod call;
mod diagnosis;
mod prompt;
mod report;
mod target;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;

pub use prompt::Prompt;
pub use report::{Arrivals, Hop, Percentiles, Report};
pub use target::{Asking, Target};

use crate::proxy::Pulse;
use call::Call;

pub struct Plan {
    /// Innermost first.
    pub targets: Vec<Target>,
    pub asking: Asking,
    /// For each target.
    pub requests: usize,
    pub concurrency: usize,
    /// The longest silence that is waited out.
    pub timeout: Duration,
    pub slo_ttft: Option<Duration>,
}

pub struct Probe {
    plan: Plan,
    started: Cell<usize>,
    /// For each target.
    calls: RefCell<Vec<Vec<Call>>>,
    pulse: Pulse,
}

impl Probe {
    pub fn new(plan: Plan) -> Rc<Self> {
        let calls = RefCell::new(plan.targets.iter().map(|_| Vec::new()).collect());
        Rc::new(Self { plan, started: Cell::new(0), calls, pulse: Pulse::default() })
    }

    /// Sends the requests, on the current `LocalSet`. It stops at an error that would only repeat.
    pub async fn run(self: &Rc<Self>, on_call: impl Fn() + Clone + 'static) -> anyhow::Result<()> {
        let mut senders = JoinSet::new();
        for _ in 0..self.plan.concurrency {
            senders.spawn_local(self.clone().send(on_call.clone()));
        }
        loop {
            tokio::select! {
                _ = self.pulse.next(false) => {}
                ended = senders.join_next() => match ended {
                    Some(result) => result??,
                    None => return Ok(()),
                },
            }
        }
    }

    async fn send(self: Rc<Self>, on_call: impl Fn()) -> anyhow::Result<()> {
        let hops = self.plan.targets.len();
        loop {
            let index = self.started.replace(self.started.get() + 1);
            let round = index / hops;
            if round >= self.plan.requests {
                return Ok(());
            }
            // Each round starts one hop further on, so that none always goes first.
            let hop = (index + round) % hops;
            let call = call::call(&self.plan, &self.plan.targets[hop], round, &self.pulse).await?;
            self.calls.borrow_mut()[hop].push(call);
            on_call();
        }
    }

    /// What has been measured so far.
    pub fn report(&self) -> Report {
        Report::new(&self.plan, &self.calls.borrow())
    }
}
