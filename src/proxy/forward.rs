//! The path of one request, from its head to the head of its response.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT};
use http::uri::PathAndQuery;
use http::{HeaderValue, Request, Response, Version, request};
use http_body_util::{Either, Full};
use hyper::body::{Body, Incoming};

use super::client::Client;
use super::download::Download;
use super::exchange::Exchange;
use super::failure::Failure;
use super::headers;
use super::routing::Route;
use super::ticket::Ticket;
use super::upload::Upload;
use super::upstream;
use super::worker::Worker;
use crate::measure::Outcome;
use crate::telemetry::{Tracker, Trip};

/// The upstream's body, or one of the proxy's own.
pub type ResponseBody = Either<Download, Full<Bytes>>;

pub async fn forward(
    worker: Rc<Worker>,
    client: Rc<Client>,
    request: Request<Incoming>,
) -> Response<ResponseBody> {
    let now = Instant::now();
    worker.pulse.rouse(now);
    let (head, incoming) = request.into_parts();
    let is_http1 = head.version < Version::HTTP_2;

    let router = worker.router();
    let found = router.find(&head);
    let (telemetry, target, idle_timeout) = match &found {
        Ok((route, target)) => (&route.telemetry, target.clone(), route.config.idle_timeout),
        Err(_) => (&router.generation.unmatched, PathAndQuery::from_static("/"), Duration::MAX),
    };
    let tracker =
        Tracker::new(worker.shared.telemetry.clone(), telemetry.clone(), Trip::new(&head));
    drop(router);
    let ticket =
        Ticket::open(worker, client.clone(), Exchange::new(now, tracker, target, idle_timeout));
    let upload = Upload::new(incoming, head.headers.contains_key(EXPECT), &ticket);

    let mut response = match found {
        Ok((route, target)) => relay(route, head, target, upload, ticket).await,
        Err(failure) => {
            Box::pin(upload.skim()).await;
            refuse(&failure, &ticket)
        }
    };
    if is_http1 && client.has_unread_upload.get() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn relay(
    route: Rc<Route>,
    mut head: request::Parts,
    target: PathAndQuery,
    upload: Upload,
    ticket: Ticket,
) -> Response<ResponseBody> {
    let has_unsized_body = !upload.is_end_stream() && upload.size_hint().exact().is_none();
    headers::prepare_request(&mut head, target, &route.pool.host, has_unsized_body);

    let answer = tokio::select! {
        biased;
        answer = upstream::send(&route, Request::from_parts(head, upload), &ticket.exchange) => answer,
        timeout = poll_fn(|cx| ticket.poll_timeout(cx)) => Err(timeout),
    };
    match answer {
        Ok((response, lease)) => {
            let (mut head, incoming) = response.into_parts();
            headers::prepare_response(&mut head);
            let budget = ticket.worker.shared.budget.clone();
            ticket.exchange.with(|exchange| exchange.answered(&head, budget));
            Response::from_parts(head, Either::Left(Download::new(incoming, lease, ticket)))
        }
        Err(_) if ticket.exchange.with(|exchange| exchange.has_upload_failed) == Some(true) => {
            refuse(&Failure::UploadFailed, &ticket)
        }
        Err(failure) => {
            if failure.outcome() != Outcome::ClientCancelled {
                route.telemetry.warn(&format_args!("{}: {failure}", route.config.upstream));
            }
            refuse(&failure, &ticket)
        }
    }
}

fn refuse(failure: &Failure, ticket: &Ticket) -> Response<ResponseBody> {
    ticket.exchange.with(|exchange| exchange.failed(failure));
    ticket.finish(failure.outcome());
    failure.response().map(|body| Either::Right(Full::new(body)))
}
