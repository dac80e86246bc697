//! The user's code around the life of each worker thread.

use super::pool::Pool;
use super::worker_loop;
use crate::error::{Error, ErrorKind};
use crate::raw::{self, Worker};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// A thread that is about to work for a runtime. See [`Builder::wrap_workers`](crate::Builder::wrap_workers).
#[must_use = "the thread does no work unless `run` is called"]
pub struct WorkerThread<'a> {
    index: usize,
    work: &'a mut dyn FnMut(),
}

impl WorkerThread<'_> {
    /// The number in the thread's name: from 0, with the spares of a blocking runtime after the workers.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Runs tasks on this thread until the runtime shuts down.
    pub fn run(self) {
        (self.work)();
    }
}

impl fmt::Debug for WorkerThread<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerThread").field("index", &self.index).finish_non_exhaustive()
    }
}

type Wrapper = Arc<dyn Fn(WorkerThread<'_>) + Send + Sync>;

/// Outermost first. Only new threads call them, so no caller sees what a panic left of their state.
#[derive(Default)]
pub(crate) struct Wrappers(AssertUnwindSafe<Vec<Wrapper>>);

impl Wrappers {
    pub(crate) fn push(&mut self, wrapper: impl Fn(WorkerThread<'_>) + Send + Sync + 'static) {
        self.0.push(Arc::new(wrapper));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Wrappers {
    /// The last reference to a pool can go deep inside the core, where nothing may unwind.
    fn drop(&mut self) {
        for wrapper in self.0.drain(..) {
            std::panic::catch_unwind(AssertUnwindSafe(|| drop(wrapper))).unwrap_or_else(std::mem::forget);
        }
    }
}

impl Clone for Wrappers {
    fn clone(&self) -> Wrappers {
        Wrappers(AssertUnwindSafe(self.0.clone()))
    }
}

impl fmt::Debug for Wrappers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.len().fmt(f)
    }
}

fn nest(wrappers: &[Wrapper], index: usize, work: &mut dyn FnMut()) {
    match wrappers {
        [] => work(),
        [outer, inner @ ..] => outer(WorkerThread { index, work: &mut || nest(inner, index, work) }),
    }
}

/// The life of a worker or a spare. It calls `report` once: before it works, or to say why it never will.
pub(super) fn main(
    pool: &Arc<Pool>,
    index: usize,
    worker: Option<Worker>,
    report: impl FnOnce(Result<(), Error>),
) {
    let wrappers = &pool.config.wrappers;
    if wrappers.is_empty() {
        report(Ok(()));
        return pool.in_force_during(|| _ = worker_loop::main(pool, worker));
    }
    let mut unstarted = Some((worker, report));
    let mut mistake = "returned without calling `run` on its argument".to_owned();
    let mut work = || {
        if raw::place_count().is_some() {
            mistake = "called `run` inside a finish; call it outside any".into();
        } else if let Some((worker, report)) = unstarted.take() {
            report(Ok(()));
            pool.in_force_during(|| _ = worker_loop::main(pool, worker));
        }
    };
    let ended = catch_unwind(AssertUnwindSafe(|| nest(&wrappers.0, index, &mut work)));
    if let Some((_, report)) = unstarted {
        if let Err(payload) = &ended {
            mistake = format!("panicked: {}", crate::error::panic_text(&**payload));
        }
        let message = format!("worker {index} did not start: the closure given to `wrap_workers` {mistake}");
        report(Err(Error::new(ErrorKind::ThreadStart, message)));
    }
}
