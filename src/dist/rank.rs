//! A rank's view of the run, and the calls that all ranks make together.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::distribution::Rule;
use super::engine::node::Node;
use super::engine::table::{Released, by_both};
use super::engine::termination;
use super::{Distribution, Epoch, Error, Stats, To};

/// One process of a run, as its own program sees it. Clones are cheap and refer to the same rank.
///
/// All ranks must register the same things in the same order, between epochs, and make the same *collective*
/// calls (epochs, barriers, reductions, gathers, collective allocation) in the same order, one at a time. A run in which
/// they do not ends with an error that says where they differ.
#[derive(Clone)]
pub struct Rank {
    pub(super) node: Arc<Node>,
}

impl Rank {
    /// This rank's number, in `0..ranks()`.
    pub fn id(&self) -> usize {
        self.node.id
    }

    /// How many ranks the run has.
    pub fn ranks(&self) -> usize {
        self.node.ranks
    }

    /// How many worker threads this rank has.
    pub fn workers(&self) -> usize {
        self.node.workers
    }

    /// Whether this rank is in an [`epoch`](Self::epoch), so that handlers may be running.
    pub fn in_epoch(&self) -> bool {
        self.node.in_epoch()
    }

    /// This rank's counters.
    pub fn stats(&self) -> Stats {
        self.node.gauges.read()
    }

    /// The rank that `to` stands for.
    ///
    /// # Panics
    /// If there is no such rank, or the key lies outside a block distribution.
    #[track_caller]
    pub fn owner(&self, to: To) -> usize {
        if to.is_custom() {
            to.resolve(self.node.ranks, &self.node.table().distributions)
        } else {
            to.resolve(self.node.ranks, &[])
        }
    }

    /// Registers a distribution of your own. `owner` takes a key and the number of ranks, and must always give
    /// the same answer on every rank.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// let by_tens = rank.distribution("by tens", |key, ranks| (key / 10) as usize % ranks);
    /// assert_eq!(rank.owner(by_tens.at(15)), 1);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn distribution(
        &self,
        name: &str,
        owner: impl Fn(u64, usize) -> usize + Send + Sync + 'static,
    ) -> Distribution {
        self.node.register(|table| {
            table.record(format!("distribution `{name}`"));
            table.distributions.push(Arc::new(owner));
            Distribution(Rule::Custom { index: table.distributions.len() - 1 })
        })
    }

    /// A distributed finish. Runs `body` and handles messages, until on all ranks every body has ended and every
    /// message, with all that its handler sent or spawned, is done. Collective.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// let greet = rank.handler::<String>("greet");
    /// rank.on(greet, |epoch, text| println!("{text} to rank {}", epoch.rank().id()));
    /// rank.epoch(async |epoch| {
    ///     epoch.send(greet, 0, format!("from rank {}", rank.id())).await;
    ///     Ok(())
    /// })
    /// .await?;
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// If a body returns an error, if a body, handler or task panics, if a limit is passed or if the handler
    /// tables differ, the epoch is cancelled everywhere and every rank gets the same error, once all its tasks have
    /// stopped. Some messages have then been handled and others not. Further epochs work as usual.
    ///
    /// # Cancel safety
    /// The other ranks cannot finish without this one, so dropping the future once it has been polled fails the run.
    ///
    /// # Panics
    /// Inside another epoch, or if a handler has been declared and given no code.
    #[track_caller]
    pub fn epoch<T, Fut>(&self, body: impl FnOnce(Epoch) -> Fut) -> impl Future<Output = Result<T, Error>>
    where
        Fut: Future<Output = Result<T, Error>>,
    {
        assert!(
            !self.node.in_epoch(),
            "an epoch was opened inside another; use `finish` to nest work in an epoch"
        );
        if let Some(name) = self.node.table().unbound() {
            panic!(
                "`{name}` was declared but has no code; give it some with a `Rank::on` call before the epoch"
            );
        }
        // Boxed, since each `async` layer below would have room for a large body twice.
        termination::run_epoch(&self.node, |epoch| Box::pin(body(epoch)))
    }

    /// An [`epoch`](Self::epoch) that ends in a value. Once all its work is done, `value` turns each rank's result
    /// into that rank's share, so it sees what handlers did. The shares are then combined as in
    /// [`all_reduce`](Self::all_reduce). Its errors are an epoch's.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(3).run(async |rank| {
    /// let most = rank.epoch_reduce(async |_| Ok(rank.id()), |id| 10 * id, usize::max).await?;
    /// assert_eq!(most, 20);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future once it has been polled fails the run.
    ///
    /// # Panics
    /// As for [`epoch`](Self::epoch).
    #[track_caller]
    pub fn epoch_reduce<T, V, Fut>(
        &self,
        body: impl FnOnce(Epoch) -> Fut,
        value: impl FnOnce(T) -> V,
        combine: impl FnMut(V, V) -> V,
    ) -> impl Future<Output = Result<V, Error>>
    where
        Fut: Future<Output = Result<T, Error>>,
        V: Serialize + DeserializeOwned,
    {
        let epoch = self.epoch(body);
        async move {
            let share = value(epoch.await?);
            Ok(self.all_reduce(share, combine).await)
        }
    }

    /// An [`epoch`](Self::epoch) in which only rank 0 runs `main`, while the others serve. They get `None`.
    /// Its errors are an epoch's.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// let answer = rank.lead(async |_| Ok(42)).await?;
    /// assert_eq!(answer, (rank.id() == 0).then_some(42));
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future once it has been polled fails the run.
    ///
    /// # Panics
    /// As for [`epoch`](Self::epoch).
    #[track_caller]
    pub fn lead<T, Fut>(
        &self,
        main: impl FnOnce(Epoch) -> Fut,
    ) -> impl Future<Output = Result<Option<T>, Error>>
    where
        Fut: Future<Output = Result<T, Error>>,
    {
        let leads = self.id() == 0;
        self.epoch(move |epoch| async move {
            if leads { Box::pin(main(epoch)).await.map(Some) } else { Ok(None) }
        })
    }

    /// Combines the `value`s of all ranks in rank order, and gives each rank the result. `combine` must be
    /// associative. Collective, between epochs or in an epoch's body.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(3).run(async |rank| {
    /// assert_eq!(rank.all_reduce(rank.id().to_string(), |a, b| a + &b).await, "012");
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future once it has been polled fails the run, or the epoch that it is in.
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub async fn all_reduce<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> T {
        self.all_reduce_named("an all-reduce", value, combine).await
    }

    /// Waits until every rank has come this far. It does not wait for messages; [`Epoch::quiet`] does.
    ///
    /// # Cancel safety
    /// As for [`all_reduce`](Self::all_reduce).
    ///
    /// # Panics
    /// If another collective call is under way on this rank.
    pub async fn barrier(&self) {
        // Between epochs no message is under way, so ranks whose tables are equal can drop what all have released.
        let released = if self.in_epoch() { Released::new() } else { self.node.released() };
        let agree = |(table, left), (other, right)| {
            (table, if table == other { by_both(left, &right) } else { Released::new() })
        };
        let own = (self.node.table().fingerprint, released);
        let (_, released) = self.all_reduce_named("a barrier", own, agree).await;
        self.node.remove_channels(&released);
    }
}

impl fmt::Debug for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rank").field("id", &self.id()).field("ranks", &self.ranks()).finish()
    }
}
