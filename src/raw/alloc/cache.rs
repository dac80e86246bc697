//! Memory for frames and scopes: a short free list per size on each thread, in front of chunks.
//!
//! Any thread may free any frame into its own lists, and now and then trims them back into the chunks.

use super::chunk::{self, GRAIN};
use crate::primitives::{CORE_LOOM, explorer};
use crate::raw::worker::Current;
use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

/// Checking tools see a use after free only if each frame is an allocation of its own. And a model's threads have
/// no destructors that could empty their lists.
const POOLED: bool = !(cfg!(debug_assertions) || cfg!(miri) || CORE_LOOM || explorer::AVAILABLE);

const CLASSES: usize = 32;

/// How many frames a list keeps when it is trimmed.
const KEPT: usize = 512;

/// How many frames a list takes between trims, which spares `pop` any counting.
const FREES_PER_TRIM: isize = 2048;

/// A free frame starts with the address of the next one.
type Next = Option<NonNull<u8>>;

struct FreeList {
    head: Cell<Next>,
    /// Zero unless the thread's `Sweeper` is still to run.
    frees_left: Cell<isize>,
}

/// Has no destructor, which keeps a check off every access. `Sweeper` empties it instead.
pub(in crate::raw) struct Cache([FreeList; CLASSES]);

struct Sweeper;

thread_local!(static SWEEPER: Sweeper = const { Sweeper });

impl Drop for Sweeper {
    fn drop(&mut self) {
        for list in &Current::get().frames.0 {
            list.keep(0);
            list.frees_left.set(0);
        }
    }
}

/// False if the thread is ending, and nothing would free what its lists keep.
fn will_be_swept() -> bool {
    SWEEPER.try_with(|_| ()).is_ok()
}

impl FreeList {
    /// # Safety
    /// `frame` is on a list.
    #[inline(always)]
    unsafe fn next(frame: NonNull<u8>) -> Next {
        // SAFETY: `push` wrote this link, and the list has owned the frame since.
        unsafe { frame.cast::<Next>().read() }
    }

    #[inline(always)]
    fn pop(&self) -> Option<NonNull<u8>> {
        let frame = self.head.get()?;
        // SAFETY: it is the head.
        self.head.set(unsafe { FreeList::next(frame) });
        Some(frame)
    }

    /// # Safety
    /// `frame` came from `chunk::cut` with this list's size, on any thread, and is never used again.
    #[inline(always)]
    unsafe fn push(&self, frame: NonNull<u8>) {
        // SAFETY: the frame is ours, and at least a grain in size and alignment.
        unsafe { frame.cast::<Next>().write(self.head.replace(Some(frame))) };
    }

    /// It cannot unwind, so a future that waits to be moved into the frame can stay in registers.
    #[cold]
    #[inline(never)]
    extern "C" fn refill(&self, size: usize) -> NonNull<u8> {
        let mut frames = chunk::cut(size, self.name());
        let first = frames.next().expect("a chunk has a frame");
        // SAFETY: they were just cut, with this list's size.
        frames.rev().for_each(|frame| unsafe { self.push(frame) });
        if !will_be_swept() {
            self.keep(0);
        }
        first
    }

    #[cold]
    #[inline(never)]
    extern "C" fn trim(&self) {
        let (kept, frees_left) = if will_be_swept() { (KEPT, FREES_PER_TRIM) } else { (0, 0) };
        self.frees_left.set(frees_left);
        self.keep(kept);
    }

    /// Releases all but `most` frames, and every one that another thread cut: that would share a cache line with
    /// the frames that its cutter is busy with.
    ///
    /// The oldest stay. After a burst they are the last that were cut, so the system's allocator keeps the pages
    /// below them for the next one.
    fn keep(&self, most: usize) {
        // SAFETY: each is on this list.
        let length =
            std::iter::successors(self.head.get(), |&frame| unsafe { FreeList::next(frame) }).count();
        // SAFETY: the list owned them, and `pop` has finished with each.
        unsafe { chunk::release((most..length).map_while(|_| self.pop())) };

        let mut link: *mut Next = self.head.as_ptr();
        // SAFETY: `link` is the head, or is in a frame that stays on the list. One that is given has been unlinked.
        unsafe {
            chunk::release(std::iter::from_fn(|| {
                loop {
                    let frame = (*link)?;
                    if chunk::cutter_of(frame) != self.name() {
                        *link = FreeList::next(frame);
                        return Some(frame);
                    }
                    link = frame.cast().as_ptr();
                }
            }));
        }
    }

    fn name(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Cache {
    pub(in crate::raw) const fn new() -> Cache {
        Cache([const { FreeList { head: Cell::new(None), frees_left: Cell::new(0) } }; CLASSES])
    }

    #[inline(always)]
    fn allocate(&self, class: usize) -> NonNull<u8> {
        let list = &self.0[class];
        list.pop().unwrap_or_else(|| list.refill((class + 1) * GRAIN))
    }

    /// # Safety
    /// `frame` came from `allocate` with the same class, on any thread, and is never used again.
    #[inline(always)]
    unsafe fn free(&self, frame: NonNull<u8>, class: usize) {
        let list = &self.0[class];
        // SAFETY: as above.
        unsafe { list.push(frame) };
        list.frees_left.set(list.frees_left.get() - 1);
        if list.frees_left.get() < 0 {
            list.trim();
        }
    }
}

const fn class_of<T>() -> Option<usize> {
    assert!(size_of::<T>() > 0);
    let class = (size_of::<T>() - 1) / GRAIN;
    if POOLED && class < CLASSES && align_of::<T>() <= GRAIN { Some(class) } else { None }
}

/// Uninitialised memory for a `T`.
#[inline(always)]
pub(in crate::raw) fn allocate<T>() -> NonNull<T> {
    match const { class_of::<T>() } {
        Some(class) => Current::get().frames.allocate(class).cast(),
        None => NonNull::from(Box::leak(Box::<T>::new_uninit())).cast(),
    }
}

/// Frees the memory, and drops nothing.
///
/// # Safety
/// `frame` came from `allocate::<T>` and is never used again.
#[inline(always)]
pub(in crate::raw) unsafe fn free<T>(frame: NonNull<T>) {
    match const { class_of::<T>() } {
        // SAFETY: `allocate` chose the same class.
        Some(class) => unsafe { Current::get().frames.free(frame.cast(), class) },
        // SAFETY: a box of `T` has this layout, which `class_of` found not to be empty.
        None => unsafe { alloc::dealloc(frame.as_ptr().cast(), Layout::new::<T>()) },
    }
}

/// Frees a frame even if dropping its contents panics.
pub(in crate::raw) struct FreeOnDrop<T>(NonNull<T>);

impl<T> FreeOnDrop<T> {
    /// # Safety
    /// As for `free`, from when the guard is dropped.
    #[inline(always)]
    pub(in crate::raw) unsafe fn new(frame: NonNull<T>) -> Self {
        FreeOnDrop(frame)
    }
}

impl<T> Drop for FreeOnDrop<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { free(self.0) }
    }
}

#[cfg(all(test, not(serrano_core_model)))]
mod tests {
    use super::*;

    /// Debug builds bypass the cache, so this drives it directly, across more frames than it keeps.
    #[test]
    fn frames_never_overlap_and_may_be_freed_by_another_thread() {
        struct Frames(Vec<(NonNull<u8>, usize, u8)>);
        // SAFETY: the frames are owned, plain memory.
        unsafe impl Send for Frames {}

        let fill = |count: usize| {
            let frame = |serial: usize| {
                let (class, mark) = (serial * 7 % CLASSES, serial as u8);
                let frame = Current::get().frames.allocate(class);
                assert_eq!(frame.addr().get() % GRAIN, 0);
                // SAFETY: this is the size of the class.
                unsafe { frame.write_bytes(mark, (class + 1) * GRAIN) };
                (frame, class, mark)
            };
            Frames((0..count).map(frame).collect())
        };
        let check_and_free = |frames: Frames| {
            for (frame, class, mark) in frames.0 {
                // SAFETY: `fill` wrote these bytes.
                let bytes = unsafe { std::slice::from_raw_parts(frame.as_ptr(), (class + 1) * GRAIN) };
                assert!(bytes.iter().all(|&byte| byte == mark));
                // SAFETY: it came from `allocate` with this class.
                unsafe { Current::get().frames.free(frame, class) };
            }
        };
        let count = if cfg!(miri) { 100 } else { 6 * KEPT * CLASSES };
        let outlived_their_thread = std::thread::spawn(move || fill(count)).join().unwrap();
        check_and_free(outlived_their_thread);
        check_and_free(fill(count));
    }

    #[test]
    fn a_list_gives_up_the_frames_that_another_thread_cut() {
        let cache = &Current::get().frames;
        let list = &cache.0[0];
        // SAFETY: each frame has this list's size, and is freed once.
        unsafe {
            chunk::cut(GRAIN, 0).for_each(|foreign| list.push(foreign));
            let local = list.refill(GRAIN);
            cache.free(local, 0);
            let cutters: Vec<_> = std::iter::successors(list.head.get(), |&frame| FreeList::next(frame))
                .map(|frame| chunk::cutter_of(frame))
                .collect();
            assert!(cutters.len() > 1 && cutters.iter().all(|&cutter| cutter == list.name()));
        }
    }
}
