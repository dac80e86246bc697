//! The primitives on loom. Each item mirrors its namesake in `native`.

pub(crate) use loom::sync::{MutexGuard, atomic};
pub(crate) use loom::thread;

pub(crate) const CORE_LOOM: bool = true;

macro_rules! thread_state {
    ($(#[$doc:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        loom::thread_local!(static $name: $ty = $init);
    };
}
pub(crate) use thread_state;

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Mutex(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

/// Loom's `unpark` frees a thread that is blocked on anything, so this calls it only on one that is parked here.
#[derive(Debug, Default)]
pub(crate) struct Parker {
    token: atomic::AtomicBool,
    parked: std::sync::Mutex<Option<thread::Thread>>,
}

impl Parker {
    pub(crate) fn park(&self) {
        // Loom switches threads before an atomic operation, never after it, so no `unpark` comes in between.
        while !self.token.swap(false, atomic::Ordering::Acquire) {
            *self.parked.lock().unwrap() = Some(thread::current());
            thread::park();
        }
    }

    /// A model has no clock, so the time is always up at once.
    pub(crate) fn park_for(&self, _: std::time::Duration) -> bool {
        thread::yield_now();
        false
    }

    pub(crate) fn unpark(&self) {
        self.token.swap(true, atomic::Ordering::Release);
        if let Some(thread) = self.parked.lock().unwrap().take() {
            thread.unpark();
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Witness(loom::cell::UnsafeCell<()>);

impl Witness {
    pub(crate) fn read(&self) {
        self.0.with(|_| ());
    }

    pub(crate) fn write(&self) {
        self.0.with_mut(|_| ());
    }
}

/// std's cell, with the edge from `set` to `get` made visible.
#[derive(Debug)]
pub(crate) struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    full: atomic::AtomicBool,
}

impl<T> OnceLock<T> {
    pub(crate) fn new() -> Self {
        OnceLock { value: std::sync::OnceLock::new(), full: atomic::AtomicBool::new(false) }
    }

    pub(crate) fn set(&self, value: T) -> Result<(), T> {
        self.value.set(value)?;
        self.full.store(true, atomic::Ordering::Release);
        Ok(())
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.full.load(atomic::Ordering::Acquire).then(|| self.value.get()).flatten()
    }
}

pub(crate) mod system {
    /// Loom has no asymmetric fence, so the models check the protocol with a real one on each side.
    pub(crate) fn can_fence_every_thread() -> bool {
        false
    }

    pub(crate) fn fence_every_thread() -> bool {
        false
    }

    pub(crate) fn trim_heap() {}
}

pub(crate) mod affinity {
    pub(crate) fn pin(_: usize) -> std::io::Result<()> {
        Ok(())
    }

    pub(crate) fn unpin() {}

    pub(crate) fn unpinned<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    pub(crate) fn core_count() -> usize {
        1
    }
}

/// Stand-ins for crossbeam-deque, which loom cannot see into.
///
/// They promise what it does and no more: taking an item acquires what its push released, and a thief may
/// read a stale length. A loom lock would order every access and so hide a missing fence.
pub(crate) mod queue {
    use super::atomic::{AtomicUsize, Ordering::*};
    use std::collections::VecDeque;
    use std::sync::{Arc, Mutex};

    pub(crate) struct SharedQueue<T> {
        /// Never held across a loom call, so it adds neither schedules nor edges.
        items: Mutex<VecDeque<T>>,
        len: AtomicUsize,
    }

    impl<T> SharedQueue<T> {
        pub(crate) fn new() -> Self {
            SharedQueue { items: Mutex::default(), len: AtomicUsize::new(0) }
        }

        pub(crate) fn push(&self, item: T) {
            // Loom switches threads before an atomic operation, never after it, so both lines are one step.
            self.len.fetch_add(1, Release);
            self.items.lock().unwrap().push_back(item);
        }

        pub(crate) fn pop(&self) -> Option<T> {
            self.len.fetch_update(Acquire, Relaxed, |len| len.checked_sub(1)).ok()?;
            self.items.lock().unwrap().pop_front()
        }

        pub(crate) fn len(&self) -> usize {
            self.len.load(Relaxed)
        }

        pub(crate) fn is_empty(&self) -> bool {
            self.len() == 0
        }
    }

    pub(crate) struct Deque<T>(Arc<SharedQueue<T>>);

    impl<T> Deque<T> {
        pub(crate) fn fifo() -> Self {
            Deque(Arc::new(SharedQueue::new()))
        }

        pub(crate) fn stealer(&self) -> Stealer<T> {
            Stealer(self.0.clone())
        }

        pub(crate) fn push(&self, item: T) {
            self.0.push(item);
        }

        pub(crate) fn pop(&self) -> Option<T> {
            if self.len() == 0 { None } else { self.0.pop() }
        }

        /// Only the owner adds items, so it needs no loom step to learn that there are none.
        pub(crate) fn len(&self) -> usize {
            self.0.items.lock().unwrap().len()
        }
    }

    pub(crate) struct Stealer<T>(Arc<SharedQueue<T>>);

    impl<T> Stealer<T> {
        pub(crate) fn is_empty(&self) -> bool {
            self.0.is_empty()
        }

        pub(crate) fn len(&self) -> usize {
            self.0.len()
        }

        pub(crate) fn steal(&self) -> Option<T> {
            self.0.pop()
        }

        pub(crate) fn steal_some(&self, _spare: &Deque<T>) -> Option<T> {
            self.steal()
        }
    }
}
