//! A distributed collection with no order and no keys.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Registration, lock};
use crate::dist::{Epoch, Handler, Rank};

/// Items that are dealt out evenly to the ranks, whichever ranks made them. Clones are cheap and refer to the same
/// bag, and it is freed as a [`Map`](super::Map) is.
///
/// ```
/// # use serrano::dist::{Bag, Cluster};
/// # Cluster::new().ranks(3).run(async |rank| {
/// let jobs = Bag::<u32>::new(&rank, "jobs");
/// rank.lead(async |epoch| Ok((0..12).for_each(|job| jobs.post_insert(&epoch, job)))).await?;
/// assert_eq!(jobs.len().await, 12);
/// assert_eq!(jobs.take_local().len(), 4);
/// # Ok(()) }).unwrap();
/// ```
pub struct Bag<T> {
    insert: Handler<T>,
    items: Arc<Mutex<Vec<T>>>,
    /// Counts up from this rank's id, and picks each item's rank.
    dealt: Arc<AtomicUsize>,
    registration: Arc<Registration>,
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Bag<T> {
    /// Registers an empty bag.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn new(rank: &Rank, name: &str) -> Self {
        let (insert, items) = (rank.handler(&format!("{name}: insert")), Arc::<Mutex<Vec<T>>>::default());
        let own = items.clone();
        rank.on_batch(insert, move |_, more| lock(&own).extend(more));
        let registration = Arc::new(Registration::new(rank, "bag", name, insert));
        registration.on_drop(move |rank| insert.release(rank));
        Self { insert, items, dealt: Arc::new(rank.id().into()), registration }
    }

    /// Adds an item. It waits as [`Epoch::send`] does.
    ///
    /// # Cancel safety
    /// The call itself sends the item.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn insert<'e>(&self, epoch: &'e Epoch, item: T) -> impl Future<Output = ()> + Send + use<'e, T> {
        epoch.send(self.insert, self.dealt.fetch_add(1, Relaxed) % epoch.rank().ranks(), item)
    }

    /// An [`insert`](Self::insert) that never waits, for synchronous handlers.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn post_insert(&self, epoch: &Epoch, item: T) {
        drop(self.insert(epoch, item));
    }

    /// How many items there are on all ranks. Collective.
    ///
    /// # Cancel safety
    /// As for [`Rank::all_reduce`].
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn len(&self) -> impl Future<Output = u64> + Send {
        self.registration.assert_between_epochs("len");
        self.registration.sum("len", lock(&self.items).len())
    }

    /// Lends this rank's items to `code`, which may change, add and remove some.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn with_local<R>(&self, code: impl FnOnce(&mut Vec<T>) -> R) -> R {
        self.registration.assert_between_epochs("with_local");
        let mut loan = Loan { home: &self.items, items: self.take_local() };
        code(&mut loan.items)
    }

    /// Takes out this rank's items.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn take_local(&self) -> Vec<T> {
        self.registration.assert_between_epochs("take_local");
        std::mem::take(&mut lock(&self.items))
    }
}

/// Puts the items back, even after a panic.
struct Loan<'a, T> {
    home: &'a Mutex<Vec<T>>,
    items: Vec<T>,
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        let mut home = lock(self.home);
        self.items.append(&mut home);
        std::mem::swap(&mut *home, &mut self.items);
    }
}

impl<T> Clone for Bag<T> {
    fn clone(&self) -> Self {
        let (items, dealt, registration) =
            (self.items.clone(), self.dealt.clone(), self.registration.clone());
        Self { insert: self.insert, items, dealt, registration }
    }
}

impl<T> fmt::Debug for Bag<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bag").finish_non_exhaustive()
    }
}
