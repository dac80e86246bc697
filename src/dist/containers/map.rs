//! A distributed hash map.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Registration;
use super::shards::Shards;
use crate::dist::{Epoch, Handler, Procedure, Rank, To};
use crate::promise;

/// The most keys in one request of [`Map::get_many`].
const KEYS_PER_REQUEST: usize = 256;

/// A hash map whose keys are spread over the ranks by [`To::hashed`]. Clones are cheap and refer to the same map.
///
/// Inserts and updates are one-way messages. A lookup sees them after [`Epoch::quiet`] or in a later epoch.
/// A [`Visitor`](super::Visitor) runs your own code at a key's owner.
///
/// Once every rank has dropped its clones, the next epoch or barrier frees the entries. Until then a rank that has
/// dropped the map still serves the others.
///
/// ```
/// # use serrano::dist::{Cluster, Map};
/// # Cluster::new().ranks(3).run(async |rank| {
/// let counts = Map::<String, u64>::new(&rank, "counts", |count, more| *count += more);
/// rank.epoch(async |epoch| Ok(counts.update(&epoch, "pepper".into(), 1).await)).await?;
/// let count = rank.epoch(async |epoch| Ok(counts.get(&epoch, "pepper".into()).await)).await?;
/// assert_eq!(count, Some(3));
/// # Ok(()) }).unwrap();
/// ```
pub struct Map<K, V> {
    insert: Handler<(K, V)>,
    update: Handler<(K, V)>,
    /// Looks a key up, and removes it if told to.
    get: Procedure<(K, bool), Option<V>>,
    get_many: Procedure<Vec<K>, Vec<Option<V>>>,
    pub(super) shards: Arc<Shards<K, V>>,
    pub(super) registration: Arc<Registration>,
}

/// A [`Map`] that counts its keys.
///
/// ```
/// # use serrano::dist::{Cluster, CountingSet};
/// # Cluster::new().ranks(3).run(async |rank| {
/// let letters = CountingSet::counting(&rank, "letters");
/// rank.epoch(async |epoch| Ok("banana".chars().for_each(|letter| letters.post_update(&epoch, letter, 1)))).await?;
/// assert_eq!(letters.top(2).await, [('a', 9), ('n', 6)]);
/// # Ok(()) }).unwrap();
/// ```
pub type CountingSet<K> = Map<K, u64>;

impl<K: Hash + Eq + Serialize + DeserializeOwned + Send + 'static> Map<K, u64> {
    /// Registers a [`CountingSet`]: a map in which [`update`](Self::update) adds to a key's count.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn counting(rank: &Rank, name: &str) -> Self {
        Self::new(rank, name, |count, more| *count += more)
    }
}

impl<K, V> Map<K, V>
where
    K: Hash + Eq + Serialize + DeserializeOwned + Send + 'static,
    V: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    /// Registers an empty map. `merge` folds an [`update`](Self::update) into the value that is there. It must be
    /// associative and commutative, because updates of one key are also merged with each other on their way.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn new(rank: &Rank, name: &str, merge: impl Fn(&mut V, V) + Send + Sync + 'static) -> Self {
        let (insert, update) =
            (rank.handler(&format!("{name}: insert")), rank.handler(&format!("{name}: update")));
        let (get, get_many) =
            (rank.procedure(&format!("{name}: get")), rank.procedure(&format!("{name}: get many")));
        let registration = Arc::new(Registration::new(rank, "map", name, insert));
        registration.on_drop(move |rank| {
            insert.release(rank);
            update.release(rank);
            get.release(rank);
            get_many.release(rank);
        });
        let shards = Arc::new(Shards::<K, V>::new(4 * rank.workers()));

        let own = shards.clone();
        rank.on_batch(insert, move |_, items| {
            own.apply(items, |entries, key, value| drop(entries.insert(key, value)))
        });

        let merge = Arc::new(merge);
        let (own, merge_on_the_way) = (shards.clone(), merge.clone());
        rank.on_batch(update, move |_, items| {
            let merge = merge.clone();
            own.apply(items, move |entries, key, value| match entries.get_mut(&key) {
                Some(old) => merge(old, value),
                None => drop(entries.insert(key, value)),
            });
        });
        let merged = move |(key, mut value), (_, more)| {
            merge_on_the_way(&mut value, more);
            (key, value)
        };
        rank.combine(update, |(key, _)| key, merged);

        let own = shards.clone();
        rank.on_request(get, move |_, (key, removes): (K, bool)| {
            let (found, value) = promise();
            own.of(&key).submit(move |entries| {
                found.put(if removes { entries.remove(&key) } else { entries.get(&key).cloned() })
            });
            async move { value.get().await.clone() }
        });

        let own = shards.clone();
        rank.on_request(get_many, move |_, keys: Vec<K>| {
            let (mut values, mut shares) = (vec![None; keys.len()], Vec::new());
            for (shard, keys) in own.split(keys.into_iter().zip(0_usize..)) {
                let (found, share) = promise::<Vec<_>>();
                shard.submit(move |entries| {
                    found.put(keys.iter().map(|(key, place)| (*place, entries.get(key).cloned())).collect())
                });
                shares.push(share);
            }
            async move {
                for share in shares {
                    share.get().await.iter().for_each(|(place, value)| values[*place] = value.clone());
                }
                values
            }
        });
        Self { insert, update, get, get_many, shards, registration }
    }

    /// Sets the value of `key`. It waits as [`Epoch::send`] does.
    ///
    /// # Cancel safety
    /// The call itself sends the entry.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn insert<'e>(
        &self,
        epoch: &'e Epoch,
        key: K,
        value: V,
    ) -> impl Future<Output = ()> + Send + use<'e, K, V> {
        epoch.send(self.insert, To::hashed(&key), (key, value))
    }

    /// Merges `value` into that of `key`, or inserts it if there is none. It waits as
    /// [`Epoch::send`] does.
    ///
    /// # Cancel safety
    /// The call itself sends the entry.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn update<'e>(
        &self,
        epoch: &'e Epoch,
        key: K,
        value: V,
    ) -> impl Future<Output = ()> + Send + use<'e, K, V> {
        epoch.send(self.update, To::hashed(&key), (key, value))
    }

    /// An [`insert`](Self::insert) that never waits, for synchronous handlers.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn post_insert(&self, epoch: &Epoch, key: K, value: V) {
        epoch.post(self.insert, To::hashed(&key), (key, value));
    }

    /// An [`update`](Self::update) that never waits, for synchronous handlers.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn post_update(&self, epoch: &Epoch, key: K, value: V) {
        epoch.post(self.update, To::hashed(&key), (key, value));
    }

    /// Looks `key` up on its owner.
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn get<'e>(
        &self,
        epoch: &'e Epoch,
        key: K,
    ) -> impl Future<Output = Option<V>> + Send + use<'e, K, V> {
        epoch.request(self.get, To::hashed(&key), (key, false))
    }

    /// Looks up each of `keys`, many to a request. The values of 256 keys must fit in one
    /// [message](crate::dist::Cluster::max_message_bytes).
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn get_many<'e, I: IntoIterator<Item = K>>(
        &self,
        epoch: &'e Epoch,
        keys: I,
    ) -> impl Future<Output = Vec<Option<V>>> + Send + use<'e, I, K, V> {
        let (mut filling, mut requests, mut count) =
            (BTreeMap::<usize, (Vec<usize>, Vec<K>)>::new(), Vec::new(), 0);
        let mut ask =
            |owner, (places, keys)| requests.push((places, epoch.request(self.get_many, owner, keys)));
        for key in keys {
            let owner = epoch.rank().owner(To::hashed(&key));
            let batch = filling.entry(owner).or_default();
            batch.0.push(count);
            batch.1.push(key);
            count += 1;
            if batch.0.len() == KEYS_PER_REQUEST {
                ask(owner, std::mem::take(batch));
            }
        }
        filling.into_iter().for_each(|(owner, batch)| ask(owner, batch));
        async move {
            crate::checkpoint().await;
            let mut values = vec![None; count];
            for (places, request) in requests {
                request.await.into_iter().zip(places).for_each(|(value, place)| values[place] = value);
            }
            values
        }
    }

    /// Removes `key` on its owner, and gives the value that it had.
    ///
    /// # Cancel safety
    /// The call itself sends the request. If the future is dropped, the key is removed and its value lost.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn remove<'e>(
        &self,
        epoch: &'e Epoch,
        key: K,
    ) -> impl Future<Output = Option<V>> + Send + use<'e, K, V> {
        epoch.request(self.get, To::hashed(&key), (key, true))
    }

    /// How many keys there are on all ranks. Collective.
    ///
    /// # Cancel safety
    /// As for [`Rank::all_reduce`].
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn len(&self) -> impl Future<Output = u64> + Send {
        let mut own = 0;
        self.each_shard("len", |entries| own += entries.len());
        self.registration.sum("len", own)
    }

    /// The `count` entries with the greatest values, on every rank, by falling value and then by key. Collective.
    ///
    /// # Cancel safety
    /// As for [`Rank::all_reduce`].
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn top(&self, count: usize) -> impl Future<Output = Vec<(K, V)>> + Send
    where
        K: Ord + Clone,
        V: Ord,
    {
        let best = move |mut some: Vec<(K, V)>, more: Vec<(K, V)>| {
            some.extend(more);
            some.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            some.truncate(count);
            some
        };
        let mut own = Vec::new();
        self.each_shard("top", |entries| {
            let mut leaders: Vec<_> = entries.iter().collect();
            if count < leaders.len() {
                leaders.select_nth_unstable_by(count, |a, b| b.1.cmp(a.1).then_with(|| a.0.cmp(b.0)));
            }
            own.extend(leaders.into_iter().take(count).map(|(key, value)| (key.clone(), value.clone())));
        });
        let (registration, own) = (&*self.registration, best(own, Vec::new()));
        async move {
            registration
                .rank
                .all_reduce_named(&registration.call_name(&format!("top({count})")), own, best)
                .await
        }
    }

    /// Calls `code` on each entry that this rank owns, in place and in no order, during an epoch, so that it can
    /// post messages. What the same epoch does to an entry may come before its turn or after.
    ///
    /// # Cancel safety
    /// If the future is dropped, only some entries have had their turn.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    pub async fn for_each(&self, epoch: &Epoch, mut code: impl FnMut(&Epoch, &K, &mut V)) {
        for shard in self.shards.iter() {
            loop {
                let done = shard
                    .try_with(|entries| entries.iter_mut().for_each(|(key, value)| code(epoch, key, value)));
                // Arrivals get their turn between shards.
                crate::yield_now().await;
                if done.is_some() {
                    break;
                }
            }
        }
    }

    /// Calls `code` on each entry that this rank owns, in place and in no order.
    ///
    /// # Panics
    /// During an epoch, where [`for_each`](Self::for_each) does this, or if `code` uses the map.
    #[track_caller]
    pub fn for_each_local(&self, mut code: impl FnMut(&K, &mut V)) {
        self.each_shard("for_each_local", |entries| {
            entries.iter_mut().for_each(|(key, value)| code(key, value))
        });
    }

    /// Takes out the entries that this rank owns, in no order.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn take_local(&self) -> Vec<(K, V)> {
        let mut all = Vec::new();
        self.each_shard("take_local", |entries| all.extend(std::mem::take(entries)));
        all
    }

    #[track_caller]
    fn each_shard(&self, method: &str, mut code: impl FnMut(&mut HashMap<K, V>)) {
        self.registration.assert_between_epochs(method);
        for shard in self.shards.iter() {
            let done = shard.try_with(&mut code);
            assert!(
                done.is_some(),
                "`{method}` was called while the map was in use; finish one call before the next"
            );
        }
    }
}

impl<K, V> Clone for Map<K, V> {
    fn clone(&self) -> Self {
        Self { shards: self.shards.clone(), registration: self.registration.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for Map<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").finish_non_exhaustive()
    }
}
