//! The arrays that a rank holds parts of.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::allocate::{self, Command};
use super::part::Part;
use super::serve;
use crate::dist::engine::node::Node;
use crate::dist::engine::table::Class;
use crate::dist::{Error, ErrorKind, Procedure, Rank};
use crate::primitives::Mutex;

/// How many freed arrays keep their names, for error messages.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(crate) struct Memory {
    arrays: Mutex<Arrays>,
    /// A cache of some ids in `arrays`, so that a caller's check takes no lock. It is written only under that
    /// lock, and whoever learns of a free does so through a message, which orders its later loads.
    known_live: [AtomicU64; 32],
    pub(super) channels: OnceLock<Channels>,
    /// Tasks that loops have added on this rank.
    pub(super) loop_tasks: Mutex<usize>,
}

#[derive(Default)]
struct Arrays {
    parts: FxHashMap<u64, Arc<Part>>,
    freed: VecDeque<(u64, String)>,
    bytes: usize,
    ids_given: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub one_way: usize,
    pub awaited: usize,
    pub command: Procedure<Command, Result<(), Error>>,
}

/// Registers the channels of array operations. It comes before the program's own registrations.
pub(crate) fn install(rank: &Rank) {
    let [one_way, awaited] = [Class::OneWay, Class::Awaited].map(|class| {
        let id = rank.declare("array operation", "built-in channel", class);
        rank.bind(id, Arc::new(|delivery, block| serve::serve(delivery.epoch, block.bytes)));
        id.index as usize
    });
    let command = rank.procedure("allocate or free");
    rank.on_request(command, async |epoch, command| allocate::obey(&epoch.state.node, command));
    rank.node.memory.channels.get_or_init(|| Channels { one_way, awaited, command });
}

impl Memory {
    #[inline]
    pub(super) fn channels(&self) -> &Channels {
        self.channels.get().expect("installed before the program began")
    }

    /// An id that no other rank gives, and that is never zero.
    pub(super) fn new_id(&self, rank: usize) -> u64 {
        let mut arrays = self.arrays.lock();
        arrays.ids_given += 1;
        (rank as u64) << 40 | arrays.ids_given
    }

    /// Counts `bytes` against `limit`, or gives how many are in use.
    pub(super) fn reserve(&self, bytes: usize, limit: usize) -> Result<(), usize> {
        let mut arrays = self.arrays.lock();
        arrays.bytes = arrays.bytes.checked_add(bytes).filter(|&total| total <= limit).ok_or(arrays.bytes)?;
        Ok(())
    }

    pub(super) fn unreserve(&self, bytes: usize) {
        self.arrays.lock().bytes -= bytes;
    }

    pub(super) fn insert(&self, id: u64, part: Part) {
        self.arrays.lock().parts.insert(id, Arc::new(part));
    }

    /// Says whether the array was there.
    pub(super) fn remove(&self, id: u64) -> bool {
        let mut arrays = self.arrays.lock();
        let Some(part) = arrays.parts.remove(&id) else { return false };
        self.hint(id).store(0, Relaxed);
        arrays.bytes -= part.bytes;
        arrays.freed.push_front((id, part.name.clone()));
        arrays.freed.truncate(REMEMBERED);
        drop(arrays);
        true
    }

    pub(super) fn part(&self, id: u64) -> Option<Arc<Part>> {
        self.arrays.lock().parts.get(&id).cloned()
    }

    #[inline]
    fn hint(&self, id: u64) -> &AtomicU64 {
        &self.known_live[(id ^ id >> 40) as usize % self.known_live.len()]
    }

    #[inline]
    pub(super) fn is_live(&self, id: u64) -> bool {
        self.hint(id).load(Relaxed) == id || self.look_up(id)
    }

    #[cold]
    fn look_up(&self, id: u64) -> bool {
        let arrays = self.arrays.lock();
        let live = arrays.parts.contains_key(&id);
        if live {
            self.hint(id).store(id, Relaxed);
        }
        live
    }

    /// How an error names the array.
    pub(super) fn describe(&self, id: u64) -> String {
        let arrays = self.arrays.lock();
        let freed = || arrays.freed.iter().find(|(freed, _)| *freed == id).map(|(_, name)| name);
        match arrays.parts.get(&id).map(|part| &part.name).or_else(freed) {
            Some(name) => format!("array `{name}`"),
            None => format!("array number {} of rank {}", id & ((1 << 40) - 1), id >> 40),
        }
    }

    pub(crate) fn clear(&self) {
        let parts = std::mem::take(&mut self.arrays.lock().parts);
        self.known_live.iter().for_each(|hint| hint.store(0, Relaxed));
        drop(parts);
    }
}

/// The error for using an array that `rank` has found freed.
#[cold]
pub(super) fn freed(node: &Node, id: u64, rank: usize) -> Error {
    Error::new(ErrorKind::Freed, rank, format!("{} has been freed", node.memory.describe(id)))
}
