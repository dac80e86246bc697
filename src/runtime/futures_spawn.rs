//! The `Spawn` trait of the futures crates, whose jobs nobody awaits.

use crate::primitives::Mutex;
use crate::raw::{Outcome, Root, Stop, Unstarted};
use crate::runtime::RuntimeHandle;
use futures_task::{FutureObj, Spawn, SpawnError};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

/// Each future becomes a job with a finish of its own, which only the runtime's shutdown cancels. A panic ends
/// that job and goes no further than the panic hook. To see it, use `spawn_with_handle` or
/// [`submit`](RuntimeHandle::submit).
///
/// ```
/// use futures::task::SpawnExt;
///
/// let runtime = serrano::Runtime::builder().build()?;
/// let answer = runtime.handle().spawn_with_handle(async { 6 * 7 })?;
/// assert_eq!(futures::executor::block_on(answer), 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Spawn for RuntimeHandle {
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.status()?;
        let keeper = Arc::new(Keeper::default());
        let mut job = Root::submit(self.scheduler(), Unstarted::new(future));
        match job.poll(&Waker::from(keeper.clone())) {
            Poll::Pending => *keeper.0.lock() = Some(job),
            Poll::Ready(outcome) => discard(outcome),
        }
        Ok(())
    }

    fn status(&self) -> Result<(), SpawnError> {
        if self.is_shut_down() { Err(SpawnError::shutdown()) } else { Ok(()) }
    }
}

/// Owns a job, so that it is not cancelled. The job owns this in turn, as its waker, until it has ended.
#[derive(Default)]
struct Keeper(Mutex<Option<Root<()>>>);

impl Wake for Keeper {
    fn wake(self: Arc<Self>) {}
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let job = self.0.lock().take();
        // Left unread, a failure would go to whichever finish this thread happens to be in.
        if let Some(Poll::Ready(outcome)) = job.map(|mut job| job.poll(Waker::noop())) {
            discard(outcome);
        }
    }
}

fn discard(outcome: Outcome<()>) {
    if let Err(Stop::Failed(failure)) = outcome {
        failure.print_if_quiet();
    }
}
