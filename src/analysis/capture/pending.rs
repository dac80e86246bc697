//! What the step on this thread has done and not yet told its tracer: its work, and its accesses.
//!
//! A loop's accesses from one line are mostly evenly spaced. Each line has a slot that predicts its next one,
//! and while the prediction holds, an access costs a few loads and one store.

use super::Tracer;
use crate::analysis::log::{CellId, NONE, Run};
use crate::task::observe::Site;
use std::cell::{Cell, RefCell};

const SLOTS: usize = u64::BITS as usize;

/// A long step hands over this many runs at a time, so that they count towards the size limit.
const MOST_RUNS: usize = 4096;

/// Has no destructor, which keeps reaching it cheap.
struct Hot {
    is_running: Cell<bool>,
    wants_accesses: Cell<bool>,
    /// When the present slice began.
    since: Cell<u64>,
    has_backlog: Cell<bool>,
    /// One bit for each slot in use.
    used: Cell<u64>,
    slots: [Slot; SLOTS],
}

#[repr(align(64))]
struct Slot {
    /// The cell's number, plus 1 for writes. 0 if the slot is free.
    tag: Cell<u64>,
    site: Cell<Option<Site>>,
    next: Cell<usize>,
    /// It wraps for a loop that counts down, and is 0 until a second element is touched.
    stride: Cell<usize>,
    first: Cell<usize>,
    made_at: Cell<Option<Site>>,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub(super) charges: Vec<(Site, u64)>,
    /// Their step and locks are yet to be filled in.
    pub(super) runs: Vec<Run>,
}

thread_local! {
    static HOT: Hot = const {
        Hot {
            is_running: Cell::new(false),
            wants_accesses: Cell::new(false),
            since: Cell::new(0),
            has_backlog: Cell::new(false),
            used: Cell::new(0),
            slots: [const { Slot::free() }; SLOTS],
        }
    };
    static BACKLOG: RefCell<Backlog> = RefCell::default();
}

impl Slot {
    const fn free() -> Slot {
        Slot {
            tag: Cell::new(0),
            site: Cell::new(None),
            next: Cell::new(0),
            stride: Cell::new(0),
            first: Cell::new(0),
            made_at: Cell::new(None),
        }
    }

    #[inline(always)]
    fn is_for(&self, tag: u64, site: Site) -> bool {
        self.tag.get() == tag && self.site.get().is_some_and(|own| std::ptr::eq(own, site))
    }

    fn latest(&self) -> usize {
        self.next.get().wrapping_sub(self.stride.get())
    }

    fn take(&self) -> Option<Run> {
        let tag = Some(self.tag.take()).filter(|&tag| tag != 0)?;
        let (from, to) = (self.first.get(), self.latest());
        Some(Run {
            step: NONE,
            locks: 0,
            cell: CellId { number: tag & !1, made_at: self.made_at.get()? },
            site: self.site.get()?,
            is_write: tag & 1 == 1,
            first: from.min(to),
            last: from.max(to),
            stride: self.stride.get().cast_signed().unsigned_abs().max(1),
        })
    }
}

pub(super) fn start(now: u64, wants_accesses: bool) {
    HOT.with(|hot| {
        hot.is_running.set(true);
        hot.wants_accesses.set(wants_accesses);
        hot.since.set(now);
    });
}

pub(super) fn stop() {
    HOT.with(|hot| {
        hot.is_running.set(false);
        hot.wants_accesses.set(false);
    });
}

/// When the present slice began, if a recorded task is running.
pub(super) fn since() -> Option<u64> {
    HOT.with(|hot| hot.is_running.get().then(|| hot.since.get()))
}

/// Passes on whatever has gathered, if anything has, and forgets it.
pub(super) fn drain(take: impl FnOnce(&mut Backlog)) {
    let (mut used, has_backlog) = HOT.with(|hot| (hot.used.take(), hot.has_backlog.take()));
    if used != 0 || has_backlog {
        with_backlog(|backlog| {
            while used != 0 {
                backlog.runs.extend(HOT.with(|hot| hot.slots[used.trailing_zeros() as usize].take()));
                used &= used - 1;
            }
            take(backlog);
            backlog.charges.clear();
            backlog.runs.clear();
        });
    }
}

/// Gives `None` on a thread that is ending.
fn with_backlog<R>(change: impl FnOnce(&mut Backlog) -> R) -> Option<R> {
    BACKLOG.try_with(|backlog| change(&mut backlog.borrow_mut())).ok()
}

#[inline]
pub(in crate::analysis) fn charge(units: u64, site: Site) {
    if HOT.with(|hot| hot.is_running.get()) {
        add_charge(units, site);
    }
}

fn add_charge(units: u64, site: Site) {
    HOT.with(|hot| hot.has_backlog.set(true));
    with_backlog(|backlog| match backlog.charges.iter_mut().find(|(line, _)| std::ptr::eq(*line, site)) {
        Some((_, sum)) => *sum = sum.saturating_add(units),
        None => backlog.charges.push((site, units)),
    });
}

#[inline(always)]
pub(in crate::analysis) fn access(cell: &CellId, index: usize, is_write: bool, site: Site) {
    HOT.with(|hot| {
        if hot.wants_accesses.get() {
            let tag = cell.number + u64::from(is_write);
            let which = (std::ptr::from_ref(site).addr() / 8 + cell.number as usize / 4) % SLOTS;
            let slot = &hot.slots[which];
            if slot.next.get() == index && slot.is_for(tag, site) {
                slot.next.set(index.wrapping_add(slot.stride.get()));
            } else {
                mispredicted(which, tag, cell.made_at, index, site);
            }
        }
    });
}

#[cold]
#[inline(never)]
fn mispredicted(which: usize, tag: u64, made_at: Site, index: usize, site: Site) {
    let ended = HOT.with(|hot| {
        let slot = &hot.slots[which];
        if slot.is_for(tag, site) && slot.stride.get() == 0 {
            slot.stride.set(index.wrapping_sub(slot.first.get()));
            slot.next.set(index.wrapping_add(slot.stride.get()));
            return None;
        }
        if slot.is_for(tag, site) && index == slot.latest() {
            return None;
        }
        let ended = slot.take();
        hot.used.set(hot.used.get() | 1 << which);
        slot.tag.set(tag);
        slot.site.set(Some(site));
        slot.made_at.set(Some(made_at));
        slot.first.set(index);
        slot.next.set(index);
        slot.stride.set(0);
        ended
    });
    let is_full = |run| {
        with_backlog(|backlog| {
            backlog.runs.push(run);
            backlog.runs.len() >= MOST_RUNS
        })
    };
    if ended.and_then(is_full) == Some(true) {
        Tracer::with_current(Tracer::catch_up);
    }
}
