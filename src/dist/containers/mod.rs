//! Containers that span all ranks. They use nothing but the public API, so they are patterns for your own.

mod bag;
mod disjoint_set;
mod map;
mod shards;
mod visit;

pub use bag::Bag;
pub use disjoint_set::DisjointSet;
pub use map::{CountingSet, Map};
pub use visit::Visitor;

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Handler, Rank};

/// What the clones of a container on one rank share. The last one to go releases the container's handlers, and those
/// hold its data until all ranks have done so.
struct Registration {
    rank: Rank,
    name: String,
    releases: Mutex<Vec<Release>>,
}

type Release = Box<dyn FnOnce(&Rank) + Send>;

impl Registration {
    /// `first` tells this container from another of the same name.
    fn new<T>(rank: &Rank, kind: &str, name: &str, first: Handler<T>) -> Self {
        Self { rank: rank.clone(), name: format!("{kind} `{name}` ({first:?})"), releases: Mutex::default() }
    }

    fn on_drop(&self, release: impl FnOnce(&Rank) + Send + 'static) {
        lock(&self.releases).push(Box::new(release));
    }

    #[track_caller]
    fn assert_between_epochs(&self, method: &str) {
        assert!(
            !self.rank.in_epoch(),
            "`{method}` was called in an epoch, when part of the data may be on its way; call it between epochs"
        );
    }

    /// A collective call of `method` that adds up a count from each rank.
    async fn sum(&self, method: &str, own: usize) -> u64 {
        self.rank.all_reduce_named(&self.call_name(method), own as u64, |a, b| a + b).await
    }

    fn call_name(&self, method: &str) -> String {
        format!("`{method}` of {}", self.name)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.releases).drain(..).for_each(|release| release(&self.rank));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
