//! One rank's entries of a map.
//!
//! Hashing, merging and visiting are the user's code, so they run with no lock held: a thread takes a shard's entries
//! out, and before it puts them back it also does, in order, the work that others have queued meanwhile.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use rustc_hash::FxBuildHasher;

use super::lock;

type Work<K, V> = Box<dyn FnOnce(&mut HashMap<K, V>) + Send>;

pub(super) struct Shards<K, V>(Vec<Shard<K, V>>);

pub(super) struct Shard<K, V>(Mutex<State<K, V>>);

struct State<K, V> {
    /// `None` during a [`Turn`].
    entries: Option<HashMap<K, V>>,
    queue: VecDeque<Work<K, V>>,
}

impl<K: Hash + Send + 'static, V> Shards<K, V> {
    pub fn new(count: usize) -> Self {
        let shard = |_| Shard(Mutex::new(State { entries: Some(HashMap::new()), queue: VecDeque::new() }));
        Self((0..count).map(shard).collect())
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Shard<K, V>> {
        self.0.iter()
    }

    fn index(&self, key: &K) -> usize {
        FxBuildHasher.hash_one(key) as usize % self.0.len()
    }

    pub fn of(&self, key: &K) -> &Shard<K, V> {
        &self.0[self.index(key)]
    }

    /// Gives each shard that has some of the keys of `items`, with those items in their order.
    pub fn split<T>(
        &self,
        items: impl IntoIterator<Item = (K, T)>,
    ) -> impl Iterator<Item = (&Shard<K, V>, Vec<(K, T)>)> {
        let mut shares: Vec<_> = self.0.iter().map(|shard| (shard, Vec::new())).collect();
        items.into_iter().for_each(|item| shares[self.index(&item.0)].1.push(item));
        shares.into_iter().filter(|(_, share)| !share.is_empty())
    }

    /// Calls `apply` for each item with the entries of its key's shard, now or at the end of another thread's turn.
    pub fn apply<T: Send + 'static>(
        &self,
        items: Vec<(K, T)>,
        apply: impl Fn(&mut HashMap<K, V>, K, T) + Clone + Send + 'static,
    ) {
        for (shard, share) in self.split(items) {
            let apply = apply.clone();
            shard.submit(move |entries| share.into_iter().for_each(|(key, item)| apply(entries, key, item)));
        }
    }
}

impl<K, V> Shard<K, V> {
    pub fn submit(&self, work: impl FnOnce(&mut HashMap<K, V>) + Send + 'static) {
        let mut state = lock(&self.0);
        let Some(entries) = state.entries.take() else { return state.queue.push_back(Box::new(work)) };
        drop(state);
        Turn { shard: self, entries: Some(entries) }.run(work);
    }

    /// Gives `None`, and does not call `work`, if the entries are in use.
    pub fn try_with<R>(&self, work: impl FnOnce(&mut HashMap<K, V>) -> R) -> Option<R> {
        let entries = lock(&self.0).entries.take()?;
        Some(Turn { shard: self, entries: Some(entries) }.run(work))
    }
}

/// A thread's hold on the entries of a shard.
struct Turn<'a, K, V> {
    shard: &'a Shard<K, V>,
    entries: Option<HashMap<K, V>>,
}

impl<K, V> Turn<'_, K, V> {
    fn entries(&mut self) -> &mut HashMap<K, V> {
        self.entries.as_mut().expect("a turn has the entries until it ends")
    }

    fn run<R>(mut self, work: impl FnOnce(&mut HashMap<K, V>) -> R) -> R {
        let result = work(self.entries());
        loop {
            let mut state = lock(&self.shard.0);
            let Some(queued) = state.queue.pop_front() else {
                state.entries = self.entries.take();
                return result;
            };
            drop(state);
            queued(self.entries());
        }
    }
}

/// Puts the entries back after a panic. The epoch has then failed, so what is queued is dropped with it.
impl<K, V> Drop for Turn<'_, K, V> {
    fn drop(&mut self) {
        if let Some(entries) = self.entries.take() {
            let fresh = State { entries: Some(entries), queue: VecDeque::new() };
            let stale = std::mem::replace(&mut *lock(&self.shard.0), fresh);
            drop(stale);
        }
    }
}
