//! Closures that nobody waits for, as from `rayon::spawn`.
//!
//! They stay out of the workers' deques, where a waiting call would have to step over them and a yield could not tell
//! them from tasks. Instead each worker has a queue here, and all other threads share one more. For every queue that is
//! not empty, a *token* is queued in the pool: a job that runs closures until its worker is wanted elsewhere.

use super::Pool;
use crate::primitives::{HAS_THREADS, Mutex, Padded};
use crate::raw::sync::{self, Reach};
use crate::raw::{self, Arrival, PoolId};
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

/// It must not panic.
type Closure = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Spawns {
    /// Made at the first spawn. The last is for the threads outside the pool.
    queues: OnceLock<Box<[Padded<Mutex<Queue>>]>>,
    /// Whether even a queue's own worker takes the oldest.
    pub(super) oldest_first: bool,
}

impl Spawns {
    pub(super) fn len(&self) -> usize {
        self.queues.get().into_iter().flatten().map(|queue| queue.lock().closures.len()).sum()
    }
}

#[derive(Default)]
struct Queue {
    closures: VecDeque<Closure>,
    has_token: bool,
}

/// It does its work when it is dropped, so that a shutdown, which cancels its job or refuses it, skips no closure.
struct Token {
    pool: Arc<Pool>,
    queue: usize,
}

impl Drop for Token {
    fn drop(&mut self) {
        let (pool, queue) = (&self.pool, self.queue);
        pool.queues()[queue].lock().has_token = false;
        let mut next = pool.take_spawned(queue);
        let is_last = pool.is_shut_down();
        if !is_last {
            pool.ensure_token(queue, Arrival::Deferred);
        }
        while let Some(closure) = next {
            closure();
            // A task that a closure started may have failed this job, which later closures should not see.
            if !is_last && (sync::must_give_way() || raw::is_cancelled()) {
                return;
            }
            next = pool.take_spawned(pool.own_queue()).or_else(|| pool.take_spawned(queue));
        }
    }
}

impl Pool {
    /// The index of this thread's worker, if that is one of this pool's.
    #[inline]
    pub(crate) fn own_worker(&self) -> Option<usize> {
        sync::index_in(PoolId::of(self))
    }

    fn own_queue(&self) -> usize {
        self.own_worker().unwrap_or(self.config.workers)
    }

    fn queues(&self) -> &[Padded<Mutex<Queue>>] {
        self.spawns.queues.get_or_init(|| (0..=self.config.workers).map(|_| Padded::default()).collect())
    }

    pub(crate) fn spawn_closure(self: &Arc<Self>, closure: Closure) {
        let queue = self.own_queue();
        self.queues()[queue].lock().closures.push_back(closure);
        // A worker that spawns should not interrupt itself.
        self.ensure_token(
            queue,
            if queue < self.config.workers { Arrival::Deferred } else { Arrival::Urgent },
        );
    }

    fn ensure_token(self: &Arc<Self>, queue: usize, why: Arrival) {
        let mut state = self.queues()[queue].lock();
        // With no threads, only yields and broadcasts run the closures.
        if !HAS_THREADS || state.closures.is_empty() || std::mem::replace(&mut state.has_token, true) {
            return;
        }
        drop(state);
        let place = self.own_worker().map_or(0, |_| raw::current_place());
        let token = Token { pool: self.clone(), queue };
        sync::start_job(self.clone(), place, why, async move { drop(token) });
    }

    fn take_spawned(&self, queue: usize) -> Option<Closure> {
        let takes_newest = self.own_worker() == Some(queue) && !self.spawns.oldest_first;
        let closures = &mut self.spawns.queues.get()?[queue].lock().closures;
        if takes_newest { closures.pop_back() } else { closures.pop_front() }
    }

    /// Whether this thread has spawned a closure here that nobody has started.
    pub(crate) fn has_spawned(&self) -> bool {
        self.spawns.queues.get().is_some_and(|queues| !queues[self.own_queue()].lock().closures.is_empty())
    }

    /// For a worker that yields: runs one spawned closure. False if it found none.
    pub(crate) fn run_spawned(self: &Arc<Self>, reach: Reach) -> bool {
        let mut others = (0..=self.config.workers).rev().filter(|_| reach == Reach::ThePool);
        let closure = self.take_spawned(self.own_queue());
        let closure = closure.or_else(|| others.find_map(|queue| self.take_spawned(queue)));
        closure.map(|closure| sync::in_own_job(self.clone(), closure)).is_some()
    }
}
