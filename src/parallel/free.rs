//! The loops for spaces and bodies that borrow nothing.

use super::{Iteration, Space, TryIteration};
use crate::Cx;

/// [`Cx::forall`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for `Cx::forall`.
///
/// # Panics
/// As for `Cx::forall`.
#[inline]
#[track_caller]
pub fn forall<S, F, R, Kind>(space: S, body: F) -> impl Future<Output = ()> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> R + Send + Sync + 'static,
    R: Iteration<Kind> + 'static,
{
    Cx::EVERYWHERE.forall(space, body)
}

/// [`Cx::forasync`] for a loop that borrows nothing.
///
/// # Panics
/// Outside any finish.
#[track_caller]
pub fn forasync<S, F, R, Kind>(space: S, body: F)
where
    S: Space + 'static,
    F: Fn(S::Item) -> R + Send + Sync + 'static,
    R: Iteration<Kind> + 'static,
{
    Cx::EVERYWHERE.forasync(space, body);
}

/// [`Cx::try_forall`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for `Cx::try_forall`.
///
/// # Panics
/// As for `Cx::try_forall`.
#[inline]
#[track_caller]
pub fn try_forall<S, F, R, E, Kind>(space: S, body: F) -> impl Future<Output = Result<(), E>> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> R + Send + Sync + 'static,
    R: TryIteration<E, Kind> + 'static,
    E: Send + 'static,
{
    Cx::EVERYWHERE.try_forall(space, body)
}

/// [`Cx::forall_with`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for `Cx::forall_with`.
///
/// # Panics
/// As for `Cx::forall_with`.
#[inline]
#[track_caller]
pub fn forall_with<S, I, F, W>(space: S, init: I, body: F) -> impl Future<Output = Vec<W>> + Send
where
    S: Space + 'static,
    I: Fn() -> W + Send + Sync + 'static,
    F: Fn(&mut W, S::Item) + Send + Sync + 'static,
    W: Send + 'static,
{
    Cx::EVERYWHERE.forall_with(space, init, body)
}

/// [`Cx::map`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for `Cx::map`.
///
/// # Panics
/// As for `Cx::map`.
#[inline]
#[track_caller]
pub fn map<S, F, T>(space: S, body: F) -> impl Future<Output = Vec<T>> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    Cx::EVERYWHERE.map(space, body)
}

/// [`Cx::try_map`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for `Cx::try_map`.
///
/// # Panics
/// As for `Cx::try_map`.
#[inline]
#[track_caller]
pub fn try_map<S, F, T, E>(space: S, body: F) -> impl Future<Output = Result<Vec<T>, E>> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> Result<T, E> + Send + Sync + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    Cx::EVERYWHERE.try_map(space, body)
}

/// [`Cx::map_reduce`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for `Cx::map_reduce`.
///
/// # Panics
/// As for `Cx::map_reduce`.
#[inline]
#[track_caller]
pub fn map_reduce<S, M, O, T>(space: S, map: M, op: O) -> impl Future<Output = Option<T>> + Send
where
    S: Space + 'static,
    M: Fn(S::Item) -> T + Send + Sync + 'static,
    O: Fn(T, T) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    Cx::EVERYWHERE.map_reduce(space, map, op)
}
