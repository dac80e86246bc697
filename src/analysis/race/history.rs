//! What has been done to a location since the last write that held no lock.
//!
//! A history is never changed, so all the elements that went through the same accesses share one, and an access
//! to a row of them is checked once.

use super::reach::Reach;
use crate::analysis::log::{LockSet, NONE};
use crate::raw::observe::Site;
use rustc_hash::FxHashMap;

/// The history of a location that nobody has touched.
pub(super) const UNTOUCHED: u32 = 0;

/// One step's accesses from one line.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub(super) step: u32,
    pub(super) class: Class,
    pub(super) site: Site,
}

/// What decides whether two accesses conflict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class {
    pub(super) locks: u32,
    pub(super) is_write: bool,
}

/// Lock sets by number. The empty one is 0.
pub(super) struct LockSets {
    sets: Vec<LockSet>,
    numbers: FxHashMap<LockSet, u32>,
}

impl LockSets {
    pub(super) fn new(sets: &[LockSet]) -> LockSets {
        LockSets { sets: sets.to_vec(), numbers: sets.iter().cloned().zip(0..).collect() }
    }

    fn number(&mut self, set: LockSet) -> u32 {
        *self.numbers.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() as u32 - 1
        })
    }

    pub(super) fn with_exclusive(&mut self, set: u32, lock: u32) -> u32 {
        let mut larger = self.sets[set as usize].clone();
        larger.push((lock, true));
        larger.sort_unstable();
        self.number(larger)
    }

    /// The locks that both hold, each with whether the one and the other holds it exclusively.
    fn shared(&self, a: u32, b: u32) -> impl Iterator<Item = (u32, bool, bool)> {
        let others = &self.sets[b as usize];
        self.sets[a as usize].iter().filter_map(|&(lock, ours)| {
            let at = others.binary_search_by_key(&lock, |other| other.0).ok()?;
            Some((lock, ours, others[at].1))
        })
    }

    #[inline]
    fn conflict(&self, a: Class, b: Class) -> bool {
        (a.is_write || b.is_write)
            && (a.locks == 0 || !self.shared(a.locks, b.locks).any(|(_, ours, theirs)| ours || theirs))
    }

    /// A class that conflicts with whatever either does, if it would still not conflict with itself.
    fn merge(&mut self, a: Class, b: Class) -> Option<Class> {
        if a == b || a.locks == 0 {
            return (a == b).then_some(a);
        }
        let common: LockSet =
            self.shared(a.locks, b.locks).map(|(lock, ours, theirs)| (lock, ours && theirs)).collect();
        let is_write = a.is_write || b.is_write;
        common.iter().any(|&(_, exclusive)| exclusive).then(|| Class { locks: self.number(common), is_write })
    }
}

/// Accesses that cannot race with each other. A history is a list of these, named by its first.
#[derive(Clone, Copy)]
struct Group {
    class: Class,
    newest: u32,
    next: u32,
}

struct Entry {
    touch: Touch,
    older: u32,
    /// A step that this access and all the older ones are known to reach.
    cover: u32,
}

pub(super) struct Histories {
    pub(super) lock_sets: LockSets,
    pub(super) reach: Reach,
    groups: Vec<Group>,
    entries: Vec<Entry>,
}

impl Histories {
    pub(super) fn new(lock_sets: LockSets, reach: Reach) -> Histories {
        let unused = Group { class: Class { locks: 0, is_write: false }, newest: NONE, next: UNTOUCHED };
        Histories { lock_sets, reach, groups: vec![unused], entries: Vec::new() }
    }

    pub(super) fn forget_all(&mut self) {
        self.groups.truncate(1);
        self.entries.clear();
    }

    /// The history after `touch`, or an earlier access that it races with. No earlier one may come after it.
    pub(super) fn extend(&mut self, history: u32, touch: Touch) -> Result<u32, Touch> {
        let (mut at, mut home) = (history, None);
        while at != UNTOUCHED {
            let group = self.groups[at as usize];
            let newest = self.entries[group.newest as usize].touch;
            if newest.step == touch.step
                && newest.class.locks == touch.class.locks
                && newest.class.is_write >= touch.class.is_write
            {
                return Ok(history);
            }
            if self.lock_sets.conflict(group.class, touch.class) {
                self.check(group.newest, touch)?;
            }
            if home.is_none() {
                home = self.lock_sets.merge(group.class, touch.class).map(|class| (at, class));
            }
            at = group.next;
        }
        let (class, older, next) = match home {
            // Whatever races with an earlier access and comes later races with this one too.
            _ if touch.class == (Class { locks: 0, is_write: true }) => (touch.class, NONE, UNTOUCHED),
            Some((home, class)) => (class, self.groups[home as usize].newest, self.without(history, home)),
            None => (touch.class, NONE, history),
        };
        self.entries.push(Entry { touch, older, cover: NONE });
        Ok(self.add(Group { class, newest: self.entries.len() as u32 - 1, next }))
    }

    fn add(&mut self, group: Group) -> u32 {
        self.groups.push(group);
        u32::try_from(self.groups.len() - 1).expect("memory runs out before the numbers do")
    }

    fn without(&mut self, mut history: u32, unwanted: u32) -> u32 {
        let mut rest = self.groups[unwanted as usize].next;
        while history != unwanted {
            let group = self.groups[history as usize];
            (rest, history) = (self.add(Group { next: rest, ..group }), group.next);
        }
        rest
    }

    /// Checks `touch` against a group, and leaves a cover so that the next check need not go through it again.
    fn check(&mut self, newest: u32, touch: Touch) -> Result<(), Touch> {
        let (mut at, mut cover, mut covers_all) = (newest, NONE, true);
        while let Some(&Entry { touch: earlier, older, cover: known }) = self.entries.get(at as usize) {
            let via = if known != NONE && self.reach.reaches(known, touch.step) {
                at = NONE;
                known
            } else if self.lock_sets.conflict(earlier.class, touch.class) {
                at = older;
                self.reach.via(earlier.step, touch.step).ok_or(earlier)?
            } else {
                (at, covers_all) = (older, false);
                continue;
            };
            let (first, second) = if cover == NONE { (via, via) } else { (cover.min(via), cover.max(via)) };
            cover = if first == second || self.reach.reaches(first, second) { second } else { touch.step };
        }
        if covers_all {
            self.entries[newest as usize].cover = cover;
        }
        Ok(())
    }
}
