//! A worker's stack of tasks, by itself: every entry goes to exactly one of its owner and the thieves.

use super::deque::{BASE, SplitDeque};
use super::task::{Header, Task};
use crate::support::*;
use std::ptr::NonNull;
use std::sync::Arc;

/// Whoever gets an entry bumps its count, and so does the owner just before each push.
struct Stack {
    entries: [Header; 3],
    split: SplitDeque,
}

fn run(task: Task) {
    // SAFETY: the entries last as long as their stack.
    unsafe { task.0.as_ref() }.0.bump();
}

/// Each model calls these on one thread only, except for `steal`.
impl Stack {
    fn new() -> Arc<Stack> {
        Arc::new(Stack { entries: [(); 3].map(|()| Header(Plain::default())), split: SplitDeque::new(true) })
    }

    fn push(&self, entry: usize) {
        let task = Task(NonNull::from(&self.entries[entry]));
        run(task);
        // SAFETY: we are the owner.
        unsafe {
            if !self.split.has_room(self.split.bottom()) {
                self.split.make_room(true);
            }
            self.split.push_at(self.split.bottom(), task);
        }
    }

    fn pop(&self) -> bool {
        let index = self.split.bottom() - 1;
        // SAFETY: we are the owner.
        let won = unsafe {
            NonNull::new(self.split.entry(index))
                .filter(|_| self.split.pop_private(index) || self.split.reclaim(index, BASE))
        };
        won.map(Task).map(run).is_some()
    }

    fn steal(&self) -> bool {
        let mut guard = self.split.lock_public();
        if guard.len() == 0 {
            // Loom has no fence from outside, so force fails on an owner that has stopped fencing.
            assert!(guard.force().is_ok() || !self.split.owner_fences());
        }
        guard.take(|task| task).map(run).is_some()
    }

    /// Races `owner` with a thief that tries twice, and then checks the first `pushed` entries.
    fn rob_during(self: Arc<Self>, pushed: usize, owner: impl FnOnce(&Stack)) {
        let victim = self.clone();
        loom::explore();
        let thief = loom::thread::spawn(move || (0..2).filter(|_| victim.steal()).count());
        owner(&self);
        while self.pop() {}
        saw(["none stolen", "one stolen", "two stolen"][thief.join().unwrap()]);
        self.entries[..pushed].iter().for_each(|entry| assert_eq!(entry.0.get(), 2, "pushed and taken once"));
    }
}

const OUTCOMES: &[&str] = &["none stolen", "one stolen", "two stolen"];

#[test]
fn thief_against_owner_of_a_queue() {
    check(3, OUTCOMES, || {
        let stack = Stack::new();
        stack.push(0);
        stack.rob_during(2, |stack| stack.push(1));
    });
}

#[test]
fn thief_against_the_end_of_fencing() {
    check(3, OUTCOMES, || {
        let stack = Stack::new();
        stack.push(0);
        stack.push(1);
        // SAFETY: we are the owner.
        stack.rob_during(2, |stack| unsafe { stack.split.stop_fencing_if(|_| true) });
    });
}

#[test]
fn thief_against_reuse_of_a_slot() {
    check(3, OUTCOMES, || {
        let stack = Stack::new();
        stack.push(0);
        stack.rob_during(2, |stack| {
            stack.pop();
            stack.push(1);
        });
    });
}

/// The third push finds no room, so the entries move down over any that were taken.
#[test]
fn thief_against_publishing_and_growth() {
    check(2, OUTCOMES, || {
        let stack = Stack::new();
        stack.push(0);
        stack.push(1);
        stack.rob_during(3, |stack| {
            // SAFETY: we are the owner.
            unsafe { stack.split.publish(false) };
            stack.push(2);
        });
    });
}

#[test]
fn thief_against_sinking() {
    check(2, OUTCOMES, || {
        let stack = Stack::new();
        stack.push(0);
        stack.push(1);
        stack.rob_during(2, |stack| {
            // SAFETY: we are the owner.
            unsafe { stack.split.sink(|task| task.0 == NonNull::from(&stack.entries[1])) };
        });
    });
}

#[test]
fn thief_against_removal_from_below_the_top() {
    check(2, OUTCOMES, || {
        let stack = Stack::new();
        (0..3).for_each(|entry| stack.push(entry));
        stack.rob_during(3, |stack| {
            let buried = Task(NonNull::from(&stack.entries[1]));
            // SAFETY: we are the owner.
            if unsafe { stack.split.remove(buried, 3) } {
                run(buried);
            }
        });
    });
}
