//! The two things that loom must be told: what happens before what, and where the order of tasks matters.
//!
//! An *edge* orders, and adds no schedule. Loom's atomics, locks and `Arc`s will not do for one: it takes any two uses of
//! those for a race, tries to reverse it, and so searches tens of times as many executions. But the first use of one
//! of its lazy statics only releases and each later one only acquires, so each release gets a static, its *mark*.
//!
//! A *point* is one of loom's condition variables with no waiter: loom tries two uses of it in both orders, but they
//! order nothing.

use super::execution::this_worker;
use super::placement::THREADS;
use crate::primitives::explorer::Arrival;
use loom::lazy_static::Lazy;
use loom::sync::Condvar;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

type Mark = &'static Lazy<()>;

/// Whatever released an edge so far happens before whoever acquires it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edge {
    /// From the start of this task and from its wakes, to its next turn.
    Turn(usize),
    /// From the end of this task.
    End(usize),
    /// Through the promise, phase, message or lock that has this name.
    HookSlot(u64),
    /// From the readers of that lock to its writers.
    Readers(u64),
    /// Through the list at this address, in which a loop keeps states for its next runner.
    Spares(usize),
}

#[derive(Default)]
pub(super) struct Order {
    /// Each thread's latest release, which covers its earlier ones. The last is that of loom's first thread.
    edges: RefCell<BTreeMap<Edge, [Option<Mark>; THREADS + 1]>>,
    releases: Cell<usize>,
    own_points: [Condvar; THREADS],
    queue_point: Condvar,
    /// For each thread, a point for the values that it gives and one for the tasks that it ends.
    arrival_points: [[Condvar; THREADS]; 2],
}

impl Order {
    pub(super) fn release(&self, edge: Edge) {
        let mark = mark(self.releases.replace(self.releases.get() + 1));
        mark.get();
        self.edges.borrow_mut().entry(edge).or_default()[this_worker().unwrap_or(THREADS)] = Some(mark);
    }

    pub(super) fn acquire(&self, edge: Edge) {
        self.edges.borrow().get(&edge).into_iter().flatten().flatten().for_each(|mark| _ = mark.get());
    }

    /// A place where loom may switch away from `thread`, but has no reason of its own to.
    pub(super) fn pass(&self, thread: usize) {
        self.own_points[thread].notify_one();
    }

    /// Has loom try this step both before and after the nearest `pass` of each other thread.
    pub(super) fn cross_every_thread(&self) {
        self.own_points[0].notify_one();
        as_one_step(|| self.own_points[1..].iter().for_each(Condvar::notify_one));
    }

    /// Makes the point that `thread` has just passed one that ends the waits for `arrival`.
    pub(super) fn arrive(&self, thread: usize, arrival: Arrival) {
        as_one_step(|| self.arrival_points[usize::from(arrival != Arrival::Value)][thread].notify_one());
    }

    /// Has loom try this step both before and after the nearest such arrival of each other thread.
    pub(super) fn cross_arrivals(&self, arrival: Arrival) {
        let [first, others @ ..] = &self.arrival_points[usize::from(arrival != Arrival::Value)];
        first.notify_one();
        as_one_step(|| others.iter().for_each(Condvar::notify_one));
    }

    /// Has loom try all such steps in every order.
    pub(super) fn queue_up(&self) {
        self.queue_point.notify_one();
    }
}

/// Loom knows a static by its address and forgets it after each execution, so all executions share these.
fn mark(nth: usize) -> Mark {
    static MARKS: Mutex<Vec<Mark>> = Mutex::new(Vec::new());
    let mut marks = MARKS.lock().unwrap_or_else(PoisonError::into_inner);
    if marks.len() == nth {
        // This is what loom's `lazy_static!` expands to. The macro itself can make only a fixed number.
        marks.push(Box::leak(Box::new(Lazy { init: || (), _p: PhantomData })));
    }
    marks[nth]
}

/// Keeps loom from switching threads during `calls`, which would multiply the schedules and show nothing new.
fn as_one_step(calls: impl FnOnce()) {
    // A thread that yielded with nobody to yield to gives way at its next call regardless. The first `unpark`
    // cancels that, and the `park` uses up the token that the second leaves.
    let this_thread = loom::thread::current();
    this_thread.unpark();
    this_thread.unpark();
    loom::thread::park();

    loom::stop_exploring();
    calls();
    loom::explore();
}
