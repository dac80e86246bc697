//! The loop whose iterations share a phaser.

use super::drive::fan_out;
use super::space::{Divisible, Space, Split, open};
use crate::phaser::{Mode, Phaser, finish_phased};
use crate::tasks::Cx;
use std::panic::Location;
use std::sync::Arc;

impl<'env> Cx<'env> {
    /// A [`forall`](Cx::forall) with a barrier: each iteration is a task, with a registration of its own on one
    /// new [`Phaser`]. No phase completes before all have started. A [`grain`](crate::space::grain) has no effect.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let cells = &[1, 2, 3].map(AtomicUsize::new);
    /// serrano::run(|cx| {
    ///     cx.forall_phased(0..3, move |i, mut ph| async move {
    ///         let neighbour = cells[(i + 1) % 3].load(Relaxed);
    ///         ph.next().await;
    ///         cells[i].store(neighbour, Relaxed);
    ///     })
    /// });
    /// assert_eq!(cells.each_ref().map(|cell| cell.load(Relaxed)), [2, 3, 1]);
    /// ```
    ///
    /// # Cancel safety
    /// As for [`forall`](Cx::forall).
    ///
    /// # Panics
    /// As for [`forall`](Cx::forall).
    #[track_caller]
    pub fn forall_phased<S, F, R>(self, space: S, body: F) -> impl Future<Output = ()> + Send
    where
        S: Space + 'env,
        F: Fn(S::Item, Phaser) -> R + Send + Sync + 'env,
        R: Future<Output = ()> + Send + 'env,
    {
        let (site, items) = (Location::caller(), open(space));
        let body = Arc::new(move |(item, registration)| body(item, registration));
        let start = move |creator| {
            self.spawn(fan_out(self, site, body, Registered { items, registration: Some(creator) }));
            std::future::ready(())
        };
        self.checked("forall_phased", finish_phased(start))
    }
}

/// [`Cx::forall_phased`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::forall_phased`].
///
/// # Panics
/// As for [`Cx::forall_phased`].
#[track_caller]
pub fn forall_phased<S, F, R>(space: S, body: F) -> impl Future<Output = ()> + Send
where
    S: Space + 'static,
    F: Fn(S::Item, Phaser) -> R + Send + Sync + 'static,
    R: Future<Output = ()> + Send + 'static,
{
    Cx::EVERYWHERE.forall_phased(space, body)
}

/// Iterations that have not started, and a registration that holds the first phase back for them. It is split
/// down to single iterations, each of which then takes the registration.
struct Registered<P> {
    items: P,
    registration: Option<Phaser>,
}

impl<P: Split> Divisible for Registered<P> {
    fn count(&self) -> usize {
        self.items.count()
    }

    fn split_off(&mut self, at: usize) -> Self {
        let registration = self.registration.as_ref().map(|own| own.register(Mode::SignalWaitSingle));
        Registered { items: self.items.split_off(at), registration }
    }
}

impl<P: Split> Split for Registered<P> {
    type Item = (P::Item, Phaser);

    fn take_front(&mut self, count: usize) -> impl Iterator<Item = Self::Item> {
        debug_assert_eq!((count, self.count()), (1, 1));
        self.items.take_front(count).zip(self.registration.take())
    }
}
