//! Which of loom's few threads each task runs on.
//!
//! Two tasks on one thread are ordered by that, which would hide a race between them. So the search has several
//! *rounds*. The root task always has a thread to itself, and in round `r` another task's thread is digit `r` of
//! its number. Any two numbers differ in some digit, so any two tasks are apart in some round.

use std::cell::RefCell;
use std::collections::BTreeMap;

/// Loom has five threads, and the first cannot be given a stack that is large enough for tasks.
pub(super) const THREADS: usize = loom::MAX_THREADS - 1;

const RADIX: usize = THREADS - 1;

/// Names "the nth child of that task" in every execution, in whatever order the tasks start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Number(pub(super) usize);

std::thread_local! {
    /// Every task that the search has met, but the root, by its parent and its position among that one's children.
    static MET: RefCell<BTreeMap<(Number, usize), Number>> = RefCell::default();
}

impl Number {
    pub(super) const ROOT: Number = Number(0);

    pub(super) fn child(self, position: usize) -> Number {
        MET.with_borrow_mut(|met| {
            let next = Number(met.len() + 1);
            *met.entry((self, position)).or_insert(next)
        })
    }

    pub(super) fn thread(self, round: u32) -> usize {
        self.0.checked_sub(1).map_or(0, |number| 1 + number / RADIX.pow(round) % RADIX)
    }
}

/// The parent and the position of each task that has been met, in the order of their numbers.
pub(super) fn births() -> Vec<(Number, usize)> {
    let by_number: BTreeMap<_, _> =
        MET.with_borrow(|met| met.iter().map(|(&birth, &it)| (it, birth)).collect());
    by_number.into_values().collect()
}

/// Whether some tasks must share a thread.
pub(super) fn is_crowded() -> bool {
    needs_round(1)
}

/// Whether some two tasks have not been apart in the rounds before this one.
pub(super) fn needs_round(round: u32) -> bool {
    round == 0 || MET.with_borrow(BTreeMap::len) > RADIX.pow(round)
}

pub(super) fn describe(rounds: u32) -> String {
    match (MET.with_borrow(BTreeMap::len) + 1, rounds) {
        (1, _) => "1 task".to_owned(),
        (tasks, 1) => format!("{tasks} tasks, each on a thread of its own"),
        (tasks, _) => format!("{tasks} tasks, in {rounds} placements on {THREADS} threads"),
    }
}
