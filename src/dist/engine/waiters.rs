//! Tasks that wait for a condition which lives elsewhere.
//!
//! No lost wake-ups. Waiter: register, then check. Waker: change the condition, then take the list. The
//! list's lock orders the two, so the waiter sees the change or the waker sees the waiter.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::Poll;

use crate::primitives::{Mutex, WakerSet};

#[derive(Default)]
pub(crate) struct Waiters(Mutex<WakerSet>);

impl Waiters {
    /// Waits until `ready` gives a value. Whoever may have changed its answer calls [`Self::wake`].
    pub fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        let mut key = None;
        poll_fn(move |cx| {
            if let Some(value) = ready() {
                return Poll::Ready(value);
            }
            // A waker is user code, so it is cloned and dropped outside the lock.
            let waker = cx.waker().clone();
            let earlier = self.0.lock().enlist(&mut key, waker);
            drop(earlier);
            ready().map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Wakes every waiter. If wakers panic, the first panic goes on once all have been woken.
    pub fn wake(&self) {
        let wakers = self.0.lock().take();
        let woken = wakers.into_iter().map(|(_, waker)| catch_unwind(AssertUnwindSafe(|| waker.wake())));
        let panics: Vec<_> = woken.filter_map(Result::err).collect();
        if let Some(first) = panics.into_iter().next() {
            resume_unwind(first);
        }
    }
}

#[cfg(all(test, not(serrano_core_model)))]
mod tests {
    use super::*;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::task::{Context, Wake, Waker};

    /// Counts its wake, and then panics.
    struct Faulty(Arc<AtomicUsize>);

    impl Wake for Faulty {
        fn wake(self: Arc<Self>) {
            resume_unwind(Box::new(self.0.fetch_add(1, Relaxed)));
        }
    }

    #[test]
    fn a_waker_that_panics_costs_no_other_its_wake() {
        let (waiters, wakes) = (Waiters::default(), Arc::new(AtomicUsize::new(0)));
        let mut waits: Vec<_> = (0..3).map(|_| Box::pin(waiters.until(|| None::<()>))).collect();
        for wait in &mut waits {
            let waker = Waker::from(Arc::new(Faulty(wakes.clone())));
            for _ in 0..2 {
                assert!(wait.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            }
        }
        let panic = catch_unwind(AssertUnwindSafe(|| waiters.wake())).unwrap_err();
        assert_eq!((wakes.load(Relaxed), panic.downcast_ref()), (3, Some(&0usize)));
    }
}
