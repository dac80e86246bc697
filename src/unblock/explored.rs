//! Blocking calls under an explorer, which has no threads to spare.

use crate::primitives::explorer::{self, Step};
use crate::raw::{Root, Stop, Unstarted};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// A job of its own is, like a real call, in no finish of its caller's, and is dropped only if it has not started.
pub(super) async fn as_job<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let scheduler = crate::raw::current_scheduler().expect("an explorer runs everything in a finish");
    let mut job = Root::submit(scheduler, Unstarted::new(async { catch_unwind(AssertUnwindSafe(call)) }));
    let ended = poll_fn(|cx| {
        let polled = job.poll(cx.waker());
        if polled.is_pending() {
            explorer::tell(Step::Wait("a blocking call"));
        }
        polled
    });
    match ended.await {
        Ok(result) => result.unwrap_or_else(|payload| resume_unwind(payload)),
        Err(Stop::Failed(failure)) => failure.raise(),
        // Only a run that has failed cancels the job, and it cancels the caller too.
        Err(Stop::Cancelled) => std::future::pending().await,
    }
}
