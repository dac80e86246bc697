//! Where the constructs that make tasks wait keep their wakers.
//!
//! | Type | Wakes |
//! |---|---|
//! | `oneshot::Oneshot` | its one reader, who takes a value |
//! | `list::Waiters` | everybody, once; a lone waiter costs no allocation |
//! | `primitives::WakerSet` | everybody, round after round |
//! | `queue::WaitQueue` | the first to have come |

pub(crate) mod list;
pub(crate) mod oneshot;
pub(crate) mod queue;

use crate::primitives::explorer::{self, Step};
use crate::raw::{checkpoint, contain, is_cancelled};
use std::task::{Poll, Waker};

/// Call it with no lock held. A waker that panics costs no other its wake.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    wakers.into_iter().for_each(|waker| contain(|| waker.wake()));
}

/// A checkpoint that suspends a cancelled task at once. A cancellation also removes those whom the task would wait
/// for, so a loop of waits might otherwise never suspend again. A future calls it at most once, since another
/// executor may poll it on regardless.
#[inline]
pub(crate) fn heed_cancellation(waker: &Waker) -> Poll<()> {
    if is_cancelled() {
        waker.wake_by_ref();
        return Poll::Pending;
    }
    explorer::tell(Step::Once);
    checkpoint(waker)
}
