//! Values whose reads and writes a recording sees.

use super::capture::Probe;
use crate::primitives::Mutex;
use crossbeam_utils::atomic::AtomicCell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A variable that tasks share, checked by [`Graph::races`](super::Graph::races).
///
/// It is safe to use from any thread, recorded or not. A race on it makes the result depend on the schedule, and
/// does no other harm.
///
/// ```
/// use serrano::analysis::{Tracked, record};
///
/// let total = &Tracked::new(0);
/// let ((), graph) = record(async |cx| {
///     cx.spawn(async { total.update(|total| *total += 1) });
///     total.set(10);
/// });
/// assert_eq!(graph.races().len(), 1);
/// ```
pub struct Tracked<T> {
    /// Behind an `Arc`, so that the value is never cloned or dropped under the lock.
    value: Mutex<Arc<T>>,
    probe: Probe,
}

impl<T> Tracked<T> {
    /// Reports name the variable by the line of this call.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Tracked { value: Mutex::new(Arc::new(value)), probe: Probe::new(false) }
    }

    /// Reads it.
    #[track_caller]
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        self.probe.access(0, false, Location::caller());
        T::clone(&self.latest())
    }

    /// Writes it.
    #[track_caller]
    pub fn set(&self, value: T) {
        self.probe.access(0, true, Location::caller());
        let value = Arc::new(value);
        let _earlier = std::mem::replace(&mut *self.value.lock(), value);
    }

    /// Reads it, calls `change` on the copy, and writes that. As with `x += 1` in other languages, two updates
    /// that race may lose one.
    #[track_caller]
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R
    where
        T: Clone,
    {
        let mut value = T::clone(&self.latest());
        let result = change(&mut value);
        self.set(value);
        result
    }

    fn latest(&self) -> Arc<T> {
        self.value.lock().clone()
    }
}

impl<T: Default> Default for Tracked<T> {
    #[track_caller]
    fn default() -> Self {
        Tracked::new(T::default())
    }
}

/// Looks without counting as an access.
impl<T: fmt::Debug> fmt::Debug for Tracked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.latest()).finish()
    }
}

/// An array that tasks share, each element of which is checked by [`Graph::races`](super::Graph::races).
///
/// Elements of the size and alignment of an atomic integer take no lock, and evenly spaced accesses are
/// recorded as one.
///
/// ```
/// use serrano::analysis::{TrackedSlice, record};
///
/// let cells = &TrackedSlice::new([0, 0, 0]);
/// let ((), graph) = record(async |cx| {
///     cx.spawn(async { (0..2).for_each(|index| cells.set(index, 1)) });
///     cx.spawn(async { (1..3).for_each(|index| cells.set(index, 2)) });
/// });
/// assert_eq!(graph.races().iter().map(|race| race.index).collect::<Vec<_>>(), [Some(1)]);
/// ```
pub struct TrackedSlice<T> {
    elements: Box<[AtomicCell<T>]>,
    probe: Probe,
}

impl<T: Copy> TrackedSlice<T> {
    /// Reports name the slice by the line of this call.
    #[track_caller]
    pub fn new(elements: impl IntoIterator<Item = T>) -> Self {
        TrackedSlice {
            elements: elements.into_iter().map(AtomicCell::new).collect(),
            probe: Probe::new(true),
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// Reads an element.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        self.touch(index, false).load()
    }

    /// Writes an element.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: usize, value: T) {
        self.touch(index, true).store(value);
    }

    /// Like [`Tracked::update`], for an element.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn update<R>(&self, index: usize, change: impl FnOnce(&mut T) -> R) -> R {
        let element = self.touch(index, true);
        let mut value = element.load();
        let result = change(&mut value);
        element.store(value);
        result
    }

    /// Reads every element.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<T> {
        let mut values = Vec::with_capacity(self.len());
        for index in 0..self.len() {
            values.push(self.get(index));
        }
        values
    }

    #[inline(always)]
    #[track_caller]
    fn touch(&self, index: usize, is_write: bool) -> &AtomicCell<T> {
        let element = &self.elements[index];
        self.probe.access(index, is_write, Location::caller());
        element
    }
}

/// Looks without counting as an access.
impl<T: Copy + fmt::Debug> fmt::Debug for TrackedSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.elements.iter().map(AtomicCell::load)).finish()
    }
}
