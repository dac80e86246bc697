//! Running code beside an entry of a map.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Map;
use crate::dist::{Epoch, Handler, To, handle_traits};

/// A one-way message that takes an `A` to the owner of a key of a [`Map`], and runs code there on the key's entry.
///
/// Like a [`Handler`], it is declared first and given its code second, so that the code can visit further keys. It
/// lasts as long as its map.
///
/// ```
/// # use serrano::dist::{Cluster, Map};
/// # Cluster::new().ranks(3).run(async |rank| {
/// let depths = Map::<u64, u32>::new(&rank, "depths", |_, _| {});
/// let reach = depths.visitor::<u32>("reach");
/// depths.on_visit(reach, move |epoch, &n, entry, depth| {
///     *entry = Some(depth);
///     if n > 1 {
///         reach.post(epoch, n / 2, depth + 1);
///     }
/// });
/// rank.lead(async |epoch| Ok(reach.send(&epoch, 100, 0).await)).await?;
/// assert_eq!(depths.len().await, 7);
/// # Ok(()) }).unwrap();
/// ```
pub struct Visitor<K, A>(Handler<(K, A)>);

handle_traits!(Visitor<K, A>, 0);

impl<K: Hash + Send + 'static, A: Send + 'static> Visitor<K, A> {
    /// Visits `key`. It waits as [`Epoch::send`] does.
    ///
    /// # Cancel safety
    /// The call itself sends the message.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`], and if all ranks have dropped the map.
    #[track_caller]
    pub fn send(self, epoch: &Epoch, key: K, argument: A) -> impl Future<Output = ()> + Send {
        epoch.send(self.0, To::hashed(&key), (key, argument))
    }

    /// Visits `key` and never waits. It is the form for synchronous handlers and other visits.
    ///
    /// # Panics
    /// As for [`send`](Self::send).
    #[track_caller]
    pub fn post(self, epoch: &Epoch, key: K, argument: A) {
        epoch.post(self.0, To::hashed(&key), (key, argument));
    }
}

impl<K, V> Map<K, V>
where
    K: Hash + Eq + Serialize + DeserializeOwned + Send + 'static,
    V: Send + 'static,
{
    /// Declares a [`Visitor`].
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn visitor<A: Serialize + DeserializeOwned + Send + 'static>(&self, name: &str) -> Visitor<K, A> {
        let handler = self.registration.rank.handler(&self.registration.call_name(name));
        self.registration.on_drop(move |rank| handler.release(rank));
        Visitor(handler)
    }

    /// Gives `visitor` its code, which gets the key, its value if it has one, and the argument. What it leaves in
    /// the `Option` is the new entry. Visits of one key never overlap. Code that holds a clone of this map keeps the
    /// map until the run ends.
    ///
    /// # Panics
    /// During an epoch, or if `visitor` has code already. A panic in `code` fails the epoch, and removes the entry.
    #[track_caller]
    pub fn on_visit<A: Send + 'static>(
        &self,
        visitor: Visitor<K, A>,
        code: impl Fn(&Epoch, &K, &mut Option<V>, A) + Send + Sync + 'static,
    ) {
        let (shards, code) = (self.shards.clone(), Arc::new(code));
        self.registration.rank.on_batch(visitor.0, move |epoch, visits| {
            let (epoch, code) = (epoch.clone(), code.clone());
            shards.apply(visits, move |entries: &mut HashMap<K, V>, key, argument| {
                let mut value = entries.remove(&key);
                code(&epoch, &key, &mut value, argument);
                entries.extend(value.map(|value| (key, value)));
            });
        });
    }
}
