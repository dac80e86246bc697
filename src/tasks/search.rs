//! Early exit: a finish that the first result ends.

use super::{Canceller, cancellable};
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::drop_each;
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
/// As for [`finish`](crate::finish()): dropping it cancels its tasks and returns at once. A result is dropped.
///
/// # Panics
/// As for [`finish`](crate::finish()). A result hides no panic, but a promise that was broken on the way to it does not
/// count as one.
#[doc(alias = "find_any", alias = "eureka")]
pub async fn finish_search<T, F: Future<Output = ()>>(body: impl FnOnce(Search<T>) -> F) -> Option<T> {
    let mut owner = Owner(None);
    let state = &mut owner.0;
    cancellable(move |canceller| {
        let (is_found, slot) = (AtomicBool::new(false), Mutex::new(Slot::Empty));
        body(Search(state.insert(Arc::new(State { is_found, slot, canceller })).clone()))
    })
    .await;
    owner.close()
}

/// The finish's own hold on its result.
struct Owner<T>(Option<Arc<State<T>>>);

impl<T> Owner<T> {
    fn close(&mut self) -> Option<T> {
        match std::mem::replace(&mut *self.0.take()?.slot.lock(), Slot::Closed) {
            Slot::Found(result) => Some(result),
            Slot::Empty | Slot::Closed => None,
        }
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        drop_each(self.close());
    }
}

/// Ends a [`finish_search`] with a result. It can be cloned, and used from any task or thread.
pub struct Search<T>(Arc<State<T>>);

struct State<T> {
    /// Only a hint: the lock decides who was first.
    is_found: AtomicBool,
    slot: Mutex<Slot<T>>,
    canceller: Canceller,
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
        let _step = explorer::interfere();
        let mut slot = self.0.slot.lock();
        if matches!(*slot, Slot::Empty) {
            *slot = Slot::Found(result);
            self.0.is_found.store(true, Relaxed);
        }
        drop(slot);
        self.0.canceller.cancel();
    }

    /// Whether a result has been put. It costs one load, so long synchronous code can check it often.
    #[inline]
    pub fn is_found(&self) -> bool {
        explorer::tell(Step::Look);
        self.0.is_found.load(Relaxed)
    }
}

impl<T> Clone for Search<T> {
    fn clone(&self) -> Self {
        Search(self.0.clone())
    }
}

opaque_debug!(Search<T>);
