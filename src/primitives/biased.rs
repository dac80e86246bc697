//! A lock that one thread can take with no locked instruction, for as long as no other wants it.
//!
//! A thread that takes the mutex many times in a row becomes *favoured*. It then sets `inside` and reads `favoured`.
//! Any other thread takes the mutex, clears `favoured` and waits for `inside` to be clear. With a full fence between
//! the two steps on each side, one of them sees the other. The other thread supplies both, with a system call that
//! makes every running thread fence. Where there is no such call, nobody is favoured.
//!
//! - F1: only one thread is ever favoured, so `inside` has one writer. Were there two, one that had lost the favour
//!   could clear the flag under the other. A thread that is given the storage of one that has ended counts as that one,
//!   and has seen all that it did.
//! - F2: the value belongs to the favoured thread while that is `inside`, and otherwise to the holder of the mutex once
//!   it has ended the favour.
//!
//! Model: `favoured_thread_against_another`.

use crate::primitives::atomic::{AtomicBool, AtomicUsize, Ordering::*, fence};
use crate::primitives::{CORE_LOOM, Mutex, Witness, system, thread, thread_state};
use std::cell::UnsafeCell;
use std::sync::atomic::compiler_fence;

/// Turns in a row that earn the favour. They take longer than the system call that ends it.
const STREAK: u32 = if CORE_LOOM { 2 } else { 1024 };

const NOBODY: usize = 0;

thread_state! {
    /// Its address names a thread.
    static MARK: u8 = 0;
}

#[inline(always)]
fn this_thread() -> usize {
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

pub(crate) struct Biased<T> {
    /// It changes only under the mutex.
    favoured: AtomicUsize,
    inside: AtomicBool,
    turns: Mutex<Turns>,
    value: UnsafeCell<T>,
    contents: Witness,
}

#[derive(Default)]
struct Turns {
    latest: usize,
    in_a_row: u32,
    ever_favoured: Option<usize>,
}

// SAFETY: by F2, one thread at a time reaches the value.
unsafe impl<T: Send> Sync for Biased<T> {}

// As for a mutex that ignores poisoning.
impl<T> std::panic::RefUnwindSafe for Biased<T> {}

struct Leave<'a>(&'a AtomicBool);

impl Drop for Leave<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

impl<T> Biased<T> {
    pub(crate) fn new(value: T) -> Self {
        Biased {
            favoured: AtomicUsize::new(NOBODY),
            inside: AtomicBool::new(false),
            turns: Mutex::default(),
            value: UnsafeCell::new(value),
            contents: Witness::default(),
        }
    }

    /// Runs `work` if this thread is favoured, and else gives `None`.
    #[inline(always)]
    pub(crate) fn if_favoured<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let me = this_thread();
        if self.favoured.load(Relaxed) != me || self.inside.load(Relaxed) {
            return None;
        }
        self.inside.store(true, Relaxed);
        let _leave = Leave(&self.inside);
        if CORE_LOOM {
            fence(SeqCst)
        } else {
            compiler_fence(SeqCst)
        }
        if self.favoured.load(Relaxed) != me {
            return None;
        }
        self.contents.write();
        // SAFETY: F2. We were not inside already, and whoever ends the favour from now on sees the flag. We gave
        // ourselves the favour under the mutex, and so have seen all that others did to the value.
        Some(work(unsafe { &mut *self.value.get() }))
    }

    /// Runs `work` alone. As with any mutex, that must not take this lock again.
    #[inline]
    pub(crate) fn with<R>(&self, work: impl FnMut(&mut T) -> R) -> R {
        self.take_turn(true, work)
    }

    /// The same for a thread that goes round many locks, and must not use up the one favour of each (F1).
    pub(crate) fn visit<R>(&self, work: impl FnMut(&mut T) -> R) -> R {
        self.take_turn(false, work)
    }

    #[inline(always)]
    fn take_turn<R>(&self, earns_favour: bool, mut work: impl FnMut(&mut T) -> R) -> R {
        if let Some(result) = self.if_favoured(&mut work) {
            return result;
        }
        let (me, mut turns) = (this_thread(), self.turns.lock());
        if self.favoured.load(Relaxed) != NOBODY {
            Self::end_favours_under_lock([self].into_iter());
        }
        self.contents.write();
        // SAFETY: F2. We hold the mutex, and the favour has ended.
        let result = work(unsafe { &mut *self.value.get() });
        if !earns_favour {
            return result;
        }
        turns.in_a_row = if turns.latest == me { turns.in_a_row.saturating_add(1) } else { 1 };
        turns.latest = me;
        if turns.in_a_row >= STREAK
            && (CORE_LOOM || system::can_fence_every_thread())
            && *turns.ever_favoured.get_or_insert(me) == me
        {
            turns.in_a_row = 0;
            self.favoured.store(me, Relaxed);
        }
        result
    }

    /// For one who is about to take each of `locks`: ends the favour of other threads with one system call for all.
    /// Every caller must list them in the same order, and hold none.
    pub(crate) fn end_favours<'a>(locks: impl Iterator<Item = &'a Self>)
    where
        T: 'a,
    {
        let is_anothers = |lock: &&Self| ![NOBODY, this_thread()].contains(&lock.favoured.load(Relaxed));
        let held: Vec<_> = locks.filter(is_anothers).map(|lock| (lock, lock.turns.lock())).collect();
        if !held.is_empty() {
            Self::end_favours_under_lock(held.iter().map(|&(lock, _)| lock));
        }
    }

    #[cold]
    fn end_favours_under_lock<'a>(locks: impl Iterator<Item = &'a Self>)
    where
        T: 'a,
    {
        let ended: Vec<_> = locks.map(|lock| (lock, lock.favoured.swap(NOBODY, Relaxed))).collect();
        fence(SeqCst);
        if !CORE_LOOM && !system::fence_every_thread() {
            ended.iter().for_each(|&(lock, thread)| lock.favoured.store(thread, Relaxed));
            panic!("the system has begun to refuse a fence across threads; run with SERRANO_PORTABLE=1");
        }
        for (lock, _) in ended {
            while lock.inside.load(Acquire) {
                thread::yield_now();
            }
        }
    }
}
