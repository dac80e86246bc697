//! Consequences: the panics that we raise because awaited work will never have a value.
//!
//! The cause is often still on its way. A `?` drops a promise, and only then hands over the error that cancels the
//! readers. But a finish waits for every task before it gives its result, so by then it knows both, and drops the
//! consequence. All that is needed is for a consequence to leave no trace until then.
//!
//! - It unwinds without calling the panic hook. Only one that leaves the outermost finish is printed.
//! - Under `panic = "abort"` it cannot unwind. It is left with the thread, its future returns `Pending`, and the
//!   nearest [`catch_poll`] takes it as if it had been caught there.

use super::failure::{Failure, catch};
use crate::error::Error;
use crate::raw::worker::Current;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::task::Waker;

const CAN_UNWIND: bool = cfg!(panic = "unwind");

/// Raised this often without being taken, a consequence is stuck under another executor's `block_on`.
const MAX_RAISES: u32 = 1 << 16;

thread_local! {
    /// The first consequence that was raised since the nearest `catch_poll` began. Always empty if panics unwind.
    static RAISED: Cell<ManuallyDrop<Option<Failure>>> = const { Cell::new(ManuallyDrop::new(None)) };
    /// How often it, or another after it, has been raised.
    static RAISES: Cell<u32> = const { Cell::new(0) };
}

fn replace_raised(failure: Option<Failure>) -> Option<Failure> {
    ManuallyDrop::into_inner(RAISED.replace(ManuallyDrop::new(failure)))
}

/// Like `catch`, around a poll. After a failure the future is still there, and must be dropped.
#[inline(always)]
pub(crate) fn catch_poll<T>(
    poll: impl FnOnce() -> T,
    is_pending: impl FnOnce(&T) -> bool,
) -> Result<T, Failure> {
    if CAN_UNWIND {
        return catch(poll);
    }
    let outer = replace_raised(None);
    let polled = poll();
    match replace_raised(outer) {
        Some(failure) if is_pending(&polled) => Err(failure),
        // If there is one, a `select` has gone on without the future that raised it.
        _ => Ok(polled),
    }
}

/// Whether a consequence is on its way to a `catch_poll`. A combinator may poll the future that raised it again
/// meanwhile, which must then return `Pending` and not complain that it is spent.
#[inline(always)]
pub(crate) fn is_still_raising(waker: &Waker) -> bool {
    let earlier = if CAN_UNWIND { None } else { replace_raised(None) };
    earlier.map(|earlier| leave_with_thread(earlier, waker)).is_some()
}

#[cold]
fn leave_with_thread(failure: Failure, waker: &Waker) {
    if RAISES.replace(RAISES.get() + 1) == MAX_RAISES {
        failure.raise();
    }
    replace_raised(Some(failure));
    waker.wake_by_ref();
}

/// Whether a consequence that is raised now can be caught by a finish, and so is not to be printed yet.
pub(super) fn may_unwind_quietly() -> bool {
    CAN_UNWIND && Current::get().scope.get().is_some()
}

impl Failure {
    /// The failure of an `.await` that found `error` instead of a value.
    #[track_caller]
    pub(crate) fn of_await(error: &Error) -> Failure {
        Failure::consequence(format!("{error} (awaited at {})", Location::caller()))
    }

    /// Like `raise`, for a future that is being polled. If this returns, the future must return `Pending`.
    #[cold]
    #[track_caller]
    pub(crate) fn raise_in_poll(self, waker: &Waker) {
        if CAN_UNWIND || !self.is_consequence() || Current::get().scope.get().is_none() {
            self.raise();
        }
        let first = replace_raised(None).unwrap_or_else(|| {
            RAISES.set(0);
            self
        });
        leave_with_thread(first, waker);
    }
}
