//! Blocking calls, on threads that are no runtime's workers.

use super::local::Locals;
use crate::task::contain;
use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

const DEFAULT_MAX_THREADS: usize = 256;

/// How long a thread waits for another call before it ends.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Runs a call that blocks, such as file I/O, on a separate set of threads, while the worker takes other tasks.
///
/// The process shares one such set, of at most 256 threads. Past that bound, calls queue in order; none fails.
/// An [`UnblockPool`] has a bound of its own. The call starts at the first poll, from any executor, and sees
/// the caller's [task-locals](crate::TaskLocal) and tracing span.
///
/// ```
/// let length = serrano::run(async |_| serrano::unblock(|| std::fs::read("Cargo.toml")).await)?.len();
/// assert!(length > 0);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Cancel safety
/// Dropped while the call is queued, it drops the call unstarted. A call that has started cannot be interrupted:
/// it runs to its end, no finish waits for it, and its result or its panic is dropped.
///
/// # Panics
/// The `.await` raises a panic of the call.
#[track_caller]
#[must_use = "the call does not start until this is awaited"]
pub fn unblock<T, F>(call: F) -> impl Future<Output = T> + Send
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    static DEFAULT: LazyLock<UnblockPool> = LazyLock::new(|| UnblockPool::new(DEFAULT_MAX_THREADS));
    DEFAULT.unblock(call)
}

/// A set of threads for blocking calls, with its own bound. Clones share the threads.
///
/// Threads start when they are needed. They end after ten idle seconds, or once every clone is gone and the
/// calls are done. If the system will start none at all, the caller's own thread makes the call.
///
/// ```
/// let disk = serrano::UnblockPool::new(4);
/// assert_eq!(serrano::run(|_| disk.unblock(|| 6 * 7)), 42);
/// ```
#[derive(Clone)]
pub struct UnblockPool(Arc<Owner>);

/// Dismisses the threads once no pool and no future is left.
struct Owner(Arc<Crew>);

struct Crew {
    max_threads: usize,
    stack_size: Option<usize>,
    roster: Mutex<Roster>,
    work_or_dismissal: Condvar,
}

type Call = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Roster {
    queue: BTreeMap<u64, Call>,
    next_ticket: u64,
    threads: usize,
    idle: usize,
    dismissed: bool,
}

/// No user code runs under these locks, so poison says nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl UnblockPool {
    /// A set of at most `max_threads` threads, none of which is started yet.
    ///
    /// # Panics
    /// If `max_threads` is 0.
    #[track_caller]
    pub fn new(max_threads: usize) -> UnblockPool {
        assert!(max_threads > 0, "an `UnblockPool` of 0 threads could make no call; give it at least 1");
        UnblockPool::with_stack(max_threads, None)
    }

    fn with_stack(max_threads: usize, stack_size: Option<usize>) -> UnblockPool {
        let crew =
            Crew { max_threads, stack_size, roster: Mutex::default(), work_or_dismissal: Condvar::new() };
        UnblockPool(Arc::new(Owner(Arc::new(crew))))
    }

    /// [`unblock`] on these threads.
    ///
    /// # Cancel safety
    /// As for `unblock`: a queued call is dropped, and one that has started runs to its end.
    ///
    /// # Panics
    /// The `.await` raises a panic of the call.
    #[track_caller]
    #[must_use = "the call does not start until this is awaited"]
    pub fn unblock<T, F>(&self, call: F) -> impl Future<Output = T> + Send + use<T, F>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        crate::primitives::explorer::refuse("`unblock`", "make the call in a task, with `future`");
        let owner = self.0.clone();
        async move {
            let reply = Arc::new(Mutex::new(Reply { outcome: None, reader: None }));
            let (call, sender) = (with_surroundings(call), reply.clone());
            let _queued =
                owner.0.queue(Box::new(move || Reply::send(&sender, catch_unwind(AssertUnwindSafe(call)))));
            poll_fn(|cx| Reply::poll(&reply, cx.waker()))
                .await
                .unwrap_or_else(|payload| resume_unwind(payload))
        }
    }
}

impl fmt::Debug for UnblockPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnblockPool").field("max_threads", &self.0.0.max_threads).finish_non_exhaustive()
    }
}

/// `call`, with the running code's task-locals and span.
fn with_surroundings<T>(call: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let locals = Locals::current();
    #[cfg(feature = "tracing")]
    let spans = super::Spans::if_subscribed();
    move || {
        #[cfg(feature = "tracing")]
        let _entered = spans.as_ref().map(super::Spans::enter);
        locals.around(call)
    }
}

impl Crew {
    fn queue(self: &Arc<Self>, call: Call) -> Queued<'_> {
        let mut roster = lock(&self.roster);
        let ticket = roster.next_ticket;
        roster.next_ticket += 1;
        roster.queue.insert(ticket, call);
        let needs_thread = roster.queue.len() > roster.idle && roster.threads < self.max_threads;
        roster.threads += usize::from(needs_thread);
        drop(roster);
        self.work_or_dismissal.notify_one();
        if needs_thread {
            self.start_thread();
        }
        Queued { crew: self, ticket }
    }

    /// Starts a thread that has been counted.
    fn start_thread(self: &Arc<Self>) {
        let mut builder = thread::Builder::new().name("serrano-unblock".into());
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        let crew = self.clone();
        if builder.spawn(move || crew.serve(KEEP_ALIVE)).is_err() {
            let mut roster = lock(&self.roster);
            if roster.threads > 1 {
                roster.threads -= 1;
            } else {
                drop(roster);
                self.serve(Duration::ZERO);
            }
        }
    }

    /// Makes calls until none has come for `patience`. The thread stops counting only with the queue empty.
    fn serve(&self, patience: Duration) {
        let mut roster = lock(&self.roster);
        let mut timed_out = patience.is_zero();
        loop {
            if let Some((_, call)) = roster.queue.pop_first() {
                drop(roster);
                contain(call);
                timed_out = patience.is_zero();
                roster = lock(&self.roster);
            } else if timed_out || roster.dismissed {
                roster.threads -= 1;
                return;
            } else {
                roster.idle += 1;
                let waited = self.work_or_dismissal.wait_timeout(roster, patience);
                let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                (roster, timed_out) = (guard, wait.timed_out());
                roster.idle -= 1;
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        lock(&self.0.roster).dismissed = true;
        self.0.work_or_dismissal.notify_all();
    }
}

/// Takes a call back unless it has started.
struct Queued<'a> {
    crew: &'a Crew,
    ticket: u64,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let unstarted = lock(&self.crew.roster).queue.remove(&self.ticket);
        drop(unstarted);
    }
}

struct Reply<T> {
    outcome: Option<thread::Result<T>>,
    reader: Option<Waker>,
}

impl<T> Reply<T> {
    fn send(this: &Mutex<Self>, outcome: thread::Result<T>) {
        let mut reply = lock(this);
        reply.outcome = Some(outcome);
        let reader = reply.reader.take();
        drop(reply);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    fn poll(this: &Mutex<Self>, reader: &Waker) -> Poll<thread::Result<T>> {
        let reader = reader.clone();
        let mut reply = lock(this);
        let (outcome, earlier) = (reply.outcome.take(), reply.reader.replace(reader));
        drop(reply);
        drop(earlier);
        outcome.map_or(Poll::Pending, Poll::Ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(miri, ignore = "Miri starts a thread with any stack")]
    fn the_caller_makes_the_call_if_no_thread_will_start() {
        let pool = UnblockPool::with_stack(2, Some(usize::MAX / 4));
        for _ in 0..3 {
            let maker = futures::executor::block_on(pool.unblock(|| thread::current().id()));
            assert_eq!(maker, thread::current().id());
        }
    }
}
