//! Reaching a rank's own elements with no message.

use std::sync::Arc;

use bytemuck::Pod;

use super::Array;
use super::memory::freed;
use super::part::{Part, Word};
use crate::dist::{Error, Rank};

impl<T: Pod> Array<T> {
    /// Lends this rank's elements to `code` as a slice, in the order of [`local_indices`](Self::local_indices). That
    /// is safe between epochs, when no operation can reach them.
    ///
    /// ```
    /// # use serrano::dist::{Cluster, Distribution};
    /// # Cluster::new().ranks(2).run(async |rank| {
    /// let squares = rank.allocate::<u64>("squares", 10, Distribution::block(10)).await?;
    /// let indices = squares.local_indices(&rank)?;
    /// squares.with_local(&rank, |own| own.iter_mut().zip(indices).for_each(|(square, n)| *square = n * n))?;
    /// assert_eq!(rank.epoch(async |epoch| squares.get(&epoch, 9).await).await?, 81);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// If the array has been freed.
    ///
    /// # Panics
    /// During an epoch, or if the elements are lent out already.
    #[track_caller]
    pub fn with_local<R>(self, rank: &Rank, code: impl FnOnce(&mut [T]) -> R) -> Result<R, Error> {
        assert!(
            !rank.node.in_epoch(),
            "`with_local` was called in an epoch; call it between epochs, or use `get_range`"
        );
        let part = self.part(rank)?;
        let elements = part.elements.lock().take();
        assert!(elements.is_some(), "array `{}` is lent out already; use the slice that you have", part.name);
        let mut loan = Loan { part: &part, elements };
        Ok(code(bytemuck::cast_slice_mut(part.bytes_of(&mut loan.elements).expect("just taken"))))
    }

    /// The indices that this rank owns, in rising order.
    ///
    /// # Errors
    /// If the array has been freed.
    pub fn local_indices(self, rank: &Rank) -> Result<impl Iterator<Item = u64> + Send + use<T>, Error> {
        let layout = self.part(rank)?.layout.clone();
        Ok((0..layout.len()).map(move |offset| layout.index(offset)))
    }

    /// Sets every element to `value`, with no message. Collective, between epochs.
    ///
    /// ```
    /// # use serrano::dist::{Cluster, Distribution};
    /// # Cluster::new().ranks(3).run(async |rank| {
    /// let weights = rank.allocate::<f64>("weights", 8, Distribution::cyclic()).await?;
    /// weights.fill(&rank, 0.125).await?;
    /// assert_eq!(weights.reduce(&rank, |a, b| a + b).await?, Some(1.0));
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// If the array has been freed.
    ///
    /// # Cancel safety
    /// As for [`Rank::all_reduce`].
    ///
    /// # Panics
    /// As for [`with_local`](Self::with_local).
    pub async fn fill(self, rank: &Rank, value: T) -> Result<(), Error> {
        let filled = self.with_local(rank, |own| own.fill(value));
        rank.all_reduce_named(&self.call_name(rank, "fill"), filled, Result::and).await
    }

    /// Combines all elements, and gives every rank the result, or `None` if there are none. `combine` must be
    /// associative, and unless the distribution is by blocks also commutative. Collective, between epochs.
    ///
    /// # Errors
    /// If the array has been freed.
    ///
    /// # Cancel safety
    /// As for [`Rank::all_reduce`].
    ///
    /// # Panics
    /// As for [`with_local`](Self::with_local).
    pub async fn reduce(self, rank: &Rank, mut combine: impl FnMut(T, T) -> T) -> Result<Option<T>, Error> {
        // Elements need not be serde's, so they travel as bytes, with none for no element.
        let write = |total: Option<T>| bytemuck::cast_slice::<T, u8>(total.as_slice()).to_vec();
        let read = |bytes: Vec<u8>| bytemuck::try_pod_read_unaligned::<T>(&bytes).ok();
        let own = self.with_local(rank, |own| write(own.iter().copied().reduce(&mut combine)));
        let both = |left: Result<_, Error>, right: Result<_, Error>| {
            Ok(write(read(left?).into_iter().chain(read(right?)).reduce(&mut combine)))
        };
        rank.all_reduce_named(&self.call_name(rank, "reduce"), own, both).await.map(read)
    }

    fn part(self, rank: &Rank) -> Result<Arc<Part>, Error> {
        rank.node.memory.part(self.shape.id).ok_or_else(|| freed(&rank.node, self.shape.id, rank.id()))
    }
}

impl<T> Array<T> {
    /// The name of a collective call, which tells this array from any other of the same name.
    pub(super) fn call_name(self, rank: &Rank, method: &str) -> String {
        format!("`{method}` of {} (id {})", rank.node.memory.describe(self.shape.id), self.shape.id)
    }
}

/// Puts the elements back, even after a panic.
struct Loan<'a> {
    part: &'a Part,
    elements: Option<Vec<Word>>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *self.part.elements.lock() = self.elements.take();
    }
}
