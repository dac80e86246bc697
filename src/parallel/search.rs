//! Early exit: a finish that the first result ends.

use crate::primitives::Mutex;
use crate::{Canceller, cancellable};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A [`finish`](crate::finish) that ends early with the first result that a task [puts](Search::put), or gives
/// `None` if all end without one. Either way it returns only once every task is gone.
///
/// ```
/// let root = serrano::run(|cx| {
///     serrano::finish_search(move |search| {
///         cx.forall(0..u64::MAX, move |n| {
///             if n.checked_mul(n) == Some(1 << 20) {
///                 search.put(n);
///             }
///         })
///     })
/// });
/// assert_eq!(root, Some(1024));
/// ```
///
/// # Cancel safety
/// As for `finish`: dropping it cancels its tasks and returns at once. A result is dropped.
///
/// # Panics
/// As for `finish`. A result hides no panic.
pub async fn finish_search<T, F: Future<Output = ()>>(body: impl FnOnce(Search<T>) -> F) -> Option<T> {
    let state = Arc::new(State { is_found: AtomicBool::new(false), slot: Mutex::new(Slot::Empty) });
    cancellable(|canceller| body(Search { state: state.clone(), canceller })).await;
    match std::mem::replace(&mut *state.slot.lock(), Slot::Closed) {
        Slot::Found(result) => Some(result),
        Slot::Empty | Slot::Closed => None,
    }
}

/// Ends a [`finish_search`] with a result. It can be cloned, and used from any task or thread.
pub struct Search<T> {
    state: Arc<State<T>>,
    canceller: Canceller,
}

struct State<T> {
    /// Only a hint: the lock decides who was first.
    is_found: AtomicBool,
    slot: Mutex<Slot<T>>,
}

enum Slot<T> {
    Empty,
    Found(T),
    Closed,
}

impl<T> Search<T> {
    /// Gives the search its result and cancels the rest of it. The caller goes on until it next suspends.
    ///
    /// If another result came first, or the search has ended, this one is dropped.
    pub fn put(&self, result: T) {
        let mut slot = self.state.slot.lock();
        if matches!(*slot, Slot::Empty) {
            *slot = Slot::Found(result);
            self.state.is_found.store(true, Relaxed);
        }
        drop(slot);
        self.canceller.cancel();
    }

    /// Whether a result has been put. It costs one load, so long synchronous code can check it often.
    #[inline]
    pub fn is_found(&self) -> bool {
        self.state.is_found.load(Relaxed)
    }
}

impl<T> Clone for Search<T> {
    fn clone(&self) -> Self {
        Search { state: self.state.clone(), canceller: self.canceller.clone() }
    }
}

opaque_debug!(Search<T>);
