//! The two things that loom must be told: what happens before what, and where the order of tasks matters.
//!
//! Loom demands that an atomic's creation precede its every use, and its locks order both ways. So an *edge* is
//! one of its `Arc`s, whose drop only releases and whose count only acquires. A *point* is one of its condition
//! variables with no waiter: loom tries two uses of it in both orders, but they order nothing.

use super::placement::THREADS;
use crate::primitives::explorer::Arrival;
use loom::sync::{Arc, Condvar};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;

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
}

#[derive(Default)]
pub(super) struct Order {
    /// Not dropped by a search that breaks down, since that would call loom from outside.
    edges: RefCell<BTreeMap<Edge, ManuallyDrop<Arc<()>>>>,
    own_points: [Condvar; THREADS],
    queue_point: Condvar,
    /// For each thread, a point for the values that it gives and one for the tasks that it ends.
    arrival_points: [[Condvar; THREADS]; 2],
}

impl Order {
    pub(super) fn release(&self, edge: Edge) {
        let mut edges = self.edges.borrow_mut();
        let edge: &Arc<()> = edges.entry(edge).or_insert_with(|| ManuallyDrop::new(Arc::new(())));
        as_one_step(|| drop(edge.clone()));
    }

    pub(super) fn acquire(&self, edge: Edge) {
        if let Some(edge) = self.edges.borrow().get(&edge) {
            as_one_step(|| _ = Arc::strong_count(edge));
        }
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

    /// Loom counts an `Arc` that is left at the end as a leak.
    pub(super) fn clear(&self) {
        as_one_step(|| self.edges.take().into_values().for_each(|edge| drop(ManuallyDrop::into_inner(edge))));
    }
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
