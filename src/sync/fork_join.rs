//! The join and the scope of `serrano::sync`.

use crate::raw::observe::{Construct, Manner};
use crate::raw::{self, sync::AfterPanic};
use crate::runtime::Global;

pub use crate::raw::sync::Scope;

/// Runs two closures, in parallel if a worker is free, and returns both results.
///
/// ```
/// fn sum(numbers: &[u64]) -> u64 {
///     if numbers.len() < 100 {
///         return numbers.iter().sum();
///     }
///     let (left, right) = numbers.split_at(numbers.len() / 2);
///     let (a, b) = serrano::sync::join(|| sum(left), || sum(right));
///     a + b
/// }
///
/// assert_eq!(sum(&[3; 1000]), 3000);
/// ```
///
/// # Panics
/// Raises the first panic of either closure, once both have stopped. If `a` panics before `b` has started, `b` is
/// dropped uncalled.
#[inline(always)]
#[track_caller]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    raw::sync::join::<Global, _, _, _, _>(AfterPanic::DropTheRest, |_| a(), |_| b())
}

/// Calls `body` on this thread, and returns once every closure that was [spawned](Scope::spawn) in the scope has
/// run. They may borrow whatever outlives this call.
///
/// ```
/// let mut rows = [[3, 1, 2], [9, 8, 7]];
/// serrano::sync::scope(|scope| {
///     for row in &mut rows {
///         scope.spawn(|_| row.sort());
///     }
/// });
/// assert_eq!(rows, [[1, 2, 3], [7, 8, 9]]);
/// ```
///
/// They may not borrow a local of `body`, which ends before they do:
///
/// ```compile_fail,E0373
/// serrano::sync::scope(|scope| {
///     let local = 1;
///     scope.spawn(|_| println!("{local}"));
/// });
/// ```
///
/// # Panics
/// Raises the first panic of `body` or of a closure, once all have stopped. Those that had not started by then are
/// dropped uncalled.
#[track_caller]
pub fn scope<'scope, R>(body: impl FnOnce(&Scope<'scope>) -> R) -> R {
    // It is then a job, which observers know by this line.
    let _entered =
        (!raw::sync::is_in_a_finish()).then_some(Construct::of_caller(Manner::Splits)).map(Construct::enter);
    match raw::sync::scope::<Global, _>(AfterPanic::DropTheRest, body) {
        Ok(value) => value,
        Err(failure) => failure.raise(),
    }
}
