//! The request's body on its way upstream: scanned, timed and otherwise untouched.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::client::Client;
use super::exchange::{Exchange, SharedExchange};
use super::ticket::Ticket;
use super::transport::is_spent;

/// Reading ahead stops at this many bytes or frames, whichever comes first.
const MAX_AHEAD_BYTES: usize = 64 << 10;
const MAX_AHEAD_FRAMES: usize = 64;
/// How long a request that will not be sent is still read, to learn its model.
const SKIM_TIME: Duration = Duration::from_millis(50);

type Polled = Poll<Option<hyper::Result<Frame<Bytes>>>>;

pub struct Upload {
    incoming: Incoming,
    /// Frames that were read before there was an upstream connection to take them.
    ahead: VecDeque<Frame<Bytes>>,
    is_read: bool,
    /// The client waits for `100 Continue`, which hyper sends when the body is first read.
    awaits_continue: bool,
    exchange: SharedExchange,
    client: Rc<Client>,
}

impl Upload {
    /// Boxed, because hyper keeps room for 32 requests on each upstream connection.
    pub fn new(incoming: Incoming, awaits_continue: bool, ticket: &Ticket) -> Box<Self> {
        let is_read = incoming.is_end_stream();
        let (exchange, client) = (ticket.exchange.clone(), ticket.client.clone());
        if is_read {
            exchange.with(Exchange::end_scan);
        }
        client.has_unread_upload.set(!is_read);
        Box::new(Self {
            incoming,
            ahead: VecDeque::new(),
            is_read,
            awaits_continue,
            exchange,
            client,
        })
    }

    /// Reads the start of the body, and completes only if that fails. While the body lies unread,
    /// hyper cannot notice a hang-up, and we cannot know whether a stream is being waited for.
    pub async fn read_ahead(&mut self) {
        while !self.is_read
            && self.ahead.len() < MAX_AHEAD_FRAMES
            && self.bytes_ahead() < MAX_AHEAD_BYTES
        {
            match poll_fn(|cx| self.poll_client(cx)).await {
                Some(Ok(frame)) => self.ahead.push_back(frame),
                Some(Err(_)) => return,
                None => {}
            }
        }
        std::future::pending().await
    }

    /// Reads and discards what comes promptly of a body that will not be sent.
    pub async fn skim(mut self: Box<Self>) {
        if !self.awaits_continue {
            let skim =
                async { while let Some(Ok(_)) = poll_fn(|cx| self.poll_client(cx)).await {} };
            let _ = tokio::time::timeout(SKIM_TIME, skim).await;
        }
    }

    fn bytes_ahead(&self) -> usize {
        self.ahead.iter().filter_map(Frame::data_ref).map(Bytes::len).sum()
    }

    fn poll_client(&mut self, cx: &mut Context) -> Polled {
        if self.is_read {
            return Poll::Ready(None);
        }
        self.awaits_continue = false;
        let next = ready!(Pin::new(&mut self.incoming).poll_frame(cx));
        self.is_read = match &next {
            Some(Ok(frame)) => frame.is_trailers() || is_spent(&self.incoming),
            Some(Err(_)) => false,
            None => true,
        };
        self.client.has_unread_upload.set(!self.is_read);
        self.exchange.with(|exchange| {
            match &next {
                Some(Ok(frame)) => exchange.scan(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(_)) => exchange.has_upload_failed = true,
                None => {}
            }
            if self.is_read {
                exchange.end_scan();
            }
        });
        Poll::Ready(next)
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let polled = match self.ahead.pop_front() {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => self.poll_client(cx),
        };
        let is_last = self.is_end_stream();
        self.exchange.with(|exchange| {
            if polled.is_ready() { exchange.sent(is_last) } else { exchange.await_upload() }
        });
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.is_read && self.ahead.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        match self.incoming.size_hint().exact() {
            Some(unread) => SizeHint::with_exact(unread.saturating_add(self.bytes_ahead() as u64)),
            None => SizeHint::default(),
        }
    }
}
