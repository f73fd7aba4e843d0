//! The body of an admin response, and the bound on those that wait for slow readers.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use crate::net::poll_yield;

/// The task yields to other connections after each. Compressing one takes under a millisecond.
const CHUNK_BYTES: usize = 64 << 10;
/// A scrape can be tens of megabytes. Beyond this many, the oldest is aborted.
const MAX_UNSENT_PAGES: usize = 8;

/// `None` once the page has been sent, abandoned or aborted.
type Page = Mutex<Option<Vec<u8>>>;

#[derive(Debug, thiserror::Error)]
#[error("too many newer pages are waiting to be read")]
pub struct Aborted;

#[derive(Default)]
pub struct UnsentPages(Mutex<VecDeque<Arc<Page>>>);

impl UnsentPages {
    pub fn add(&self, page: Vec<u8>) -> PageBody {
        let body = PageBody::new(page);
        let mut pages = self.0.lock();
        pages.retain(|page| page.lock().is_some());
        if pages.len() == MAX_UNSENT_PAGES
            && let Some(oldest) = pages.pop_front()
        {
            *oldest.lock() = None;
        }
        pages.push_back(body.page.clone());
        body
    }
}

#[derive(Default)]
pub struct PageBody {
    page: Arc<Page>,
    sent: usize,
    length: usize,
    should_yield: bool,
}

impl PageBody {
    fn new(page: Vec<u8>) -> Self {
        Self {
            length: page.len(),
            page: Arc::new(Mutex::new(Some(page))),
            sent: 0,
            should_yield: false,
        }
    }
}

impl Drop for PageBody {
    fn drop(&mut self) {
        *self.page.lock() = None;
    }
}

impl From<&str> for PageBody {
    fn from(text: &str) -> Self {
        Self::new(text.into())
    }
}

impl Body for PageBody {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        if std::mem::take(&mut self.should_yield) {
            ready!(poll_yield(cx));
        }
        let range = self.sent..self.length.min(self.sent + CHUNK_BYTES);
        (self.sent, self.should_yield) = (range.end, true);
        // A copy, since a slice would keep the whole page alive after an abort.
        let chunk = self.page.lock().as_ref().map(|page| Bytes::copy_from_slice(&page[range]));
        Poll::Ready(Some(chunk.map(Frame::data).ok_or(Aborted)))
    }

    fn is_end_stream(&self) -> bool {
        self.sent == self.length
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.length - self.sent) as u64)
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn only_the_oldest_page_is_aborted_when_too_many_are_unsent() {
        let (pages, page) = (UnsentPages::default(), b"0123456789".repeat(20_000));
        let mut bodies = Vec::from_iter((0..=MAX_UNSENT_PAGES).map(|_| pages.add(page.clone())));
        assert!(bodies.remove(0).collect().await.is_err());
        for body in bodies {
            assert_eq!(body.collect().await.unwrap().to_bytes(), page);
        }
    }
}
