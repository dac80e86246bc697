//! Blocking calls, on threads that are no runtime's workers.

#[cfg(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))))]
mod explored;
mod observed;
mod threads;

use crate::primitives::explorer;
use crate::raw::Checkpoint;
use crate::raw::observe::Origin;
use crate::scheduler::Pool;
use crate::tasks::task_local::Locals;
use crate::wait::oneshot::Oneshot;
use observed::Observed;
use std::fmt;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use threads::Threads;

const DEFAULT_MAX_THREADS: usize = 256;

const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Runs a call that blocks, such as file I/O, on a separate set of threads, while the worker takes other tasks.
///
/// The process shares one such set, of at most 256 threads. Past that bound, calls queue in order; none fails.
/// An [`UnblockPool`] has a bound of its own. The call starts at the first poll, from any executor, and sees
/// the caller's [task-locals](crate::TaskLocal), tracing span and, with the feature `tokio`, tokio context. The
/// caller's runtime stays [in force](crate::RuntimeHandle::current), so [`sync`](crate::sync) calls use its workers.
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
struct Owner(Arc<Threads>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.dismiss();
    }
}

impl UnblockPool {
    /// A set of at most `max_threads` threads, none of which is started yet.
    ///
    /// # Panics
    /// If `max_threads` is 0.
    #[track_caller]
    pub fn new(max_threads: usize) -> UnblockPool {
        assert!(max_threads > 0, "an `UnblockPool` of 0 threads could make no call; give it at least 1");
        UnblockPool::of(Threads::new(max_threads, KEEP_ALIVE, None))
    }

    fn of(threads: Threads) -> UnblockPool {
        UnblockPool(Arc::new(Owner(Arc::new(threads))))
    }

    /// [`unblock`] on these threads.
    ///
    /// # Cancel safety
    /// As for [`unblock`](crate::unblock()): a queued call is dropped, and one that has started runs to its end.
    ///
    /// # Panics
    /// The `.await` raises a panic of the call.
    #[doc(alias = "spawn_blocking", alias = "block_in_place")]
    #[track_caller]
    #[must_use = "the call does not start until this is awaited"]
    pub fn unblock<T, F>(&self, call: F) -> impl Future<Output = T> + Send + use<T, F>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (owner, line, origin) = (self.0.clone(), explorer::Line::of_caller(), Origin::of_caller());
        async move {
            line.tell();
            Checkpoint::default().await;
            #[cfg(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))))]
            if explorer::is_exploring() {
                line.tell();
                return explored::as_job(call).await;
            }
            let (reply, observed) = (Arc::new(Oneshot::new()), Observed::new(origin));
            let (call, sender) = (AssertUnwindSafe(with_surroundings(call)), reply.clone());
            let call = observed.timed(|| catch_unwind(call));
            let _queued = owner.0.queue(Box::new(move || sender.send(call())));
            let result = poll_fn(|cx| {
                let polled = reply.poll(cx.waker());
                if polled.is_pending() {
                    observed.note_wait(cx.waker(), origin);
                }
                polled
            })
            .await;
            observed.note_result();
            result.unwrap_or_else(|payload| resume_unwind(payload))
        }
    }
}

impl fmt::Debug for UnblockPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnblockPool").field("max_threads", &self.0.0.max_threads).finish_non_exhaustive()
    }
}

/// `call`, with the running code's task-locals, pool, span and tokio context.
fn with_surroundings<T>(call: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let (locals, pool) = (Locals::current(), Pool::in_force());
    #[cfg(feature = "tokio")]
    let tokio = tokio::runtime::Handle::try_current().ok();
    #[cfg(feature = "tracing")]
    let spans = crate::raw::Spans::if_subscribed();
    move || {
        #[cfg(feature = "tracing")]
        let _entered = spans.as_ref().map(crate::raw::Spans::enter);
        #[cfg(feature = "tokio")]
        let _in_tokio = tokio.as_ref().map(tokio::runtime::Handle::enter);
        match pool {
            Some(pool) => pool.in_force_during(|| locals.around(call)),
            None => locals.around(call),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::executor::block_on;
    use std::cell::Cell;
    use std::sync::mpsc::{self, RecvTimeoutError::Disconnected};
    use std::thread;

    const PATIENCE: Duration = Duration::from_secs(120);

    #[test]
    #[cfg_attr(miri, ignore = "Miri starts a thread with any stack")]
    fn the_caller_makes_the_call_if_no_thread_will_start() {
        let pool = UnblockPool::of(Threads::new(2, KEEP_ALIVE, Some(usize::MAX / 4)));
        for _ in 0..3 {
            let maker = block_on(pool.unblock(|| thread::current().id()));
            assert_eq!(maker, thread::current().id());
        }
    }

    /// Makes a call on `pool`, and gives a channel that closes when the thread which made it has ended.
    fn watch_a_thread(pool: &UnblockPool) -> mpsc::Receiver<()> {
        thread_local!(static HELD: Cell<Option<mpsc::Sender<()>>> = const { Cell::new(None) });
        let (alive, ended) = mpsc::channel();
        block_on(pool.unblock(|| HELD.set(Some(alive))));
        ended
    }

    #[test]
    fn threads_end_when_their_pool_is_dropped() {
        let ended = watch_a_thread(&UnblockPool::of(Threads::new(1, 100 * PATIENCE, None)));
        assert_eq!(ended.recv_timeout(PATIENCE), Err(Disconnected));
    }

    #[test]
    fn an_idle_thread_ends_and_the_next_call_starts_another() {
        let pool = UnblockPool::of(Threads::new(1, Duration::from_millis(1), None));
        for _ in 0..2 {
            assert_eq!(watch_a_thread(&pool).recv_timeout(PATIENCE), Err(Disconnected));
        }
    }
}
