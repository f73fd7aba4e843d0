//! The path of one request, from its head to the head of its response.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT};
use http::uri::PathAndQuery;
use http::{HeaderValue, Request, Response, StatusCode, request, response};
use http_body_util::{Either, Full};
use hyper::body::{Body, Incoming};

use super::Stage;
use super::client::Client;
use super::download::Download;
use super::exchange::Exchange;
use super::failure::Failure;
use super::headers;
use super::routing::Route;
use super::ticket::Ticket;
use super::tunnel::Tunnel;
use super::upload::Upload;
use super::upstream;
use super::worker::Worker;
use crate::measure::Outcome;
use crate::telemetry::{Tracker, Trip};

/// The upstream's body, or one of the proxy's own.
pub type ResponseBody = Either<Download, Full<Bytes>>;

pub struct Answer {
    pub response: Response<ResponseBody>,
    /// What the connection is to become once the response has been sent.
    pub tunnel: Option<Box<Tunnel>>,
}

pub async fn forward(worker: Rc<Worker>, client: Rc<Client>, request: Request<Incoming>) -> Answer {
    let now = Instant::now();
    worker.pulse.rouse(now);
    let (head, incoming) = request.into_parts();

    let router = worker.router();
    let found = router.find(&head);
    let (telemetry, target, idle_timeout) = match &found {
        Ok((route, target)) => (&route.telemetry, target.clone(), route.config.idle_timeout),
        Err(_) => (&router.generation.unmatched, PathAndQuery::from_static("/"), Duration::MAX),
    };
    let tracker =
        Tracker::new(worker.shared.telemetry.clone(), telemetry.clone(), Trip::new(&head));
    let exchange = Exchange::new(now, tracker, target, idle_timeout);
    let mut ticket = Ticket::open(worker.clone(), client.clone(), exchange);
    let max_in_flight = router.generation.config.max_in_flight;
    let admitted = found.and_then(|found| ticket.admit(max_in_flight).map(|()| found));
    drop(router);
    let upload = Upload::new(incoming, head.headers.contains_key(EXPECT), &ticket);

    let mut answer = match admitted {
        Ok((route, target)) => relay(route, head, target, upload, ticket).await,
        Err(failure) => {
            Box::pin(upload.skim()).await;
            refuse(&failure, &ticket)
        }
    };
    let is_last = client.has_unread_upload.get() || worker.stage.get() != Stage::Serving;
    if is_last && !client.is_http2() && answer.tunnel.is_none() {
        answer.response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    answer
}

async fn relay(
    route: Rc<Route>,
    mut head: request::Parts,
    target: PathAndQuery,
    upload: Box<Upload>,
    ticket: Ticket,
) -> Answer {
    let wants_websocket = headers::asks_for_websocket(&head);
    let has_unsized_body = !upload.is_end_stream() && upload.size_hint().exact().is_none();
    headers::prepare_request(&mut head, target, &route.pool.host, has_unsized_body);

    let answer = tokio::select! {
        biased;
        answer = upstream::send(&route, Request::from_parts(head, upload), &ticket.exchange) => answer,
        timeout = poll_fn(|cx| ticket.poll_timeout(cx)) => Err(timeout),
    };
    let (mut head, incoming, lease) = match answer {
        Ok((response, lease)) => {
            let (head, incoming) = response.into_parts();
            (head, incoming, lease)
        }
        Err(failure) => return fail(&route, &failure, &ticket),
    };
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let is_agreed = wants_websocket && headers::names_websocket(&head.headers);
        let upgraded = if is_agreed { Box::pin(lease.upgrade()).await } else { None };
        let Some((upstream, from_upstream)) = upgraded else {
            let failure = Failure::UpstreamFailed("it switched protocols unasked".into());
            return fail(&route, &failure, &ticket);
        };
        pass_on(&mut head, &ticket);
        let tunnel = Some(Box::new(Tunnel { upstream, from_upstream, ticket }));
        return Answer {
            response: Response::from_parts(head, Either::Right(Full::default())),
            tunnel,
        };
    }
    pass_on(&mut head, &ticket);
    let body = Either::Left(Download::new(incoming, lease, ticket));
    Answer { response: Response::from_parts(head, body), tunnel: None }
}

fn pass_on(head: &mut response::Parts, ticket: &Ticket) {
    headers::prepare_response(head);
    let budget = ticket.worker.shared.budget.clone();
    ticket.exchange.with(|exchange| exchange.answered(head, budget));
}

/// Answers a request that was to go upstream, and warns unless the client is to blame.
fn fail(route: &Route, failure: &Failure, ticket: &Ticket) -> Answer {
    if ticket.exchange.with(|exchange| exchange.has_upload_failed) == Some(true) {
        return refuse(&Failure::UploadFailed, ticket);
    }
    if failure.outcome() != Outcome::ClientCancelled {
        route.telemetry.warn(&format_args!("{}: {failure}", route.config.upstream));
    }
    refuse(failure, ticket)
}

fn refuse(failure: &Failure, ticket: &Ticket) -> Answer {
    ticket.exchange.with(|exchange| exchange.failed(failure));
    ticket.finish(failure.outcome());
    Answer { response: failure.response().map(|body| Either::Right(Full::new(body))), tunnel: None }
}
