//! A distributed hash map. It uses nothing but the public API, so it is also a pattern for structures of your own.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dist::{Epoch, Handler, Procedure, Rank, To};
use crate::{Promise, promise};

/// A hash map whose keys are spread over the ranks by [`To::hashed`]. Clones are cheap and refer to the same map.
///
/// Inserts and updates are one-way messages. A lookup sees them after [`Epoch::quiet`] or in a later epoch.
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
    get: Procedure<K, Option<V>>,
    local: Arc<Local<K, V>>,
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
        let shard = || Mutex::new(Shard { entries: Some(HashMap::new()), queue: VecDeque::new() });
        let shards = (0..4 * rank.workers()).map(|_| shard()).collect();
        let map = Self {
            insert: rank.handler(&format!("{name}: insert")),
            update: rank.handler(&format!("{name}: update")),
            get: rank.procedure(&format!("{name}: get")),
            local: Arc::new(Local { shards, hasher: RandomState::new(), merge: Box::new(merge) }),
        };
        let [inserts, updates, merges, gets] = [(); 4].map(|()| map.local.clone());
        rank.on(map.insert, move |_, (key, value)| inserts.submit(key, Access::Insert(value)));
        rank.on(map.update, move |_, (key, value)| updates.submit(key, Access::Update(value)));
        let merged = move |(key, mut value), (_, more)| {
            (merges.merge)(&mut value, more);
            (key, value)
        };
        rank.combine(map.update, |(key, _)| key, merged);
        rank.on_request(map.get, move |_, key| {
            let (found, value) = promise();
            gets.submit(key, Access::Get(found));
            async move { value.get().await.clone() }
        });
        map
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
        epoch.request(self.get, To::hashed(&key), key)
    }

    /// Takes out the entries that this rank owns, in no order. Call it between epochs.
    ///
    /// # Panics
    /// If a handler is using the map at that moment.
    #[track_caller]
    pub fn take_local(&self) -> Vec<(K, V)> {
        let mut all = Vec::new();
        for shard in &self.local.shards {
            let entries = lock(shard).entries.as_mut().map(std::mem::take);
            all.extend(
                entries.expect("`take_local` was called while the map was in use; call it between epochs"),
            );
        }
        all
    }
}

/// This rank's entries.
struct Local<K, V> {
    shards: Vec<Mutex<Shard<K, V>>>,
    hasher: RandomState,
    merge: Merge<V>,
}

type Merge<V> = Box<dyn Fn(&mut V, V) + Send + Sync>;

/// Hashing and merging are the user's code, so they run with the lock released: a thread takes the entries out,
/// and before it puts them back it also serves, in order, whatever others have queued meanwhile.
struct Shard<K, V> {
    entries: Option<HashMap<K, V>>,
    queue: VecDeque<(K, Access<V>)>,
}

enum Access<V> {
    Insert(V),
    Update(V),
    Get(Promise<Option<V>>),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: Hash + Eq, V: Clone + Send + Sync + 'static> Local<K, V> {
    fn submit(&self, key: K, access: Access<V>) {
        let shard = &self.shards[self.hasher.hash_one(&key) as usize % self.shards.len()];
        let mut locked = lock(shard);
        locked.queue.push_back((key, access));
        let mut turn = Turn { shard, entries: locked.entries.take() };
        while let Some(entries) = &mut turn.entries {
            let Some((key, access)) = locked.queue.pop_front() else {
                locked.entries = turn.entries.take();
                break;
            };
            drop(locked);
            self.serve(entries, key, access);
            locked = lock(shard);
        }
    }

    fn serve(&self, entries: &mut HashMap<K, V>, key: K, access: Access<V>) {
        match access {
            Access::Insert(value) => drop(entries.insert(key, value)),
            Access::Update(value) => match entries.get_mut(&key) {
                Some(old) => (self.merge)(old, value),
                None => drop(entries.insert(key, value)),
            },
            Access::Get(found) => found.put(entries.get(&key).cloned()),
        }
    }
}

/// Puts the entries back after a panic. The epoch has then failed, so what is queued is dropped with it.
struct Turn<'a, K, V> {
    shard: &'a Mutex<Shard<K, V>>,
    entries: Option<HashMap<K, V>>,
}

impl<K, V> Drop for Turn<'_, K, V> {
    fn drop(&mut self) {
        if let Some(entries) = self.entries.take() {
            let fresh = Shard { entries: Some(entries), queue: VecDeque::new() };
            let stale = std::mem::replace(&mut *lock(self.shard), fresh);
            drop(stale);
        }
    }
}

impl<K, V> Clone for Map<K, V> {
    fn clone(&self) -> Self {
        Self { local: self.local.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for Map<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").finish_non_exhaustive()
    }
}
