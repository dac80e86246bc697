//! Memory for frames and scopes: a short free list per size on each thread, in front of chunks.
//!
//! Any thread may free any frame, into its own lists or back to the frame's chunk.

use super::ambient::Ambient;
use super::chunk::{self, Cutter, GRAIN};
use crate::primitives::MODELLED;
use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Checking tools see a use after free only if each frame is an allocation of its own.
const POOLED: bool = !(cfg!(debug_assertions) || cfg!(miri) || MODELLED);

const CLASSES: usize = 32;

/// The most frames that a thread keeps of one size.
const KEPT: usize = 512;

/// A free frame starts with the address of the next one.
type Next = Option<NonNull<u8>>;

struct FreeList {
    head: Cell<Next>,
    /// How many more frames it may take. Zero unless the thread's `Sweeper` is still to run.
    room: Cell<usize>,
}

/// Has no destructor, which keeps a check off every access. `Sweeper` empties it instead.
pub(super) struct Cache {
    lists: [FreeList; CLASSES],
    /// One for each size. In a mixed chunk, a listed frame of a rare size would keep all the rest allocated.
    cutters: [Cell<ManuallyDrop<Option<Cutter>>>; CLASSES],
    armed: Cell<bool>,
}

struct Sweeper;

thread_local!(static SWEEPER: Sweeper = const { Sweeper });

impl Drop for Sweeper {
    fn drop(&mut self) {
        let cache = &Ambient::get().frames;
        for list in &cache.lists {
            while let Some(frame) = list.pop() {
                // SAFETY: a listed frame came from a cutter, and the list owned its claim.
                unsafe { chunk::release(frame, 1) };
            }
            list.room.set(0);
        }
        (0..CLASSES).for_each(|class| drop(cache.take_cutter(class)));
        cache.armed.set(false);
    }
}

impl FreeList {
    #[inline(always)]
    fn pop(&self) -> Option<NonNull<u8>> {
        let frame = self.head.get()?;
        // SAFETY: `Cache::free` wrote this link, and the list has owned the frame since.
        self.head.set(unsafe { frame.cast::<Next>().read() });
        self.room.set(self.room.get() + 1);
        Some(frame)
    }
}

impl Cache {
    pub(super) const fn new() -> Cache {
        Cache {
            lists: [const { FreeList { head: Cell::new(None), room: Cell::new(0) } }; CLASSES],
            cutters: [const { Cell::new(ManuallyDrop::new(None)) }; CLASSES],
            armed: Cell::new(false),
        }
    }

    #[inline(always)]
    fn allocate(&self, class: usize) -> NonNull<u8> {
        self.lists[class].pop().unwrap_or_else(|| self.cut(class))
    }

    /// # Safety
    /// `frame` came from `allocate` with the same class, on any thread, and is never used again.
    #[inline(always)]
    unsafe fn free(&self, frame: NonNull<u8>, class: usize) {
        let list = &self.lists[class];
        match list.room.get().checked_sub(1) {
            Some(room) => {
                list.room.set(room);
                // SAFETY: the frame is ours, and at least a grain in size and alignment.
                unsafe { frame.cast::<Next>().write(list.head.replace(Some(frame))) };
            }
            // SAFETY: the frame came from a cutter, with one claim.
            None => unsafe { self.overflow(frame) },
        }
    }

    #[cold]
    #[inline(never)]
    unsafe extern "C" fn overflow(&self, frame: NonNull<u8>) {
        self.arm();
        // SAFETY: passed on from `free`.
        unsafe { chunk::release(frame, 1) }
    }

    /// It cannot unwind, so a future that waits to be moved into the frame can stay in registers.
    #[cold]
    #[inline(never)]
    extern "C" fn cut(&self, class: usize) -> NonNull<u8> {
        let mut cutter = self.take_cutter(class).unwrap_or_else(Cutter::new);
        let frame = loop {
            match cutter.cut((class + 1) * GRAIN) {
                Some(frame) => break frame,
                None => cutter = Cutter::new(),
            }
        };
        if self.arm() {
            self.cutters[class].set(ManuallyDrop::new(Some(cutter)));
        }
        frame
    }

    #[inline]
    fn take_cutter(&self, class: usize) -> Option<Cutter> {
        ManuallyDrop::into_inner(self.cutters[class].take())
    }

    /// Lets the cache keep memory, unless the thread is ending and nothing would free it.
    #[inline]
    fn arm(&self) -> bool {
        if !self.armed.get() && SWEEPER.try_with(|_| ()).is_ok() {
            self.lists.iter().for_each(|list| list.room.set(KEPT));
            self.armed.set(true);
        }
        self.armed.get()
    }
}

const fn class_of<T>() -> Option<usize> {
    assert!(size_of::<T>() > 0);
    let class = (size_of::<T>() - 1) / GRAIN;
    if POOLED && class < CLASSES && align_of::<T>() <= GRAIN { Some(class) } else { None }
}

/// Uninitialised memory for a `T`.
#[inline(always)]
pub(super) fn allocate<T>() -> NonNull<T> {
    match const { class_of::<T>() } {
        Some(class) => Ambient::get().frames.allocate(class).cast(),
        None => NonNull::from(Box::leak(Box::<T>::new_uninit())).cast(),
    }
}

/// Frees the memory, and drops nothing.
///
/// # Safety
/// `frame` came from `allocate::<T>` and is never used again.
#[inline(always)]
pub(super) unsafe fn free<T>(frame: NonNull<T>) {
    match const { class_of::<T>() } {
        // SAFETY: `allocate` chose the same class.
        Some(class) => unsafe { Ambient::get().frames.free(frame.cast(), class) },
        // SAFETY: a box of `T` has this layout, which `class_of` found not to be empty.
        None => unsafe { alloc::dealloc(frame.as_ptr().cast(), Layout::new::<T>()) },
    }
}

/// Frees a frame even if dropping its contents panics.
pub(super) struct FreeOnDrop<T>(NonNull<T>);

impl<T> FreeOnDrop<T> {
    /// # Safety
    /// As for `free`, from when the guard is dropped.
    #[inline(always)]
    pub(super) unsafe fn new(frame: NonNull<T>) -> Self {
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
                let frame = Ambient::get().frames.allocate(class);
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
                unsafe { Ambient::get().frames.free(frame, class) };
            }
        };
        let count = if cfg!(miri) { 100 } else { 2 * KEPT * CLASSES };
        let outlived_their_thread = std::thread::spawn(move || fill(count)).join().unwrap();
        check_and_free(outlived_their_thread);
        check_and_free(fill(count));
    }
}
