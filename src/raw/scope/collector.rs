//! Keeps the panics of a finish whose tasks go on when one of them fails. A scope with a collector hands its
//! failures to that, and is not cancelled by them.

use super::consequence::catch_poll;
use super::failure::{Failure, catch};
use crate::primitives::Mutex;
use crate::raw::worker::Current;
use std::sync::Arc;
use std::task::{Poll, Waker};

/// The failures so far, or `None` once closed.
#[derive(Clone)]
pub(crate) struct Collector(Arc<Mutex<Option<Vec<Failure>>>>);

impl Collector {
    pub(crate) fn new() -> Collector {
        Collector(Arc::new(Mutex::new(Some(Vec::new()))))
    }

    /// Takes the panics of the current scope's tasks from now on. A finish may have a new scope at each poll.
    pub(crate) fn watch_current_scope(&self) {
        if let Some(scope) = Current::get().scope.get() {
            scope.synced().collector.get_or_insert_with(|| self.clone());
        }
    }

    /// Runs user code and keeps its panic. Once closed, it lets the panic through.
    pub(crate) fn catch<T>(&self, user_code: impl FnOnce() -> T) -> Option<T> {
        catch(user_code).map_err(|failure| self.keep(failure).map(|refused| refused.raise())).ok()
    }

    /// Like `catch`, around a poll. `None` says that the future failed.
    pub(crate) fn catch_poll<T>(&self, waker: &Waker, poll: impl FnOnce() -> Poll<T>) -> Poll<Option<T>> {
        match catch_poll(poll, Poll::is_pending).map_err(|failure| self.keep(failure)) {
            Ok(polled) => polled.map(Some),
            Err(None) => Poll::Ready(None),
            Err(Some(refused)) => {
                refused.raise_in_poll(waker);
                Poll::Pending
            }
        }
    }

    /// Keeps the failure. Gives it back if the collector is closed, or if it is the pool's halt, which must cancel.
    pub(in crate::raw) fn keep(&self, failure: Failure) -> Option<Failure> {
        let mut kept = self.0.lock();
        let Some(kept) = kept.as_mut().filter(|_| failure.as_halt().is_none()) else { return Some(failure) };
        kept.push(failure);
        None
    }

    pub(crate) fn close(&self) -> Vec<Failure> {
        self.0.lock().take().unwrap_or_default()
    }
}
