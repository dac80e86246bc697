//! Gathers the accesses of the step on this thread into runs.
//!
//! The accesses of one *source*, which is a line, a cell and either reading or writing, are mostly evenly spaced.
//! Each source has a slot that predicts its next one, and while that holds an access costs one comparison and one
//! store. What is compared is the index plus a fingerprint of the source, 58 bits of which are random.

use super::Tracer;
use super::pending::{self, Detail};
use crate::analysis::log::{CellId, NONE, Run};
use crate::raw::observe::Site;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const SLOTS: usize = u64::BITS as usize;

/// Where in a fingerprint the number of its slot lies. Lines are 8-byte aligned, so their addresses start here.
const SLOT_SHIFT: u32 = 35;

/// How many slots a source may try. It is fast only in the first, but in the others it still makes long runs.
const TRIES: usize = 4;

/// A long step hands over this many runs at a time, so that they count towards the size limit.
const MOST_RUNS: usize = 4096;

static MADE: AtomicU64 = AtomicU64::new(0);
static WAS_MISSED: AtomicBool = AtomicBool::new(false);

/// The part of a tracked value that reports accesses to it.
pub(in crate::analysis) struct Probe {
    id: CellId,
    salt: u64,
}

/// Has no destructor, which keeps reaching it cheap.
struct Table {
    slots: [Slot; SLOTS],
    /// One bit for each slot in use.
    used: Cell<u64>,
    has_backlog: Cell<bool>,
}

/// The row that a source is in the middle of.
#[repr(align(64))]
struct Slot {
    /// The fingerprint plus the index that is expected, or 0 if the slot is free.
    next: Cell<u64>,
    /// It wraps for a loop that counts down, and is a guess until a second element is touched.
    stride: Cell<u64>,
    first: Cell<usize>,
    source: Cell<Option<Source>>,
}

#[derive(Clone, Copy)]
struct Source {
    fingerprint: u64,
    cell: CellId,
    site: Site,
    is_write: bool,
    /// Where its earlier rows are in the backlog.
    run: u32,
}

thread_local! {
    static TABLE: Table = const {
        Table { slots: [const { Slot::free() }; SLOTS], used: Cell::new(0), has_backlog: Cell::new(false) }
    };
    /// Their step and locks are yet to be filled in.
    static BACKLOG: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
fn first_slot(fingerprint: u64) -> usize {
    (fingerprint >> SLOT_SHIFT) as usize % SLOTS
}

impl Probe {
    #[track_caller]
    pub(in crate::analysis) fn new(is_slice: bool) -> Probe {
        let serial = MADE.fetch_add(1, Relaxed);
        if crate::raw::observe::may_be_observed() && pending::detail() == Detail::Nothing {
            WAS_MISSED.store(true, Relaxed);
        }
        // Neighbouring lines are 3 slots apart, so cells that were made together are 13 lines apart.
        let (slot, slot_bits) = (serial.wrapping_mul(3 * 13) << SLOT_SHIFT, (SLOTS as u64 - 1) << SLOT_SHIFT);
        Probe {
            id: CellId { number: 2 * serial + u64::from(is_slice), made_at: Location::caller() },
            salt: fastrand::Rng::with_seed(serial).u64(..) & !slot_bits | slot & slot_bits,
        }
    }

    pub(in crate::analysis) fn any_was_made() -> bool {
        MADE.load(Relaxed) > 0
    }

    /// Whether a task that had hooks, but was not being recorded, has made one.
    pub(in crate::analysis) fn any_was_missed() -> bool {
        WAS_MISSED.load(Relaxed)
    }

    #[inline(always)]
    fn fingerprint(&self, is_write: bool, site: Site) -> u64 {
        const WRITING: u64 = 1 << 63 | (SLOTS as u64 / 2) << SLOT_SHIFT;
        let line = (std::ptr::from_ref(site).addr() as u64) << (SLOT_SHIFT - 3);
        self.salt.wrapping_add(line.wrapping_add(if is_write { WRITING } else { 0 }))
    }

    #[inline(always)]
    pub(in crate::analysis) fn access(&self, index: usize, is_write: bool, site: Site) {
        if pending::detail() == Detail::Everything {
            let fingerprint = self.fingerprint(is_write, site);
            let key = fingerprint.wrapping_add(index as u64);
            if !TABLE.with(|table| table.slots[first_slot(fingerprint)].advance(key)) {
                self.mispredicted(index, is_write, site);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn mispredicted(&self, index: usize, is_write: bool, site: Site) {
        let fingerprint = self.fingerprint(is_write, site);
        let source = Source { fingerprint, cell: self.id, site, is_write, run: NONE };
        if TABLE.with(|table| table.add(source, index)) >= MOST_RUNS {
            Tracer::with_current(Tracer::catch_up);
        }
    }
}

impl Table {
    /// Gives the length of the backlog, or 0 if it was left alone.
    #[inline]
    fn add(&self, source: Source, index: usize) -> usize {
        let first = first_slot(source.fingerprint);
        let suits = |&which: &usize| {
            self.slots[which].source.get().is_none_or(|own| own.fingerprint == source.fingerprint)
        };
        let which = (first..first + TRIES).map(|which| which % SLOTS).find(suits).unwrap_or(first);
        let (slot, key) = (&self.slots[which], source.fingerprint.wrapping_add(index as u64));
        let Some(own) = slot.source.get() else {
            self.used.set(self.used.get() | 1 << which);
            slot.begin(source, index, 1);
            return 0;
        };
        let is_same = own.fingerprint == source.fingerprint;
        if is_same && slot.stretch(&own, key, index) {
            return 0;
        }
        self.has_backlog.set(true);
        let (run, length) =
            with_backlog(|backlog| (slot.file(&own, backlog), backlog.len())).unwrap_or((NONE, 0));
        slot.begin(if is_same { Source { run, ..own } } else { source }, index, slot.stride.get());
        length
    }
}

impl Slot {
    const fn free() -> Slot {
        Slot { next: Cell::new(0), stride: Cell::new(0), first: Cell::new(0), source: Cell::new(None) }
    }

    #[inline(always)]
    fn advance(&self, key: u64) -> bool {
        let is_expected = self.next.get() == key;
        if is_expected {
            self.next.set(key.wrapping_add(self.stride.get()));
        }
        is_expected
    }

    fn begin(&self, source: Source, index: usize, stride: u64) {
        self.source.set(Some(source));
        self.first.set(index);
        self.stride.set(stride);
        self.next.set(source.fingerprint.wrapping_add(index as u64).wrapping_add(stride));
    }

    fn latest(&self, own: &Source) -> usize {
        self.next.get().wrapping_sub(self.stride.get()).wrapping_sub(own.fingerprint) as usize
    }

    /// Whether the row has taken the access in.
    fn stretch(&self, own: &Source, key: u64, index: usize) -> bool {
        let latest = self.latest(own);
        if latest == self.first.get() {
            self.stride.set((index as u64).wrapping_sub(latest as u64));
            self.next.set(key);
        }
        self.advance(key) || index == latest
    }

    fn row(&self, own: &Source) -> Run {
        let (from, to) = (self.first.get(), self.latest(own));
        let stride = if from == to { 1 } else { self.stride.get().cast_signed().unsigned_abs() as usize };
        let (Source { cell, site, is_write, .. }, first, last) = (*own, from.min(to), from.max(to));
        Run { step: NONE, locks: 0, cell, site, is_write, first, last, stride, rows: 1, pitch: 1 }
    }

    /// Adds the row to the backlog, and says where.
    fn file(&self, own: &Source, backlog: &mut Vec<Run>) -> u32 {
        let row = self.row(own);
        if backlog.get_mut(own.run as usize).is_some_and(|run| run.absorb(&row)) {
            return own.run;
        }
        backlog.push(row);
        backlog.len() as u32 - 1
    }
}

/// Gives `None` on a thread that is ending.
fn with_backlog<R>(change: impl FnOnce(&mut Vec<Run>) -> R) -> Option<R> {
    BACKLOG.try_with(|backlog| change(&mut backlog.borrow_mut())).ok()
}

#[inline]
pub(super) fn has_runs() -> bool {
    TABLE.with(|table| table.used.get() != 0)
}

/// Passes on the runs that have gathered, and forgets them.
pub(super) fn drain_runs(mut take: impl FnMut(Run)) {
    TABLE.with(|table| {
        let mut used = table.used.take();
        while used != 0 {
            let slot = &table.slots[used.trailing_zeros() as usize];
            match slot.source.take() {
                Some(own) if own.run == NONE => take(slot.row(&own)),
                Some(own) => _ = with_backlog(|backlog| slot.file(&own, backlog)),
                None => {}
            }
            slot.next.set(0);
            used &= used - 1;
        }
        if table.has_backlog.take() {
            with_backlog(|backlog| backlog.drain(..).for_each(take));
        }
    });
}
