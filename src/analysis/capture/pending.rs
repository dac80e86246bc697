//! What the step on this thread has done and not yet told its tracer: its time and its work.

use crate::raw::observe::Site;
use std::cell::{Cell, RefCell};

/// What a recording wants of the step on this thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// No recorded task is running.
    Nothing,
    Totals,
    /// Its work by line, and its accesses.
    Everything,
}

/// Has no destructor, which keeps reaching it cheap.
struct Stretch {
    detail: Cell<Detail>,
    since: Cell<u64>,
    /// The latest line that called `work`, and its units. Those of other lines are in `EARLIER`.
    charge: Cell<Option<(Site, u64)>>,
    has_earlier: Cell<bool>,
}

thread_local! {
    static STRETCH: Stretch = const {
        Stretch {
            detail: Cell::new(Detail::Nothing),
            since: Cell::new(0),
            charge: Cell::new(None),
            has_earlier: Cell::new(false),
        }
    };
    static EARLIER: RefCell<Vec<(Site, u64)>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(super) fn start(now: u64, detail: Detail) {
    STRETCH.with(|stretch| (stretch.detail.set(detail), stretch.since.set(now)));
}

#[inline]
pub(super) fn stop() {
    STRETCH.with(|stretch| stretch.detail.set(Detail::Nothing));
}

#[inline(always)]
pub(super) fn detail() -> Detail {
    STRETCH.with(|stretch| stretch.detail.get())
}

/// When the present slice began, if a recorded task is running.
#[inline]
pub(super) fn since() -> Option<u64> {
    STRETCH.with(|stretch| (stretch.detail.get() != Detail::Nothing).then(|| stretch.since.get()))
}

#[inline]
pub(in crate::analysis) fn charge(units: u64, site: Site) {
    if detail() != Detail::Nothing {
        add_charge(units, site);
    }
}

fn add_charge(units: u64, site: Site) {
    STRETCH.with(|stretch| match stretch.charge.replace(Some((site, units))) {
        None => {}
        Some((line, sum)) if std::ptr::eq(line, site) || stretch.detail.get() == Detail::Totals => {
            stretch.charge.set(Some((site, sum.saturating_add(units))));
        }
        Some((line, sum)) => {
            stretch.has_earlier.set(true);
            // It fails only on a thread that is ending.
            _ = EARLIER.try_with(|earlier| {
                let mut earlier = earlier.borrow_mut();
                match earlier.iter_mut().find(|(known, _)| std::ptr::eq(*known, line)) {
                    Some((_, total)) => *total = total.saturating_add(sum),
                    None => earlier.push((line, sum)),
                }
            });
        }
    });
}

/// Passes on the calls of `work` that have gathered, and forgets them. A line may come twice.
#[inline]
pub(super) fn drain_charges(mut take: impl FnMut(Site, u64)) {
    let (latest, has_earlier) = STRETCH.with(|stretch| (stretch.charge.take(), stretch.has_earlier.take()));
    if let Some((site, units)) = latest {
        take(site, units);
    }
    if has_earlier {
        _ = EARLIER
            .try_with(|earlier| earlier.borrow_mut().drain(..).for_each(|(site, sum)| take(site, sum)));
    }
}
