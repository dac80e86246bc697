//! Parallel iterators and joins that borrow anything, and that you `.await`.
//!
//! ```
//! use serrano::prelude::*;
//!
//! async fn mean(values: &[f64]) -> f64 {
//!     values.par().sum::<f64>().await / values.len() as f64
//! }
//!
//! assert_eq!(futures::executor::block_on(mean(&[1.0, 2.0, 6.0])), 3.0);
//!
//! // From plain code:
//! let lengths: Vec<_> = ["async", "finish"].par().map(|word| word.len()).collect().wait();
//! assert_eq!(lengths, [5, 6]);
//! ```
//!
//! A chain starts at a source, goes through the adaptors of [`ParIter`] and [`IndexedParIter`], and ends in a consumer.
//! That gives a [`Work`]: a `Send` future for any executor, which says what dropping it and a panic do.
//!
//! | Source | Call | Items |
//! |---|---|---|
//! | slice, array, `Vec`, `Box<[T]>`, `VecDeque` | [`par`](Par::par), [`par_mut`](ParMut::par_mut), [`into_par`](IntoPar::into_par) | `&T`, `&mut T`, `T` |
//! | `Arc<[T]>` | `par` | `&T` |
//! | `a..b`, `a..=b`, of any integer type | `into_par`, `par` | the integers |
//! | std's maps, sets, `BinaryHeap` and `LinkedList` | as for their `iter`, `iter_mut` and `into_iter` | the same, and in the same order |
//! | parts of a slice | `par` or `par_mut`, then [`chunks`](Iter::chunks), [`chunks_exact`](Iter::chunks_exact) or [`windows`](Iter::windows) | slices |
//! | `str`, `String` | `par`, then [`chars`](Chars::chars) or [`lines`](Chars::lines) | `char`, `&str` |
//! | any `Iterator + Send` | [`bridge`] | its items, as they arrive |
//! | a type of your own | [`Source`] | |
//!
//! `par_mut` of a slice also has the [sorts](Iter::sort). [`join`](fn@join) and its kin run futures side by side.
//!
//! Other threads work on a chain only while it is being polled, which is why it may borrow. So it advances only then,
//! and a poll can last as long as its slowest item. On another executor's thread a poll otherwise ends after about a
//! millisecond. A service that cannot spare its thread for one item runs the same code under
//! [`submit`](crate::Runtime::submit).

mod adaptors;
mod collect;
mod fold;
mod indexed;
mod iter;
mod join;
mod sort;
mod sources;
mod work;

pub use crate::loops::early_exit::Try;
pub use adaptors::{
    Chain, Cloned, Copied, Filter, FilterMap, FlatMap, Flatten, Grain, Inspect, Map, MapInit,
};
pub use collect::FromPar;
pub use indexed::{Enumerate, IndexedParIter, Rev, Skip, StepBy, Take, Zip};
pub use iter::ParIter;
pub use join::{join, join_all, try_join, try_join_all};
pub use sources::{
    Bridge, Chars, FromSource, IntoPar, Iter, Lines, Par, ParMut, Source, bridge, from_source,
};
pub use work::Work;
