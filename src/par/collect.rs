//! What `collect` can make.

use crate::loops::early_exit::{Finding, UntilError, Wanted};
use crate::loops::pipeline::{Cuts, Feed, Shape, Sink};
use crate::loops::sinks::{Collect, Discard, Runs};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;

/// What [`collect`](super::ParIter::collect) can make of items of type `T`. It is the same as std's `collect` makes.
///
/// | Type | Is made |
/// |---|---|
/// | `Vec` | in parallel, and from an indexed iterator in place |
/// | `String`, boxed and shared slices, and std's other collections | from that `Vec`, by the caller's thread alone |
/// | a `Result` or an `Option` of any of these, or of `()` | likewise, or it is the first failure in the order of the source, and later items are left out |
///
/// No other type can implement this. Collect into a `Vec`, and go on from there.
#[doc(alias = "FromParallelIterator")]
#[diagnostic::on_unimplemented(
    message = "a parallel iterator over `{T}` cannot be collected into `{Self}`",
    note = "collect it into a `Vec`, and make the value from that"
)]
pub trait FromPar<T>: Sized {
    #[doc(hidden)]
    type Sink: Sink<T>;

    #[doc(hidden)]
    fn sink() -> Self::Sink;

    #[doc(hidden)]
    fn finish(output: <Self::Sink as Sink<T>>::Output) -> Self;
}

macro_rules! from_vec {
    ($([$($generics:tt)*] $item:ty => $collection:ty $(where [$($bounds:tt)*])? $(, by $finish:path)?;)+) => {$(
        impl<$($generics)*> FromPar<$item> for $collection $(where $($bounds)*)? {
            type Sink = Collect;

            fn sink() -> Collect {
                Collect::default()
            }

            fn finish(items: Vec<$item>) -> Self {
                from_vec!(@finish $($finish)?)(items)
            }
        }
    )+};
    (@finish) => { Self::from_iter };
    (@finish $finish:path) => { $finish };
}

from_vec! {
    [T: Send] T => Vec<T>, by Self::from;
    [T: Send] T => VecDeque<T>, by Self::from;
    [T: Send] T => Box<[T]>, by Self::from;
    [T: Send] T => Arc<[T]>, by Self::from;
    [T: Send] T => Rc<[T]>, by Self::from;
    [T: Send] T => LinkedList<T>;
    [T: Ord + Send] T => BinaryHeap<T>, by Self::from;
    [T: Ord + Send] T => BTreeSet<T>;
    [K: Ord + Send, V: Send] (K, V) => BTreeMap<K, V>;
    [T: Eq + Hash + Send, S: BuildHasher + Default] T => HashSet<T, S>;
    [K: Eq + Hash + Send, V: Send, S: BuildHasher + Default] (K, V) => HashMap<K, V, S>;
    [T: Send] T => String where [String: FromIterator<T>];
}

impl FromPar<()> for () {
    type Sink = Discard;

    fn sink() -> Discard {
        Discard
    }

    fn finish((): ()) {}
}

impl<T, E: Send, C: FromPar<T>> FromPar<Result<T, E>> for Result<C, E> {
    type Sink = UntilError<C::Sink, Finding<E>>;

    fn sink() -> Self::Sink {
        UntilError::new(Wanted::Earliest, C::sink())
    }

    fn finish(output: Result<<C::Sink as Sink<T>>::Output, E>) -> Self {
        output.map(C::finish)
    }
}

impl<T, C: FromPar<T>> FromPar<Option<T>> for Option<C> {
    type Sink = UntilError<C::Sink, Finding<()>>;

    fn sink() -> Self::Sink {
        UntilError::new(Wanted::Earliest, C::sink())
    }

    fn finish(output: Result<<C::Sink as Sink<T>>::Output, ()>) -> Self {
        output.ok().map(C::finish)
    }
}

/// Collects each side of the pairs that has a value.
pub(super) struct Sides;

impl<A: Send, B: Send> Sink<(Option<A>, Option<B>)> for Sides {
    type Partial = (Runs<A>, Runs<B>);
    type Room = ();
    type Output = (Vec<A>, Vec<B>);

    fn open(&mut self, _: Shape) -> ((), Cuts) {
        ((), Cuts::ANYWHERE)
    }

    #[inline(always)]
    fn absorb<F: Feed<Item = (Option<A>, Option<B>)>>(
        &self,
        sides: &mut Self::Partial,
        (): &mut (),
        feed: &mut F,
    ) {
        while let Some(leaf) = feed.next_leaf() {
            leaf.for_each(|(a, b)| {
                sides.0.extend(a.into_iter());
                sides.1.extend(b.into_iter());
            });
        }
    }

    fn append(&self, sides: &mut Self::Partial, later: Self::Partial) {
        sides.0.append(later.0);
        sides.1.append(later.1);
    }

    fn conclude(self, sides: Self::Partial) -> Self::Output {
        (sides.0.into_vec(), sides.1.into_vec())
    }
}
