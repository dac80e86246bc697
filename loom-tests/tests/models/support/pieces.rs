//! Data for models to race on, and ways to poll and to fail.

use crate::primitives::Parker;
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

/// A count in plain memory: loom fails the model unless each use is ordered after the last change.
#[derive(Default)]
pub struct Plain(loom::cell::Cell<usize>);

// SAFETY: loom runs one thread at a time, and reports an access that could have raced.
unsafe impl Sync for Plain {}

impl Plain {
    pub fn bump(&self) {
        self.0.set(self.0.get() + 1);
    }

    pub fn get(&self) -> usize {
        self.0.get()
    }
}

/// Bumps a count when it is dropped.
pub struct OnDrop<'a>(pub &'a Plain);

impl Drop for OnDrop<'_> {
    fn drop(&mut self) {
        self.0.bump();
    }
}

/// A count that loom cannot see, so reading it adds neither schedules nor order.
#[derive(Default)]
pub struct Tally(AtomicUsize);

impl Tally {
    pub fn bump(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// Holds one thread, as a leaf that never yields would, until another opens it.
#[derive(Default)]
pub struct Gate(Parker);

impl Gate {
    pub fn wait(&self) {
        self.0.park();
    }

    pub fn open(&self) {
        self.0.unpark();
    }
}

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.open();
    }
}

/// Polls `future` on this thread, again only after a wake. Gives its value, and whether it had to wait.
pub fn block_on<F: Future>(future: F) -> (F::Output, bool) {
    let (mut future, gate) = (pin!(future), Arc::new(Gate::default()));
    let waker = Waker::from(gate.clone());
    let mut waited = false;
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (value, waited);
        }
        waited = true;
        gate.wait();
    }
}

/// Polls with a waker that wakes nobody, and that counts as a leak if it is never dropped.
pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    let waker = Waker::from(Arc::new(Gate::default()));
    Pin::new(future).poll(&mut Context::from_waker(&waker))
}

/// The payload of a panic that a model means to happen. One with text is a finding.
struct Planned;

pub fn fail() {
    panic::resume_unwind(Box::new(Planned))
}

/// Whether `code` raised the panic of [`fail`].
pub fn fails(code: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(code)).is_err_and(|payload| payload.is::<Planned>())
}
