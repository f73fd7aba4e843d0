//! Runs a test on each of the two paths that a chunked body can take, and checks that it took it.

use std::cell::RefCell;

use super::SSE_HEAD;

thread_local! {
    /// While a test runs on one path, this has the paths that its proxies' debug logs have named.
    static TAKEN: RefCell<Option<Vec<BodyPath>>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyPath {
    Relay,
    Hyper,
}

impl BodyPath {
    /// The head of a stream that takes this path. One that announces trailers is left to hyper.
    pub fn head(self) -> String {
        match self {
            Self::Relay => SSE_HEAD.to_owned(),
            Self::Hyper => SSE_HEAD.replace("OK\r\n", "OK\r\nTrailer: unused\r\n"),
        }
    }
}

/// A failure's output ends with the path's name.
pub fn on_both_paths(mut test: impl FnMut(BodyPath)) {
    for path in [BodyPath::Relay, BodyPath::Hyper] {
        println!("On the path {path:?}");
        TAKEN.set(Some(Vec::new()));
        test(path);
        let taken = TAKEN.take().unwrap();
        assert!(!taken.is_empty() && taken.iter().all(|&each| each == path), "it took {taken:?}");
    }
}

pub fn is_checking_paths() -> bool {
    TAKEN.with_borrow(Option::is_some)
}

/// Takes the debug log of a proxy that has exited.
pub fn note_paths(log: &str) {
    let lines = log.lines().filter(|line| line.contains("Forwarding a response's body"));
    let chunked = lines.filter(|line| line.contains("is_sized=false"));
    let path = |line: &str| if line.contains("relay") { BodyPath::Relay } else { BodyPath::Hyper };
    TAKEN.with_borrow_mut(|taken| taken.get_or_insert_default().extend(chunked.map(path)));
}
