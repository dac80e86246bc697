//! Any number of closures that borrow from the caller, which waits for them all.

use crate::fifo::Fifo;
use crate::support::{self, Pool, ScopeWith};
use crate::{BroadcastContext, NotUnwindSafe};
use ref_cast::{RefCastCustom, ref_cast_custom};
use std::fmt;
use std::sync::Arc;

/// Takes the closures of a [`scope`], which may borrow for `'scope`.
#[derive(RefCastCustom)]
#[repr(transparent)]
pub struct Scope<'scope>(support::Scope<'scope>, #[trivial] NotUnwindSafe);

/// Takes the closures of a [`scope_fifo`], which may borrow for `'scope`.
#[derive(RefCastCustom)]
#[repr(transparent)]
pub struct ScopeFifo<'scope>(ScopeWith<'scope, Arc<Queues<'scope>>>, #[trivial] NotUnwindSafe);

type Queued<'scope> = Box<dyn FnOnce(&ScopeFifo<'scope>) + Send + 'scope>;

/// One for each worker, and a last one for all other threads.
type Queues<'scope> = [Fifo<Queued<'scope>>];

/// Runs `op` in the current pool, and returns once every closure that was spawned in its scope has run.
/// A worker starts the newest of its own closures first, and takes the oldest of another's.
///
/// ```
/// let mut squares = [0; 4];
/// rayon_core::scope(|scope| {
///     for (number, square) in squares.iter_mut().enumerate() {
///         scope.spawn(move |_| *square = number * number);
///     }
/// });
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
///
/// # Panics
/// If `op` or any closure panics, all the others still run. Then one of the panics goes on in the caller.
#[inline]
#[track_caller]
pub fn scope<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R + Send,
    R: Send,
{
    support::on_worker(|| in_place_scope(op))
}

/// Like [`scope`], but the closures that one thread spawns start oldest first.
#[track_caller]
pub fn scope_fifo<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
    R: Send,
{
    support::on_worker(|| in_place_scope_fifo(op))
}

/// Like [`scope`], but `op` itself runs on the calling thread. What it spawns runs in the pool.
#[inline]
#[track_caller]
pub fn in_place_scope<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R,
{
    support::scope(|scope| op(Scope::wrap(scope)))
}

/// Like [`scope_fifo`], but `op` itself runs on the calling thread. What it spawns runs in the pool.
#[track_caller]
pub fn in_place_scope_fifo<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R,
{
    fifo(&Pool::current(), op)
}

#[track_caller]
pub(crate) fn fifo<'scope, R>(pool: &Pool, op: impl FnOnce(&ScopeFifo<'scope>) -> R) -> R {
    let queues = (0..=pool.workers()).map(|_| Fifo::new()).collect();
    pool.scope(|scope| ScopeFifo::lend(scope, queues, op))
}

fn spawn_on_all<'scope>(
    scope: &support::Scope<'scope>,
    body: impl Fn(&support::Scope<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
) {
    let workers = support::workers_of(scope);
    for (index, body) in std::iter::repeat_n(Arc::new(body), workers).enumerate() {
        support::spawn_on(scope, index, move |scope| body(scope, BroadcastContext::new(index, workers)));
    }
}

impl<'scope> Scope<'scope> {
    #[ref_cast_custom]
    #[inline]
    pub(crate) fn wrap<'a>(scope: &'a support::Scope<'scope>) -> &'a Self;

    /// Queues `body`, and returns. It runs before the scope ends, and gets the scope, to spawn more.
    #[inline]
    #[track_caller]
    pub fn spawn<BODY>(&self, body: BODY)
    where
        BODY: FnOnce(&Scope<'scope>) + Send + 'scope,
    {
        self.0.spawn(|scope| body(Scope::wrap(scope)));
    }

    /// Like [`spawn`](Self::spawn), once for each worker of the scope's pool.
    pub fn spawn_broadcast<BODY>(&self, body: BODY)
    where
        BODY: Fn(&Scope<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
    {
        spawn_on_all(&self.0, move |scope, context| body(Scope::wrap(scope), context));
    }
}

impl<'scope> ScopeFifo<'scope> {
    #[ref_cast_custom]
    #[inline]
    fn wrap<'a>(scope: &'a ScopeWith<'scope, Arc<Queues<'scope>>>) -> &'a Self;

    fn lend<R>(
        scope: &support::Scope<'scope>,
        queues: Arc<Queues<'scope>>,
        user: impl FnOnce(&Self) -> R,
    ) -> R {
        ScopeWith::lend(scope, queues, |scope| user(ScopeFifo::wrap(scope)))
    }

    /// Queues `body` behind the others that this thread has spawned here, and returns. It runs before the scope
    /// ends, and gets the scope, to spawn more.
    #[track_caller]
    pub fn spawn_fifo<BODY>(&self, body: BODY)
    where
        BODY: FnOnce(&ScopeFifo<'scope>) + Send + 'scope,
    {
        let (scope, queues) = self.0.parts();
        // A worker of another pool may share the queue of one of ours, which leaves the order of each intact.
        let index = support::worker_index().unwrap_or(usize::MAX).min(queues.len() - 1);
        let context = support::Inherited::capture();
        queues[index].push(Box::new(|scope| context.run(|| body(scope))));
        let queues = queues.clone();
        scope.spawn(move |scope| {
            let oldest = queues[index].pop();
            ScopeFifo::lend(scope, queues, oldest);
        });
    }

    /// Like [`spawn_fifo`](Self::spawn_fifo), once for each worker of the scope's pool.
    pub fn spawn_broadcast<BODY>(&self, body: BODY)
    where
        BODY: Fn(&ScopeFifo<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
    {
        let (scope, queues) = self.0.parts();
        let queues = queues.clone();
        spawn_on_all(scope, move |scope, context| {
            ScopeFifo::lend(scope, queues.clone(), |it| body(it, context))
        });
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl fmt::Debug for ScopeFifo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopeFifo").finish_non_exhaustive()
    }
}
