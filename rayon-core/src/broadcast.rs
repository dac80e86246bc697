//! One closure, once on every worker.

use crate::Yield;
use crate::support::{self, Pool};
use crate::thread::report_panic_of;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// Tells a broadcast's closure where it is running.
pub struct BroadcastContext<'a> {
    index: usize,
    num_threads: usize,
    /// Neither `Send`, `Sync` nor unwind-safe, like the original.
    _marker: PhantomData<&'a mut dyn Fn()>,
}

impl BroadcastContext<'_> {
    pub(crate) fn new(index: usize, num_threads: usize) -> Self {
        BroadcastContext { index, num_threads, _marker: PhantomData }
    }

    /// This worker's number, below [`num_threads`](Self::num_threads).
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many workers the broadcast goes to.
    #[inline]
    pub fn num_threads(&self) -> usize {
        self.num_threads
    }
}

impl fmt::Debug for BroadcastContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BroadcastContext")
            .field("index", &self.index)
            .field("num_threads", &self.num_threads)
            .finish()
    }
}

/// Runs `op` on every worker of the current pool, and returns the results in the order of their indices.
///
/// A worker runs it between two tasks, once it has started all that it queued with [`spawn`](crate::spawn()), or
/// earlier if it is waiting for a call of its own.
///
/// ```
/// let indices = rayon_core::broadcast(|context| context.index());
/// assert!(indices.into_iter().eq(0..rayon_core::current_num_threads()));
/// ```
///
/// # Panics
/// If `op` panics anywhere, one of those panics goes on in the caller, once every worker has run it.
#[track_caller]
pub fn broadcast<OP, R>(op: OP) -> Vec<R>
where
    OP: Fn(BroadcastContext<'_>) -> R + Sync,
    R: Send,
{
    awaited(&Pool::current(), op)
}

/// Like [`broadcast`], but returns at once. Panics go where those of [`spawn`](crate::spawn()) do.
pub fn spawn_broadcast<OP>(op: OP)
where
    OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
{
    detached(&Pool::current(), op);
}

#[track_caller]
pub(crate) fn awaited<R: Send>(pool: &Pool, op: impl Fn(BroadcastContext<'_>) -> R + Sync) -> Vec<R> {
    // Such a thread has no loop in which it would get to its own spawns first.
    while pool.is_served_by_caller() && crate::yield_local() == Some(Yield::Executed) {}
    let (op, workers) = (&op, pool.workers());
    let mut results: Vec<Option<R>> = (0..workers).map(|_| None).collect();
    pool.scope(|scope| {
        for (index, result) in results.iter_mut().enumerate() {
            let run = move || op(BroadcastContext::new(index, workers));
            support::spawn_on(scope, index, move |_| *result = Some(run()));
        }
    });
    results.into_iter().map(|result| result.expect("a scope that returns has run every closure")).collect()
}

pub(crate) fn detached(pool: &Pool, op: impl Fn(BroadcastContext<'_>) + Send + Sync + 'static) {
    let workers = pool.workers();
    for (index, op) in std::iter::repeat_n(Arc::new(op), workers).enumerate() {
        pool.spawn(Some(index), move || report_panic_of(move || op(BroadcastContext::new(index, workers))));
    }
}
