//! Calls in which all ranks pool their values.

use std::iter::Sum;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Rank;
use super::engine::collective;

/// Each of these is collective, between epochs or in an epoch's body. Ranks that make different calls, or name
/// different roots, fail the run with an error that names both calls.
///
/// ```
/// # serrano::dist::Cluster::new().ranks(3).run(async |rank| {
/// let id = rank.id();
/// assert_eq!(rank.broadcast(2, 10 * id).await, 20);
/// assert_eq!(rank.all_gather(id).await, [0, 1, 2]);
/// assert_eq!(rank.gather(0, id).await, (id == 0).then(|| vec![0, 1, 2]));
/// assert_eq!(rank.reduce(1, id, usize::max).await, (id == 1).then_some(2));
/// assert_eq!(rank.prefix_sum(5).await, 5 * id);
/// # Ok(()) }).unwrap();
/// ```
impl Rank {
    /// Gives every rank the `value` of rank `root`. The other ranks' values are dropped.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If there is no rank `root`, or another collective call is under way on this rank.
    #[track_caller]
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: T,
    ) -> impl Future<Output = T> {
        let own = (self.owner(root.into()) == self.id()).then_some(value);
        async move {
            let found =
                self.all_reduce_named(&format!("a broadcast from rank {root}"), own, Option::or).await;
            found.expect("the root has a value")
        }
    }

    /// Gives rank `root` the values of all ranks, in rank order, and the others `None`.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// As for [`broadcast`](Self::broadcast).
    #[track_caller]
    pub fn gather<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: T,
    ) -> impl Future<Output = Option<Vec<T>>> {
        self.collect_at("a gather", self.owner(root.into()), vec![value], concatenate)
    }

    /// Gives every rank the values of all ranks, in rank order.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub async fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        self.all_reduce_named("an all-gather", vec![value], concatenate).await
    }

    /// Like [`all_reduce`](Self::all_reduce), but only rank `root` gets the result.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// As for [`broadcast`](Self::broadcast).
    #[track_caller]
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &self,
        root: usize,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> impl Future<Output = Option<T>> {
        self.collect_at("a reduce", self.owner(root.into()), value, combine)
    }

    /// The sum of the values of the ranks before this one, which is zero on rank 0. If each value is a count of
    /// items, that is the global index of this rank's first.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    #[doc(alias = "scan", alias = "exscan")]
    pub async fn prefix_sum<T: Serialize + DeserializeOwned + Sum>(&self, value: T) -> T {
        self.all_reduce_named("a prefix sum", vec![value], concatenate)
            .await
            .into_iter()
            .take(self.id())
            .sum()
    }

    /// An [`all_reduce`](Self::all_reduce) on which to build a collective call of your own. `name` says what is done
    /// to which object, as in "the norm of vector `x`", and the run fails unless all ranks give the same.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub async fn all_reduce_named<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> T {
        collective::call(&self.node, name, None, value, combine)
            .await
            .expect("with no root, every rank gets it")
    }

    async fn collect_at<T: Serialize + DeserializeOwned>(
        &self,
        call: &str,
        root: usize,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> Option<T> {
        collective::call(&self.node, &format!("{call} to rank {root}"), Some(root), value, combine).await
    }
}

fn concatenate<T>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
    first.extend(second);
    first
}
