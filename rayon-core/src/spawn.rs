//! Closures that nobody waits for.

use crate::fifo::Fifo;
use crate::support::{self, Pool};
use crate::thread::report_panic_of;
use std::sync::Arc;

thread_local! {
    /// What this worker has spawned with `spawn_fifo` in its own pool.
    static QUEUE: Arc<Fifo<Box<dyn FnOnce() + Send>>> = Arc::new(Fifo::new());
}

/// Queues `func` in the current pool, and returns. A worker starts the newest of its own first, and takes the oldest
/// of another's.
///
/// The closure is no part of the caller's scope or finish, which neither waits for it nor cancels it.
///
/// If it panics, the pool's [`panic_handler`](crate::ThreadPoolBuilder::panic_handler) is called. With none, the
/// process aborts.
///
/// ```
/// let (sender, receiver) = std::sync::mpsc::channel();
/// rayon_core::spawn(move || sender.send(6 * 7).unwrap());
/// assert_eq!(receiver.recv(), Ok(42));
/// ```
#[track_caller]
pub fn spawn<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    lifo(&Pool::current(), func);
}

/// Like [`spawn`], but the closures that one thread spawns this way start oldest first.
#[track_caller]
pub fn spawn_fifo<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    fifo(&Pool::current(), func);
}

#[track_caller]
pub(crate) fn lifo(pool: &Pool, func: impl FnOnce() + Send + 'static) {
    pool.spawn(None, || report_panic_of(func));
}

#[track_caller]
pub(crate) fn fifo(pool: &Pool, func: impl FnOnce() + Send + 'static) {
    // What comes from outside the pool is taken oldest first anyway.
    if pool.worker_index().is_none() {
        return lifo(pool, func);
    }
    let (queue, context) = (QUEUE.with(Arc::clone), support::Inherited::capture());
    queue.push(Box::new(|| context.run(func)));
    lifo(pool, move || queue.pop()());
}
