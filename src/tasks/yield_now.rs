//! `yield_now` and `checkpoint`.

use crate::primitives::explorer;
use std::future::poll_fn;
use std::task::Poll;

/// Lets other tasks run. The caller goes behind those that its worker has queued, and an idle worker may take it.
///
/// If that queue does not shrink for a few milliseconds, the caller goes on regardless. Nor does it wait longer than
/// that for another job's tasks.
///
/// It is also a point at which a cancelled task is destroyed. It works on any executor.
///
/// ```
/// use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
///
/// let ready = &AtomicBool::new(false);
/// serrano::run(async |cx| {
///     cx.spawn(async { ready.store(true, SeqCst) });
///     while !ready.load(SeqCst) {
///         serrano::yield_now().await;
///     }
/// });
/// ```
///
/// # Cancel safety
/// Dropping it loses nothing.
///
/// # Panics
/// Never.
#[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
pub fn yield_now() -> impl Future<Output = ()> + Send + Sync + Unpin {
    let (mut yielded, line) = (false, explorer::Line::of_caller());
    poll_fn(move |cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        line.tell();
        crate::raw::note_yield();
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Like [`yield_now`], but only if the task has had its share of the worker, about a millisecond or two. Otherwise it
/// costs one load, so a long computation can await it often. On another executor it yields once in some hundreds of
/// calls.
///
/// Every future of this crate does this by itself, so only a loop that awaits none of them needs it.
///
/// ```
/// let ended = serrano::run(|cx| {
///     serrano::cancellable(async move |canceller| {
///         cx.spawn(async move { canceller.cancel() });
///         loop {
///             serrano::checkpoint().await;
///         }
///     })
/// });
/// assert_eq!(ended, None::<()>);
/// ```
///
/// # Cancel safety
/// Dropping it loses nothing.
///
/// # Panics
/// Never.
#[doc(alias = "consume_budget", alias = "coop")]
#[inline(always)]
pub fn checkpoint() -> impl Future<Output = ()> + Send + Sync + Unpin {
    crate::raw::Checkpoint::default()
}
