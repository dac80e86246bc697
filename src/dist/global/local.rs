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

    fn part(self, rank: &Rank) -> Result<Arc<Part>, Error> {
        rank.node.memory.part(self.shape.id).ok_or_else(|| freed(&rank.node, self.shape.id, rank.id()))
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
