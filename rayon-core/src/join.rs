//! Two closures, side by side.

use crate::support;
use std::marker::PhantomData;

/// What [`join_context`] tells each of its closures.
#[derive(Debug)]
pub struct FnContext {
    migrated: bool,
    _not_send: PhantomData<*mut ()>,
}

impl FnContext {
    /// Whether the closure is running on another thread than the one that called `join_context`.
    #[inline]
    pub fn migrated(&self) -> bool {
        self.migrated
    }
}

/// Runs both closures in the current pool, and returns both results. An idle worker may take `oper_b` while
/// `oper_a` runs. If none does, it runs afterwards, so `oper_a` must not wait for it.
///
/// ```
/// let numbers = [1, 2, 3, 4];
/// let (left, right) = numbers.split_at(2);
/// assert_eq!(rayon_core::join(|| left.iter().sum(), || right.iter().sum()), (3, 7));
/// ```
///
/// # Panics
/// A closure's panic goes on in the caller once both have run. If both panic, it is that of `oper_a`.
#[inline]
#[track_caller]
pub fn join<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    support::join(|_| oper_a(), |_| oper_b())
}

/// Like [`join`], and tells each closure whether it has changed thread.
#[inline]
#[track_caller]
pub fn join_context<A, B, RA, RB>(oper_a: A, oper_b: B) -> (RA, RB)
where
    A: FnOnce(FnContext) -> RA + Send,
    B: FnOnce(FnContext) -> RB + Send,
    RA: Send,
    RB: Send,
{
    support::join(
        |migrated| oper_a(FnContext { migrated, _not_send: PhantomData }),
        |migrated| oper_b(FnContext { migrated, _not_send: PhantomData }),
    )
}
