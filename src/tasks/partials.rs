//! The partial results of accumulators, one for each thread that has put a value.
//!
//! An accumulator is only a key, so that tasks can copy it without counting references. A thread looks its slot
//! up in a table of the open accumulators once, and then remembers it. The locks are std's even in a model,
//! because a put orders nothing, and no user code runs under them.

use crate::primitives::Padded;
use crate::primitives::explorer::{self, Step};
use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

/// Never reused, so an accumulator that outlives its finish is harmless.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u64);

type Erased = Box<dyn Any + Send>;
type Op<T> = Arc<dyn Fn(T, T) -> T + Send + Sync>;

/// Accumulators take turns over these, so that workers which open many do not meet at one lock.
const TABLES: usize = 16;

/// The `Slots` of each open accumulator.
static OPEN: [Mutex<BTreeMap<Key, Erased>>; TABLES] = [const { Mutex::new(BTreeMap::new()) }; TABLES];

thread_local! {
    /// For each table, the `Slot` that this thread used last.
    static RECENT: [Cell<Option<(Key, Erased)>>; TABLES] = const { [const { Cell::new(None) }; TABLES] };
}

struct Slots<T> {
    op: Op<T>,
    by_thread: Vec<(ThreadId, Slot<T>)>,
}

impl<T> Slots<T> {
    fn add_slot(&mut self) -> Slot<T> {
        let slot = Arc::new(Padded::new(Mutex::new(State::Idle(None, self.op.clone()))));
        self.by_thread.push((thread::current().id(), slot.clone()));
        slot
    }
}

type Slot<T> = Arc<Padded<Mutex<State<T>>>>;

enum State<T> {
    Idle(Option<T>, Op<T>),
    /// Its thread is running the operation, or panicked in it.
    Busy,
    Closed,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Key {
    fn table(self) -> usize {
        self.0 as usize % TABLES
    }
}

/// The finish's hold on an accumulator's partial results. Dropping it closes the accumulator.
pub(super) struct Partials<T: 'static> {
    key: Key,
    op: Op<T>,
}

impl<T: Send + 'static> Partials<T> {
    pub(super) fn open(op: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let (key, op) = (Key(NEXT.fetch_add(1, Relaxed)), Arc::new(op) as Op<T>);
        let slots = Box::new(Slots { op: op.clone(), by_thread: Vec::new() });
        lock(&OPEN[key.table()]).insert(key, slots);
        Partials { key, op }
    }

    pub(super) fn key(&self) -> Key {
        self.key
    }

    pub(super) fn combine(&self, a: T, b: T) -> T {
        (self.op)(a, b)
    }

    /// Closes the accumulator, and combines its partial results.
    pub(super) fn total(&self) -> Option<T> {
        let partials = self.close().into_iter().filter_map(|state| match state {
            State::Idle(partial, _) => partial,
            State::Busy | State::Closed => panic!(
                "part of an accumulator's total is missing, because its operation panicked or was still running \
                 outside its finish; let such a panic through, and put only from tasks of that finish"
            ),
        });
        partials.reduce(&*self.op)
    }
}

impl<T> Partials<T> {
    fn close(&self) -> Vec<State<T>> {
        let slots = lock(&OPEN[self.key.table()]).remove(&self.key);
        let Some(slots) = slots.and_then(|slots| slots.downcast::<Slots<T>>().ok()) else {
            return Vec::new();
        };
        slots.by_thread.iter().map(|(_, slot)| mem::replace(&mut *lock(slot), State::Closed)).collect()
    }
}

impl<T> Drop for Partials<T> {
    fn drop(&mut self) {
        crate::raw::drop_each(self.close());
    }
}

/// Adds `value` to this thread's partial result. False if the accumulator has closed.
#[inline]
pub(super) fn add<T: Send + 'static>(key: Key, value: T) -> bool {
    if explorer::is_exploring() {
        return add_explored(key, value);
    }
    // The slot leaves the cache while it is in use, so an operation that itself puts gets another.
    let recent = RECENT.try_with(|recent| recent[key.table()].take()).ok().flatten();
    let recent = recent.filter(|(known, _)| *known == key).map(|(_, slot)| slot);
    let Some(erased) = recent.or_else(|| find_slot::<T>(key)) else { return false };
    let is_added = erased.downcast_ref().is_some_and(|slot| add_to::<T>(slot, value));
    _ = RECENT.try_with(|recent| recent[key.table()].set(Some((key, erased))));
    is_added
}

/// An explorer has one thread, so it chooses the slot that on a pool would depend on the worker: as a rule a new one,
/// which combines the values in the order of their puts, or else the latest or the first.
#[cold]
fn add_explored<T: Send + 'static>(key: Key, value: T) -> bool {
    let slots = |user: &mut dyn FnMut(&mut Slots<T>)| {
        lock(&OPEN[key.table()]).get_mut(&key).and_then(|slots| slots.downcast_mut()).map(user);
    };
    let (mut count, mut slot) = (0, None);
    slots(&mut |slots| count = slots.by_thread.len());
    // Two values have only one way to be combined.
    let old = [count.saturating_sub(1), 0].into_iter().find(|_| count > 1 && explorer::ask(Step::Toss));
    slots(&mut |slots| {
        let old = old.and_then(|index| slots.by_thread.get(index)).map(|(_, slot)| slot.clone());
        slot = old.filter(|slot| matches!(*lock(slot), State::Idle(..))).or_else(|| Some(slots.add_slot()));
    });
    slot.is_some_and(|slot| add_to(&slot, value))
}

#[inline]
fn add_to<T>(slot: &Slot<T>, value: T) -> bool {
    let mut state = lock(slot);
    let State::Idle(partial, op) = mem::replace(&mut *state, State::Closed) else { return false };
    *state = State::Busy;
    drop(state);
    let sum = match partial {
        Some(partial) => op(partial, value),
        None => value,
    };
    let mut state = lock(slot);
    let is_open = matches!(*state, State::Busy);
    if is_open {
        *state = State::Idle(Some(sum), op);
    }
    drop(state);
    is_open
}

#[cold]
fn find_slot<T: Send + 'static>(key: Key) -> Option<Erased> {
    let me = thread::current().id();
    let mut table = lock(&OPEN[key.table()]);
    let slots: &mut Slots<T> = table.get_mut(&key)?.downcast_mut()?;
    let is_free =
        |(owner, slot): &&(ThreadId, Slot<T>)| *owner == me && matches!(*lock(slot), State::Idle(..));
    let slot = slots.by_thread.iter().find(is_free).map(|(_, slot)| slot.clone());
    Some(Box::new(slot.unwrap_or_else(|| slots.add_slot())))
}
