//! The body of a scrape or of the live page's data, and the bound on those that wait for slow readers.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use parking_lot::Mutex;
use tokio::task::{JoinHandle, spawn_blocking};

/// Each holds one metric's numbers, or the live page's data. Beyond this many, the oldest is aborted.
const MAX_UNSENT_PAGES: usize = 8;

type Chunk = io::Result<Vec<u8>>;
/// The chunks that are still to be sent. Only the thread that renders locks them.
type Page = Mutex<Box<dyn Iterator<Item = Chunk> + Send>>;

#[derive(Default)]
pub struct UnsentPages(Mutex<VecDeque<Weak<Page>>>);

impl UnsentPages {
    pub fn add(&self, chunks: impl Iterator<Item = Chunk> + Send + 'static) -> PageBody {
        let page: Arc<Page> = Arc::new(Mutex::new(Box::new(chunks)));
        let mut pages = self.0.lock();
        pages.retain(|page| page.strong_count() > 0);
        if pages.len() == MAX_UNSENT_PAGES
            && let Some(oldest) = pages.pop_front().and_then(|oldest| oldest.upgrade())
        {
            let aborted = || Err(io::Error::other("too many newer pages are waiting to be read"));
            *oldest.lock() = Box::new(std::iter::once_with(aborted));
        }
        pages.push_back(Arc::downgrade(&page));
        PageBody { page, next_chunk: None }
    }
}

/// Each chunk is made on the thread that renders, once the client has room for it.
pub struct PageBody {
    page: Arc<Page>,
    next_chunk: Option<JoinHandle<Option<Chunk>>>,
}

impl Body for PageBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { page, next_chunk } = self.get_mut();
        let rendering = next_chunk.get_or_insert_with(|| {
            let page = page.clone();
            spawn_blocking(move || page.lock().next())
        });
        let chunk = ready!(Pin::new(rendering).poll(cx));
        *next_chunk = None;
        Poll::Ready(chunk?.map(|chunk| Ok(Frame::data(chunk?.into()))))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn only_the_oldest_page_is_aborted_when_too_many_are_unsent() {
        let (pages, page) = (UnsentPages::default(), || (0..3).map(|byte| Ok(vec![byte])));
        let mut bodies = Vec::from_iter((0..=MAX_UNSENT_PAGES).map(|_| pages.add(page())));
        assert!(bodies.remove(0).collect().await.is_err());
        for body in bodies {
            assert_eq!(body.collect().await.unwrap().to_bytes(), [0, 1, 2][..]);
        }
    }

    #[tokio::test]
    async fn a_chunk_is_made_only_when_it_is_asked_for() {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let endless = std::iter::repeat_with(|| Ok(vec![MADE.fetch_add(1, Relaxed) as u8]));
        let mut body = UnsentPages::default().add(endless);
        for asked in 1..=3 {
            body.frame().await.unwrap().unwrap();
            assert_eq!(MADE.load(Relaxed), asked);
        }
    }
}
