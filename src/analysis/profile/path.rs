//! The longest path to a point of the program, with how much of it each row has.

use crate::analysis::timeline::Point;
use std::num::NonZeroU32;
use std::sync::Arc;

/// A recursion goes back and forth among few rows, so with this many at hand a path is seldom allocated.
const RECENT: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Path {
    pub(super) length: u64,
    /// The longest path if starts and steals are charged, which may be another one.
    pub(super) burdened: u64,
    /// Where it was last seen, as in a `Point`. Apart they leave no padding, and a path is copied often.
    seen_at: u64,
    seen_on: Option<NonZeroU32>,
    rows: [u32; RECENT],
    /// Of those rows. A place whose cost is 0 is free.
    costs: [u64; RECENT],
    /// The rest of the length. Children share it with their parent.
    older: Option<Arc<Vec<(u32, u64)>>>,
}

impl Path {
    #[inline]
    pub(super) fn add(&mut self, row: u32, cost: u64) {
        self.length += cost;
        self.burdened += cost;
        let free = || self.costs.iter().position(|&cost| cost == 0);
        let place = self.rows.iter().position(|&own| own == row).or_else(free).unwrap_or_else(|| self.fold());
        self.rows[place] = row;
        self.costs[place] += cost;
    }

    #[inline]
    pub(super) fn end(&self) -> Option<Point> {
        self.seen_on.map(|track| Point { track: track.get() - 1, time: self.seen_at })
    }

    #[inline]
    pub(super) fn set_end(&mut self, end: Option<Point>) {
        (self.seen_on, self.seen_at) =
            end.map_or((None, 0), |end| (NonZeroU32::new(end.track + 1), end.time));
    }

    /// Frees every place, and gives one.
    #[inline(never)]
    fn fold(&mut self) -> usize {
        let older = Arc::make_mut(self.older.get_or_insert_default());
        for (row, cost) in self.rows.into_iter().zip(std::mem::take(&mut self.costs)) {
            match older.iter_mut().find(|(own, _)| *own == row) {
                Some((_, sum)) => *sum += cost,
                None => older.push((row, cost)),
            }
        }
        0
    }

    /// Stops sharing memory with other paths, whose threads would contend for its count.
    pub(super) fn unshare(&mut self) {
        self.older.iter_mut().for_each(|older| _ = Arc::make_mut(older));
    }

    /// Goes on after `other` as well, and says whether that is the longer.
    #[inline]
    pub(super) fn follow(&mut self, other: &Path) -> bool {
        self.burdened = self.burdened.max(other.burdened);
        let is_longer = other.length > self.length;
        if is_longer {
            (self.length, self.rows, self.costs) = (other.length, other.rows, other.costs);
            (self.seen_on, self.seen_at) = (other.seen_on, other.seen_at);
            if self.older.as_ref().map(Arc::as_ptr) != other.older.as_ref().map(Arc::as_ptr) {
                self.older = other.older.clone();
            }
        }
        is_longer
    }

    /// A row may come twice.
    pub(super) fn shares(&self) -> impl Iterator<Item = (u32, u64)> {
        let older = self.older.iter().flat_map(|older| older.iter().copied());
        older.chain(self.rows.into_iter().zip(self.costs)).filter(|&(_, cost)| cost > 0)
    }
}
