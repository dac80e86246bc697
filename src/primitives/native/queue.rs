//! Work queues, on crossbeam-deque.

use crossbeam_deque::{Injector, Steal, Worker};

/// From this length on, a thief takes several items at once.
const BATCH_FROM: usize = 64;

/// The owner's end of a first-in, first-out queue that other threads steal from.
pub(crate) struct Deque<T>(Worker<T>);

impl<T> Deque<T> {
    pub(crate) fn fifo() -> Self {
        Deque(Worker::new_fifo())
    }

    pub(crate) fn stealer(&self) -> Stealer<T> {
        Stealer(self.0.stealer())
    }

    #[inline(always)]
    pub(crate) fn push(&self, item: T) {
        self.0.push(item);
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<T> {
        self.0.pop()
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

/// The thieves' end of a [`Deque`], which gives its oldest item.
pub(crate) struct Stealer<T>(crossbeam_deque::Stealer<T>);

impl<T> Stealer<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn steal(&self) -> Option<T> {
        if self.is_empty() { None } else { settle(|| self.0.steal()) }
    }

    /// Like `steal`, and from a long queue it moves some more items to `spare`.
    pub(crate) fn steal_some(&self, spare: &Deque<T>) -> Option<T> {
        if self.0.len() < BATCH_FROM { self.steal() } else { settle(|| self.0.steal_batch_and_pop(&spare.0)) }
    }
}

/// A first-in, first-out queue for any number of threads.
pub(crate) struct SharedQueue<T>(Injector<T>);

impl<T> SharedQueue<T> {
    pub(crate) fn new() -> Self {
        SharedQueue(Injector::new())
    }

    pub(crate) fn push(&self, item: T) {
        self.0.push(item);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        if self.is_empty() { None } else { settle(|| self.0.steal()) }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Repeats a steal that lost a race, so that `None` means an empty queue.
fn settle<T>(steal: impl Fn() -> Steal<T>) -> Option<T> {
    loop {
        match steal() {
            Steal::Success(item) => return Some(item),
            Steal::Empty => return None,
            Steal::Retry => std::hint::spin_loop(),
        }
    }
}
