//! A `Vec` in parts, which different threads take elements out of or write elements into.
//!
//! The safety comments cite one rule.
//!
//! - B1: the ranges of all the `Filled` and `Vacant` parts of a buffer are disjoint and within its capacity. The
//!   elements of a `Filled` part are initialised, and it owns them.

use super::Contained;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::slice;
use std::sync::Arc;

/// The memory of a `Vec`, without its elements.
struct Buffer<T> {
    start: *mut T,
    capacity: usize,
}

// SAFETY: elements are reached only through the one part that has them (B1), and only by value.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Buffer<T> {}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: these came from a `Vec`, and no part is left.
        drop(unsafe { Vec::from_raw_parts(self.start, 0, self.capacity) });
    }
}

struct Part<T> {
    buffer: Arc<Buffer<T>>,
    range: Range<usize>,
}

impl<T> Part<T> {
    /// The first `length` slots of `vector`, whose elements the caller takes over.
    fn whole(vector: Vec<T>, length: usize) -> Part<T> {
        let mut vector = ManuallyDrop::new(vector);
        assert!(length <= vector.capacity());
        let buffer = Arc::new(Buffer { start: vector.as_mut_ptr(), capacity: vector.capacity() });
        Part { buffer, range: 0..length }
    }

    fn split_off(&mut self, at: usize) -> Part<T> {
        assert!(at <= self.range.len());
        let middle = self.range.start + at;
        Part { buffer: self.buffer.clone(), range: middle..mem::replace(&mut self.range.end, middle) }
    }

    fn is_followed_by(&self, later: &Part<T>) -> bool {
        Arc::ptr_eq(&self.buffer, &later.buffer) && self.range.end == later.range.start
    }
}

impl<T> Buffer<T> {
    /// # Safety
    /// `range` is, or just was, within a part that the caller borrows mutably for `'a`.
    #[inline(always)]
    unsafe fn slots<'a>(&self, range: Range<usize>) -> &'a mut [MaybeUninit<T>] {
        // SAFETY: by B1 the range is within the buffer, which that part keeps, and nobody else uses it.
        unsafe { slice::from_raw_parts_mut(self.start.add(range.start).cast(), range.end - range.start) }
    }
}

/// Consecutive elements of a `Vec`. It splits and joins without moving them.
pub struct Filled<T>(Part<T>, PhantomData<T>);

opaque_debug!(Filled<T>);

impl<T> Filled<T> {
    pub(crate) fn new(vector: Vec<T>) -> Filled<T> {
        let length = vector.len();
        Filled(Part::whole(vector, length), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.0.range.end - self.0.range.start
    }

    /// Keeps the first `at` elements, and returns the others.
    pub(crate) fn split_off(&mut self, at: usize) -> Filled<T> {
        Filled(self.0.split_off(at), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn drain_front(&mut self, count: usize) -> Drain<'_, T> {
        assert!(count <= self.len());
        let start = self.0.range.start;
        self.0.range.start += count;
        // SAFETY: the range has just left this part, and its elements pass to the `Drain`.
        Drain(unsafe { self.0.buffer.slots(start..start + count) }.iter_mut())
    }

    #[inline(always)]
    pub(crate) fn drain_back(&mut self, count: usize) -> Drain<'_, T> {
        assert!(count <= self.len());
        let end = self.0.range.end;
        self.0.range.end -= count;
        // SAFETY: as in `drain_front`.
        Drain(unsafe { self.0.buffer.slots(end - count..end) }.iter_mut())
    }

    /// # Panics
    /// Unless `later` directly follows these elements.
    pub(crate) fn append(&mut self, mut later: Filled<T>) {
        assert!(self.0.is_followed_by(&later.0), "{MISCOUNTED}");
        self.0.range.end = mem::take(&mut later.0.range).end;
    }

    /// # Panics
    /// Unless it starts its buffer, and is the only part that is left.
    pub(crate) fn into_vec(mut self) -> Vec<T> {
        let is_first = self.0.range.start == 0;
        let buffer = Arc::get_mut(&mut self.0.buffer).filter(|_| is_first).expect(MISCOUNTED);
        // What stays behind is the buffer of an empty `Vec`, which owns no memory.
        let empty = Buffer { start: std::ptr::dangling_mut(), capacity: 0 };
        let buffer = ManuallyDrop::new(mem::replace(buffer, empty));
        // SAFETY: the memory came from a `Vec`, and now has no other owner. Its first elements were ours (B1).
        unsafe { Vec::from_raw_parts(buffer.start, mem::take(&mut self.0.range).end, buffer.capacity) }
    }
}

const MISCOUNTED: &str =
    "a source gave fewer items than its length; make its `len`, `split_at` and `items` agree";

impl<T> Drop for Filled<T> {
    fn drop(&mut self) {
        drop(self.drain_front(self.len()));
    }
}

/// Owns the elements that it has not given yet.
pub(crate) struct Drain<'a, T>(slice::IterMut<'a, MaybeUninit<T>>);

impl<T> Iterator for Drain<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        // SAFETY: the element is initialised and ours, and each is passed once.
        self.0.next().map(|slot| unsafe { slot.assume_init_read() })
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> DoubleEndedIterator for Drain<'_, T> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<T> {
        // SAFETY: as in `next`.
        self.0.next_back().map(|slot| unsafe { slot.assume_init_read() })
    }
}

impl<T> Drop for Drain<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let left: *mut [MaybeUninit<T>] = mem::take(&mut self.0).into_slice();
        // SAFETY: these are initialised and ours, and `Contained` is transparent.
        unsafe { (left as *mut [Contained<T>]).drop_in_place() }
    }
}

/// Consecutive slots of a `Vec` that is being written.
pub struct Vacant<T>(Part<T>);

opaque_debug!(Vacant<T>);

impl<T> Vacant<T> {
    pub(crate) fn new(length: usize) -> Vacant<T> {
        Vacant(Part::whole(Vec::with_capacity(length), length))
    }

    /// Keeps the first `at` slots, and returns the others.
    pub(crate) fn split_off(&mut self, at: usize) -> Vacant<T> {
        Vacant(self.0.split_off(at))
    }

    /// No elements yet, directly before these slots.
    pub(crate) fn begin(&self) -> Filled<T> {
        let start = self.0.range.start;
        Filled(Part { buffer: self.0.buffer.clone(), range: start..start }, PhantomData)
    }

    /// Writes as many of `values` as fit to the first slots, which pass to `filled`.
    ///
    /// # Panics
    /// Unless these slots directly follow `filled`.
    #[inline(always)]
    pub(crate) fn fill(&mut self, filled: &mut Filled<T>, values: impl Iterator<Item = T>) {
        /// Moves the boundary between the two parts once, at the end or on a panic.
        struct Boundary<'a> {
            written: usize,
            sides: [&'a mut usize; 2],
        }
        impl Drop for Boundary<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.sides.iter_mut().for_each(|side| **side += self.written);
            }
        }
        assert!(filled.0.is_followed_by(&self.0), "{MISCOUNTED}");
        // SAFETY: it is this part's range.
        let slots = unsafe { self.0.buffer.slots(self.0.range.clone()) };
        let mut boundary = Boundary { written: 0, sides: [&mut filled.0.range.end, &mut self.0.range.start] };
        values.zip(slots).for_each(|(value, slot)| {
            slot.write(value);
            boundary.written += 1;
        });
    }
}
