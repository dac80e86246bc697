//! A parallel loop over all ranks.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::layout::{Layout, share};
use crate::dist::distribution::block_len;
use crate::dist::engine::node::Node;
use crate::dist::{Distribution, Epoch, Error, Procedure, Rank, handle_traits};

/// A rank's share of a loop: the keys in a range that a distribution gives it, and the loop's argument.
type Share<A> = (Range<u64>, Distribution, A);

/// The body of a loop over the cluster. Each iteration gets its index and a clone of the loop's argument `A`.
///
/// ```
/// # use serrano::dist::{Array, Cluster, Distribution, Placement};
/// # Cluster::new().ranks(3).run(async |rank| {
/// let fill = rank.parallel_loop::<Array<u64>>("fill");
/// rank.on_iteration(fill, async |epoch, index, array| array.put(&epoch, index, index * index).await);
/// rank.lead(async |epoch| {
///     let squares = epoch.allocate("squares", 100, Distribution::cyclic()).await?;
///     epoch.forall(fill, 0..100, Placement::Owner(squares.distribution()), squares).await?;
///     assert_eq!(squares.get(&epoch, 12).await?, 144);
///     Ok(())
/// })
/// .await
/// # }).unwrap();
/// ```
pub struct Loop<A> {
    procedure: Procedure<Share<A>, Result<(), Error>>,
}

handle_traits!(Loop<A>, procedure);

impl<A> Loop<A> {
    /// As for [`Handler::release`](crate::dist::Handler::release).
    pub fn release(self, rank: &Rank) {
        self.procedure.release(rank);
    }
}

/// Where the iterations of a loop run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// All on the calling rank.
    Here,
    /// An equal run of them on each rank.
    Spread,
    /// Each on the rank that owns its index, and so beside its data if this is an array's distribution.
    Owner(Distribution),
}

impl Rank {
    /// Declares a loop. [`on_iteration`](Self::on_iteration) gives it its body, which can therefore nest it.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn parallel_loop<A: Serialize + DeserializeOwned + Send + 'static>(&self, name: &str) -> Loop<A> {
        Loop { procedure: self.procedure(name) }
    }

    /// Gives a loop its body.
    ///
    /// # Panics
    /// During an epoch, or if the loop has a body already.
    #[track_caller]
    pub fn on_iteration<A, Fut>(
        &self,
        each: Loop<A>,
        body: impl Fn(Epoch, u64, A) -> Fut + Send + Sync + 'static,
    ) where
        A: Clone + DeserializeOwned + Send + 'static,
        Fut: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let body = Arc::new(body);
        self.on_request(each.procedure, move |epoch, share| run_share(epoch, share, body.clone()));
    }
}

impl Epoch {
    /// Runs an iteration of `each` for every index in `range`, and waits for them and the tasks that they spawn.
    /// One-way operations that they issue may still be on their way.
    ///
    /// Many iterations are under way at once, so their waits for remote data overlap. They share a bounded number
    /// of tasks ([`Cluster::max_loop_tasks`](crate::dist::Cluster::max_loop_tasks)), so no iteration may wait for
    /// another of its loop to start. Loops nest to any depth.
    ///
    /// # Errors
    /// An error from an iteration. Its rank then starts no more of them, and the other ranks finish theirs.
    ///
    /// # Cancel safety
    /// The call itself starts the loop. If the future is dropped, the loop goes on and the epoch waits for it.
    ///
    /// # Panics
    /// If the distribution has no owner for some index. A panic in an iteration fails the epoch.
    #[track_caller]
    pub fn forall<A: Serialize>(
        &self,
        each: Loop<A>,
        range: Range<u64>,
        placement: Placement,
        argument: A,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let node = &*self.state.node;
        let range = range.start..range.end.max(range.start);
        if let (Placement::Owner(owners), false) = (placement, range.is_empty()) {
            self.resolve(owners.at(range.end - 1));
        }
        let mut request = (0..0, Distribution::cyclic(), argument);
        let mut shares = Vec::new();
        for rank in 0..node.ranks {
            (request.0, request.1) = match placement {
                Placement::Here => (range.clone(), Distribution::on(node.id)),
                Placement::Owner(owners) => (range.clone(), owners),
                Placement::Spread => (even_run(&range, rank, node.ranks), Distribution::on(rank)),
            };
            if share(request.1, request.0.clone(), rank, node.ranks)
                .map_or(!range.is_empty(), |own| own.len() > 0)
            {
                shares.push(self.request_by_ref(each.procedure, rank, &request));
            }
        }
        async move {
            crate::checkpoint().await;
            let mut outcome = Ok(());
            for share in shares {
                outcome = outcome.and(share.await);
            }
            outcome
        }
    }
}

/// The runs differ in length by at most one.
fn even_run(range: &Range<u64>, rank: usize, ranks: usize) -> Range<u64> {
    let cut = |rank: usize| {
        range.start + (u128::from(range.end - range.start) * rank as u128 / ranks as u128) as u64
    };
    cut(rank)..cut(rank + 1)
}

/// The iterations of one share, which its tasks take one at a time.
struct Iterations {
    candidates: Layout,
    /// Set if `candidates` also holds other ranks' indices.
    filter: Option<Distribution>,
    taken: AtomicU64,
    failure: std::sync::OnceLock<Error>,
}

async fn run_share<A, F, Fut>(
    epoch: Epoch,
    (range, owners, argument): Share<A>,
    body: Arc<F>,
) -> Result<(), Error>
where
    A: Clone + Send + 'static,
    F: Fn(Epoch, u64, A) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), Error>> + Send + 'static,
{
    let node = &*epoch.state.node;
    let range = range.start..range.end.max(range.start);
    let (candidates, filter, expected) = match share(owners, range.clone(), node.id, node.ranks) {
        Some(own) => (own.clone(), None, own.len()),
        None => (Layout::Run(range.clone()), Some(owners), block_len(range.end - range.start, node.ranks)),
    };
    let extra = Slots::take(node, expected.saturating_sub(1));
    let iterations =
        Arc::new(Iterations { candidates, filter, taken: AtomicU64::new(0), failure: Default::default() });
    let (tasks, shared, epoch_of_tasks) = (0..=extra.count, iterations.clone(), epoch.clone());
    crate::finish(async move {
        for _ in tasks {
            crate::spawn(iterate(epoch_of_tasks.clone(), shared.clone(), argument.clone(), body.clone()));
        }
    })
    .await;
    iterations.failure.get().cloned().map_or(Ok(()), Err)
}

async fn iterate<A: Clone, F, Fut>(epoch: Epoch, iterations: Arc<Iterations>, argument: A, body: Arc<F>)
where
    F: Fn(Epoch, u64, A) -> Fut,
    Fut: Future<Output = Result<(), Error>>,
{
    let Iterations { candidates, filter, taken, failure } = &*iterations;
    let here = epoch.state.node.id;
    while failure.get().is_none() {
        // Relaxed: the counter hands out numbers and publishes nothing.
        let offset = taken.fetch_add(1, Relaxed);
        if offset >= candidates.len() {
            return;
        }
        let index = candidates.index(offset);
        if filter.is_none_or(|owners| epoch.resolve(owners.at(index)) == here) {
            let iteration = body(epoch.clone(), index, argument.clone());
            if let Err(cause) = iteration.await {
                failure.get_or_init(|| cause.or_on(here));
            }
        }
        if offset % 64 == 0 && epoch.state.wants_a_turn() {
            crate::yield_now().await;
        }
        crate::checkpoint().await;
    }
}

/// Some of the rank's allowance of tasks for loops, given back on drop. Taking none is fine, so nothing waits.
struct Slots<'a> {
    node: &'a Node,
    count: usize,
}

impl<'a> Slots<'a> {
    fn take(node: &'a Node, wanted: u64) -> Self {
        let mut in_use = node.memory.loop_tasks.lock();
        let count = wanted.min((node.settings.max_loop_tasks - *in_use) as u64) as usize;
        *in_use += count;
        Self { node, count }
    }
}

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        *self.node.memory.loop_tasks.lock() -= self.count;
    }
}
