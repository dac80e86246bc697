//! The lists of a scope's suspended tasks.
//!
//! A scope starts with one list, under its own lock. One in which many tasks suspend gets a list for each of
//! several groups of workers, so that a task that is never stolen seldom shares a lock with another worker's.
//!
//! Model: `sharding_against_cancellation`.

use super::count::{Member, ScopePtr};
use crate::primitives::{CORE_LOOM, Mutex, Padded};
use crate::raw::task::{ListKey, Task};
use slab::Slab;

/// After this many listings a scope is busy enough for shards to pay.
const SHARD_AFTER: usize = if CORE_LOOM { 2 } else { 256 };

const SHARD_COUNT: usize = if CORE_LOOM { 2 } else { 32 };

/// In a list key, the scope's own list.
const UNSHARDED: u16 = u16::MAX;

pub(in crate::raw) type Shards = Box<[Padded<Mutex<Slab<Task>>>]>;

/// A list with room for no more members than this never shrinks.
const SMALL_LIST: usize = 1024;

/// Removes a member, and gives back the room that a burst took, as far as the keys of the rest allow.
pub(super) fn unlist<T>(list: &mut Slab<T>, key: usize) {
    list.remove(key);
    // Shrinking may look at every entry, so it is tried only as the list's length halves.
    let length = list.len();
    if length & length.wrapping_sub(1) == 0 && list.capacity() > SMALL_LIST.max(8 * length) {
        list.shrink_to_fit();
    }
}

/// Each of these is for a caller that holds a unit of the scope.
impl ScopePtr {
    /// Lists a task that is about to suspend on the worker with index `worker`. The caller must then look for a
    /// cancellation, since one that came before this did not see the task.
    pub(in crate::raw) fn list_task(self, task: Task, worker: usize) -> ListKey {
        let trailer = self.ensure_trailer();
        let (shard, key) = match trailer.shards.get() {
            Some(shards) => ((worker % SHARD_COUNT) as u16, shards[worker % SHARD_COUNT].lock().insert(task)),
            None => {
                let mut synced = trailer.synced.lock();
                synced.listings += 1;
                if synced.listings == SHARD_AFTER {
                    // Under the lock, so that a cancellation either finds the shards or came before them.
                    _ = trailer.shards.set((0..SHARD_COUNT).map(|_| Padded::default()).collect());
                }
                (UNSHARDED, synced.members.insert(Member::Task(task)))
            }
        };
        self.list_upwards();
        // Four billion suspended tasks in one list: unwinding from here would be unsound.
        let key = u32::try_from(key).ok().filter(|&key| key != ListKey::UNLISTED);
        ListKey { key: key.unwrap_or_else(|| std::process::abort()), shard, place: 0 }
    }

    /// Takes a task off its list. That must come before its frame is freed, since the list counts no reference.
    pub(in crate::raw) fn unlist_task(self, list_key: ListKey) {
        let trailer = self.ensure_trailer();
        match trailer.shards.get().filter(|_| list_key.shard != UNSHARDED) {
            Some(shards) => unlist(&mut shards[usize::from(list_key.shard)].lock(), list_key.key as usize),
            None => unlist(&mut trailer.synced.lock().members, list_key.key as usize),
        }
    }

    /// Calls `visit`, under a lock, on each task that is not in the scope's own list.
    pub(super) fn each_sharded_task(self, mut visit: impl FnMut(Task)) {
        for shard in self.ensure_trailer().shards.get().into_iter().flatten() {
            shard.lock().iter().for_each(|(_, &task)| visit(task));
        }
    }
}
