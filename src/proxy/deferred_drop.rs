//! Frees values on a background thread.
//!
//! After a reload, the last holder of the old config is usually a worker. Freeing a large tokenizer
//! there would delay every stream on that worker while it lasts.

use std::io;
use std::ops::Deref;
use std::sync::mpsc::{self, Sender};

/// The queue needs no bound: it holds only values that were already in memory.
pub struct DropThread(Sender<Box<dyn Send>>);

impl DropThread {
    /// The thread ends when this and every value that it has wrapped are gone.
    pub fn start() -> io::Result<Self> {
        let (sender, values) = mpsc::channel();
        let drop_all = move || values.into_iter().for_each(drop);
        std::thread::Builder::new().name("config-drop".into()).spawn(drop_all)?;
        Ok(Self(sender))
    }

    pub fn wrap<T: Send>(&self, value: T) -> DeferredDrop<T> {
        DeferredDrop { value: Some(Box::new(value)), thread: self.0.clone() }
    }
}

/// A value that goes to a [`DropThread`] when it is dropped.
pub struct DeferredDrop<T: Send + 'static> {
    value: Option<Box<T>>,
    thread: Sender<Box<dyn Send>>,
}

impl<T: Send> Deref for DeferredDrop<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes the value")
    }
}

impl<T: Send> Drop for DeferredDrop<T> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            // If the thread is gone, the value comes back in the error, and is freed here.
            let _ = self.thread.send(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct ReportsItsThread(Sender<Option<String>>);

    impl Drop for ReportsItsThread {
        fn drop(&mut self) {
            self.0.send(std::thread::current().name().map(str::to_owned)).unwrap();
        }
    }

    #[test]
    fn the_value_is_freed_on_the_background_thread() {
        let (report, name) = mpsc::channel();
        drop(DropThread::start().unwrap().wrap(ReportsItsThread(report)));
        assert_eq!(name.recv().unwrap().unwrap(), "config-drop");
    }
}
