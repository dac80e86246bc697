//! Finish accumulators.

use super::off_stack::off_stack;
use super::partials::{self, Key, Partials};
use super::{Held, finish};
use crate::primitives::explorer::{self, Step};
use crate::raw::is_doomed;
use std::iter::{self, Product, Sum};
use std::marker::PhantomData;

/// A [`finish`] that combines `identity` and the values that its tasks [put](Accumulator::put), and gives the
/// total. Each worker keeps a partial result of its own, so `op` must be associative and commutative.
///
/// Where the order matters, as it does to the last bits of a floating-point sum, use
/// [`map_reduce`](crate::Cx::map_reduce).
///
/// ```
/// let words = ["async", "finish", "phaser"];
/// let letters = serrano::run(|cx| {
///     serrano::finish_reduce(0_u32, |a, b| a | b, move |seen| async move {
///         for word in words {
///             cx.spawn(async move { word.bytes().for_each(|letter| seen.put(1 << (letter - b'a'))) });
///         }
///     })
/// });
/// assert_eq!(letters.count_ones(), 11);
/// ```
///
/// # Cancel safety
/// As for [`finish`](crate::finish()). The values so far are dropped, and so are those that its cancelled tasks still
/// put.
///
/// # Panics
/// As for [`finish`](crate::finish()).
pub async fn finish_reduce<T, F>(
    identity: T,
    op: impl Fn(T, T) -> T + Send + Sync + 'static,
    body: impl FnOnce(Accumulator<T>) -> F,
) -> T
where
    T: Send + 'static,
    F: Future<Output = ()>,
{
    let (partials, mut identity) = (Partials::open(op), Held(Some(identity)));
    gather(&partials, off_stack(body)).await;
    let (total, identity) = (partials.total(), identity.0.take().expect("taken only here"));
    match total {
        Some(total) => partials.combine(identity, total),
        None => identity,
    }
}

/// [`finish_reduce`] with addition.
///
/// ```
/// let sum = serrano::run(|cx| serrano::finish_sum(move |sum| cx.forall(1..101, move |n: u32| sum.put(n))));
/// assert_eq!(sum, 5050);
/// ```
///
/// # Cancel safety
/// As for [`finish_reduce`](crate::finish_reduce()).
///
/// # Panics
/// As for [`finish_reduce`](crate::finish_reduce()).
pub async fn finish_sum<T, F>(body: impl FnOnce(Accumulator<T>) -> F) -> T
where
    T: Sum + Send + 'static,
    F: Future<Output = ()>,
{
    finish_reduce(iter::empty::<T>().sum(), |a, b| [a, b].into_iter().sum(), body).await
}

/// [`finish_reduce`] with multiplication.
///
/// ```
/// let factorial = serrano::run(|cx| serrano::finish_product(move |all| cx.forall(1..6, move |n: u32| all.put(n))));
/// assert_eq!(factorial, 120);
/// ```
///
/// # Cancel safety
/// As for [`finish_reduce`](crate::finish_reduce()).
///
/// # Panics
/// As for [`finish_reduce`](crate::finish_reduce()).
pub async fn finish_product<T, F>(body: impl FnOnce(Accumulator<T>) -> F) -> T
where
    T: Product + Send + 'static,
    F: Future<Output = ()>,
{
    finish_reduce(iter::empty::<T>().product(), |a, b| [a, b].into_iter().product(), body).await
}

/// [`finish_reduce`] for the least value, or `None` if none was put. A NaN loses to any number.
///
/// ```
/// let lengths = &[2.5, f64::NAN, 1.5];
/// let least = serrano::run(|cx| serrano::finish_min(move |least| cx.forall(lengths, move |&x| least.put(x))));
/// assert_eq!(least, Some(1.5));
/// ```
///
/// # Cancel safety
/// As for [`finish_reduce`](crate::finish_reduce()).
///
/// # Panics
/// As for [`finish_reduce`](crate::finish_reduce()).
pub async fn finish_min<T, F>(body: impl FnOnce(Accumulator<T>) -> F) -> Option<T>
where
    T: PartialOrd + Send + 'static,
    F: Future<Output = ()>,
{
    let partials = Partials::open(|a, b| if b < a || is_nan(&a) { b } else { a });
    gather(&partials, off_stack(body)).await;
    partials.total()
}

/// [`finish_reduce`] for the greatest value, or `None` if none was put. A NaN loses to any number.
///
/// ```
/// let words = &["async", "finish"];
/// let longest = serrano::run(|cx| serrano::finish_max(move |most| cx.forall(words, move |w| most.put(w.len()))));
/// assert_eq!(longest, Some(6));
/// ```
///
/// # Cancel safety
/// As for [`finish_reduce`](crate::finish_reduce()).
///
/// # Panics
/// As for [`finish_reduce`](crate::finish_reduce()).
pub async fn finish_max<T, F>(body: impl FnOnce(Accumulator<T>) -> F) -> Option<T>
where
    T: PartialOrd + Send + 'static,
    F: Future<Output = ()>,
{
    let partials = Partials::open(|a, b| if b > a || is_nan(&a) { b } else { a });
    gather(&partials, off_stack(body)).await;
    partials.total()
}

fn is_nan<T: PartialOrd>(value: &T) -> bool {
    value.partial_cmp(value).is_none()
}

async fn gather<T: Send + 'static, F: Future<Output = ()>>(
    partials: &Partials<T>,
    body: impl FnOnce(Accumulator<T>) -> F,
) {
    let accumulator = Accumulator { key: partials.key(), _values: PhantomData };
    finish(async move { body(accumulator).await }).await;
}

/// Takes the values of a [`finish_reduce`]. It is `Copy`, so handing it to a task costs nothing.
///
/// The total exists only once the finish has ended, so there is no way to read it from here.
pub struct Accumulator<T> {
    key: Key,
    _values: PhantomData<fn(T) -> T>,
}

impl<T: Send + 'static> Accumulator<T> {
    /// Adds `value` to this worker's partial result. It never suspends, and touches nothing that other workers do.
    ///
    /// # Panics
    /// If the accumulator's finish has ended, unless the caller is cancelled.
    #[inline]
    #[track_caller]
    pub fn put(&self, value: T) {
        explorer::tell(Step::Contend);
        assert!(
            partials::add(self.key, value) || is_doomed(),
            "`put` was called on an accumulator whose finish has ended; \
             put only from the body of that finish, or from a task started under it"
        );
    }
}

impl<T> Clone for Accumulator<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Accumulator<T> {}

opaque_debug!(Accumulator<T>);
