//! A distributed union-find.
//!
//! Each item has a parent that is no greater than itself, so a root is the least item of its set. A union is a message
//! to the greater of its two items. That takes the lesser of its parent and the other item as its parent, and then asks
//! for the union of those two. The greater item falls with each step, so this ends, and it shortens the path as it goes.

use std::fmt;
use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Map, Visitor};
use crate::dist::{Epoch, Error, Rank};

/// Items in sets that [`union`](Self::union) joins. A set is known by its *root*, which is its least item, so no
/// answer depends on the order of the unions or the number of ranks. Clones are cheap and refer to the same sets, and
/// they are freed as a [`Map`] is.
///
/// ```
/// # use serrano::dist::{Cluster, DisjointSet};
/// # Cluster::new().ranks(3).run(async |rank| {
/// let sets = DisjointSet::<usize>::new(&rank, "pairs");
/// rank.epoch(async |epoch| Ok(sets.union(&epoch, rank.id() % 2, 10 + rank.id()).await)).await?;
/// assert_eq!(sets.count_sets().await, 2);
/// assert_eq!(rank.epoch(async |epoch| Ok(sets.find(&epoch, 12).await)).await?, Some(0));
/// # Ok(()) }).unwrap();
/// ```
#[doc(alias = "UnionFind")]
pub struct DisjointSet<K> {
    parents: Map<K, K>,
    /// To the greater item, with the lesser.
    join: Visitor<K, K>,
}

impl<K: Ord + Hash + Clone + Serialize + DeserializeOwned + Send + Sync + 'static> DisjointSet<K> {
    /// Registers a structure with no items.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn new(rank: &Rank, name: &str) -> Self {
        let parents = Map::<K, K>::new(rank, name, |_, _| {});
        let join = parents.visitor::<K>("union");
        parents.on_visit(join, move |epoch, item, parent, other| {
            let parent = parent.get_or_insert_with(|| item.clone());
            if other < *parent {
                let old = std::mem::replace(parent, other.clone());
                // A root has no parent to join, but the other item may be new.
                join.post(epoch, if old == *item { other.clone() } else { old }, other);
            } else if other > *parent && other != *item {
                join.post(epoch, other, parent.clone());
            }
        });
        Self { parents, join }
    }

    /// Joins the sets of `a` and `b`, and adds whichever is new. The two may be equal. It waits as [`Epoch::send`]
    /// does, and has taken effect when the epoch ends.
    ///
    /// # Cancel safety
    /// The call itself sends the message.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn union<'e>(&self, epoch: &'e Epoch, a: K, b: K) -> impl Future<Output = ()> + Send + use<'e, K> {
        let (greater, lesser) = if a < b { (b, a) } else { (a, b) };
        self.join.send(epoch, greater, lesser)
    }

    /// A [`union`](Self::union) that never waits, for synchronous handlers.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn post_union(&self, epoch: &Epoch, a: K, b: K) {
        drop(self.union(epoch, a, b));
    }

    /// The root of `item`, or `None` if no union has named it. Ask in a later epoch than the unions. It takes a
    /// request for each step to the root, and [`local_roots`](Self::local_roots) leaves only one step.
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    pub async fn find(&self, epoch: &Epoch, mut item: K) -> Option<K> {
        loop {
            let parent = self.parents.get(epoch, item.clone()).await?;
            if parent == item {
                return Some(item);
            }
            item = parent;
        }
    }

    /// How many sets there are. Collective.
    ///
    /// # Cancel safety
    /// As for [`Rank::all_reduce`].
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn count_sets(&self) -> impl Future<Output = u64> + Send {
        let mut roots = 0;
        self.parents.registration.assert_between_epochs("count_sets");
        self.parents.for_each_local(|item, parent| roots += usize::from(item == parent));
        self.parents.registration.sum("count_sets", roots)
    }

    /// Each item that this rank owns, with its root. Collective: it opens an epoch for each halving of the longest
    /// path to a root.
    ///
    /// # Errors
    /// Those of an epoch.
    ///
    /// # Cancel safety
    /// As for [`Rank::epoch`].
    ///
    /// # Panics
    /// During an epoch.
    pub async fn local_roots(&self) -> Result<Vec<(K, K)>, Error> {
        let registration = &*self.parents.registration;
        registration.assert_between_epochs("local_roots");
        let mut moved = 1;
        while registration.sum("local_roots", moved).await > 0 {
            let mut parents = Vec::new();
            self.parents.for_each_local(|_, parent| parents.push(parent.clone()));
            parents.sort_unstable();
            parents.dedup();
            let ask = async |epoch| Ok(self.parents.get_many(&epoch, parents.clone()).await);
            let grandparents = registration.rank.epoch(ask).await?;
            moved = 0;
            self.parents.for_each_local(|_, parent| {
                let above = parents.binary_search(parent).ok().and_then(|index| grandparents[index].as_ref());
                if let Some(above) = above.filter(|&above| above != parent) {
                    parent.clone_from(above);
                    moved += 1;
                }
            });
        }
        let mut roots = Vec::new();
        self.parents.for_each_local(|item, root| roots.push((item.clone(), root.clone())));
        Ok(roots)
    }
}

impl<K> Clone for DisjointSet<K> {
    fn clone(&self) -> Self {
        Self { parents: self.parents.clone(), join: self.join }
    }
}

impl<K> fmt::Debug for DisjointSet<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DisjointSet").finish_non_exhaustive()
    }
}
