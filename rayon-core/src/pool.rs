//! A pool that the user built.

use crate::support::Pool;
use crate::{BroadcastContext, NotUnwindSafe, Scope, ScopeFifo, Yield, broadcast, scope, spawn};
use std::fmt;
use std::mem::ManuallyDrop;

/// Workers of its own, from a [`ThreadPoolBuilder`](crate::ThreadPoolBuilder).
///
/// Dropping it returns at once. Its threads end when everything that was spawned has run.
pub struct ThreadPool {
    pool: Pool,
    _marker: NotUnwindSafe,
}

impl ThreadPool {
    pub(crate) fn owning(pool: Pool) -> ThreadPool {
        ThreadPool { pool, _marker: NotUnwindSafe::default() }
    }

    /// Lets the threads go on for as long as the process does.
    pub(crate) fn leak(self) -> Pool {
        ManuallyDrop::new(self).pool.clone()
    }

    /// Runs `op` on one of this pool's workers, which makes this the current pool for whatever `op` calls.
    ///
    /// A worker of another pool that calls this serves broadcasts while it waits, and calls that come back from
    /// `op` to its own pool, but nothing else.
    ///
    /// # Panics
    /// A panic of `op` goes on in the caller.
    #[track_caller]
    pub fn install<OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce() -> R + Send,
        R: Send,
    {
        self.pool.install(op)
    }

    /// How many workers it has.
    #[inline]
    pub fn current_num_threads(&self) -> usize {
        self.pool.workers()
    }

    /// [`current_thread_index`](crate::current_thread_index), but `None` on any thread that is not this pool's.
    #[inline]
    pub fn current_thread_index(&self) -> Option<usize> {
        self.pool.worker_index()
    }

    /// [`current_thread_has_pending_tasks`](crate::current_thread_has_pending_tasks), but `None` on any thread that
    /// is not this pool's.
    #[inline]
    pub fn current_thread_has_pending_tasks(&self) -> Option<bool> {
        self.pool.worker_index().and_then(|_| crate::current_thread_has_pending_tasks())
    }

    /// [`yield_now`](crate::yield_now), but `None` on any thread that is not this pool's.
    pub fn yield_now(&self) -> Option<Yield> {
        self.pool.worker_index().and_then(|_| crate::yield_now())
    }

    /// [`yield_local`](crate::yield_local), but `None` on any thread that is not this pool's.
    pub fn yield_local(&self) -> Option<Yield> {
        self.pool.worker_index().and_then(|_| crate::yield_local())
    }

    /// [`join`](crate::join) in this pool.
    #[track_caller]
    pub fn join<A, B, RA, RB>(&self, oper_a: A, oper_b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(|| crate::join(oper_a, oper_b))
    }

    /// [`scope`](crate::scope()) in this pool.
    #[track_caller]
    pub fn scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| crate::in_place_scope(op))
    }

    /// [`scope_fifo`](crate::scope_fifo) in this pool.
    #[track_caller]
    pub fn scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| crate::in_place_scope_fifo(op))
    }

    /// [`in_place_scope`](crate::in_place_scope), whose closures run in this pool.
    #[track_caller]
    pub fn in_place_scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R,
    {
        self.pool.scope(|scope| op(Scope::wrap(scope)))
    }

    /// [`in_place_scope_fifo`](crate::in_place_scope_fifo), whose closures run in this pool.
    #[track_caller]
    pub fn in_place_scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R,
    {
        scope::fifo(&self.pool, op)
    }

    /// [`spawn`](crate::spawn()) in this pool.
    #[track_caller]
    pub fn spawn<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        spawn::lifo(&self.pool, op);
    }

    /// [`spawn_fifo`](crate::spawn_fifo) in this pool.
    #[track_caller]
    pub fn spawn_fifo<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        spawn::fifo(&self.pool, op);
    }

    /// [`broadcast`](crate::broadcast()) in this pool.
    #[track_caller]
    pub fn broadcast<OP, R>(&self, op: OP) -> Vec<R>
    where
        OP: Fn(BroadcastContext<'_>) -> R + Sync,
        R: Send,
    {
        broadcast::awaited(&self.pool, op)
    }

    /// [`spawn_broadcast`](crate::spawn_broadcast) in this pool.
    pub fn spawn_broadcast<OP>(&self, op: OP)
    where
        OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
    {
        broadcast::detached(&self.pool, op);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.pool.stop_when_idle();
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("num_threads", &self.pool.workers()).finish_non_exhaustive()
    }
}
