//! Memory for frames and scopes: a short free list per size on each thread, in front of chunks.
//!
//! Any thread may free any frame into its own lists, and now and then trims them back into the chunks.

use super::arena::{Arena, CLASSES};
use super::chunk::{self, Bin, GRAIN, Next};
use crate::primitives::{CORE_LOOM, explorer, system};
use crate::raw::worker::Current;
use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

/// Checking tools see a use after free only if each frame is an allocation of its own. And a model's threads have
/// no destructors that could empty their lists.
const POOLED: bool = !(cfg!(debug_assertions) || cfg!(miri) || CORE_LOOM || explorer::HAS_MODEL);

/// How many frames a list keeps when it is trimmed.
const KEPT: usize = 512;

/// How many frames a list takes between trims, which spares `pop` any counting.
const FREES_PER_TRIM: isize = 2048;

/// An idle worker that has freed this many chunks, 4 MiB, has the allocator return its free pages to the system.
const CHUNKS_WORTH_RETURNING: usize = 1024;

thread_local!(static FREED_CHUNKS: Cell<usize> = const { Cell::new(0) });

/// # Safety
/// As for `chunk::release`.
unsafe fn release(list: &mut Next, most: usize) {
    // SAFETY: passed on.
    let freed = unsafe { chunk::release(list, most) };
    FREED_CHUNKS.set(FREED_CHUNKS.get().saturating_add(freed));
}

struct FreeList {
    head: Cell<Next>,
    /// Frees until the next trim. It starts at zero, so that a thread's first free trims and thereby registers its
    /// `Sweeper`. It stays at zero once that has run, so that later frees go straight back to their chunks.
    frees_left: Cell<isize>,
}

/// Has no destructor, which keeps a check off every access. `Sweeper` empties it instead.
pub(in crate::raw) struct Cache([FreeList; CLASSES]);

struct Sweeper(Arena);

thread_local!(static SWEEPER: Sweeper = Sweeper(Arena::lease()));

impl Drop for Sweeper {
    fn drop(&mut self) {
        Current::get().frames.empty_lists();
    }
}

/// This thread's bin. `None` if the thread is ending, and nothing would free what its lists keep.
fn own_bin(class: usize) -> Option<&'static Bin> {
    SWEEPER.try_with(|sweeper| sweeper.0.bin(class)).ok()
}

impl FreeList {
    /// # Safety
    /// `frame` is on a list.
    #[inline(always)]
    unsafe fn next(frame: NonNull<u8>) -> Next {
        // SAFETY: `push` or the bin wrote this link, and the list has owned the frame since.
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
    /// `frame` came from a bin of this list's size, on any thread, and is never used again.
    #[inline(always)]
    unsafe fn push(&self, frame: NonNull<u8>) {
        // SAFETY: the frame is ours, and at least a grain in size and alignment.
        unsafe { frame.cast::<Next>().write(self.head.replace(Some(frame))) };
    }

    /// Cuts a new chunk into frames of `size`, and returns one. `extern "C"` tells the compiler that this cannot
    /// unwind, so a future that waits to be moved into the frame can stay in registers.
    #[cold]
    #[inline(never)]
    extern "C" fn refill(&self, class: usize) -> NonNull<u8> {
        let own = own_bin(class);
        let bin = own.unwrap_or_else(|| Arena::lease().bin(class));
        // SAFETY: a bin serves one class, and lasts for ever. This list is empty, and gets the rest of the frames.
        let first = unsafe {
            let first = bin.take((class + 1) * GRAIN);
            self.head.set(FreeList::next(first));
            first
        };
        if own.is_none() {
            self.release(usize::MAX);
        }
        first
    }

    /// Releases the newest `count` frames, or all that there are.
    fn release(&self, count: usize) {
        let mut list = self.head.take();
        // SAFETY: the list owns its frames.
        unsafe { release(&mut list, count) };
        self.head.set(list);
    }

    /// Releases all but `KEPT` frames, and every one that another thread cut: that would share a cache line with
    /// the frames that its cutter is busy with.
    ///
    /// The oldest stay. After a burst they are the last that were cut, so the system's allocator keeps the pages
    /// below them for the next one.
    #[cold]
    #[inline(never)]
    extern "C" fn trim(&self, class: usize) {
        let Some(bin) = own_bin(class) else {
            self.frees_left.set(0);
            return self.release(usize::MAX);
        };
        self.frees_left.set(FREES_PER_TRIM);
        // SAFETY: each is on this list.
        let length =
            std::iter::successors(self.head.get(), |&frame| unsafe { FreeList::next(frame) }).count();
        self.release(length.saturating_sub(KEPT));

        let (mut link, mut foreign): (*mut Next, Next) = (self.head.as_ptr(), None);
        // SAFETY: `link` is the head, or is in a frame that stays on the list. A frame is unlinked before it goes on
        // the other.
        unsafe {
            while let Some(frame) = *link {
                if bin.has_cut(frame) {
                    link = frame.cast().as_ptr();
                } else {
                    *link = frame.cast::<Next>().replace(foreign.replace(frame));
                }
            }
            release(&mut foreign, usize::MAX);
        }
    }
}

impl Cache {
    pub(in crate::raw) const fn new() -> Cache {
        Cache([const { FreeList { head: Cell::new(None), frees_left: Cell::new(0) } }; CLASSES])
    }

    pub(in crate::raw) fn is_empty(&self) -> bool {
        self.0.iter().all(|list| list.head.get().is_none())
    }

    /// For a thread that is idle: gives back the memory that its last burst of tasks has left.
    pub(in crate::raw) fn give_back(&self) {
        self.empty_lists();
        if FREED_CHUNKS.get() >= CHUNKS_WORTH_RETURNING {
            FREED_CHUNKS.set(0);
            system::trim_heap();
        }
    }

    /// Each of their frames may be all that keeps a chunk.
    fn empty_lists(&self) {
        for list in &self.0 {
            list.release(usize::MAX);
            list.frees_left.set(0);
        }
    }

    #[inline(always)]
    fn allocate(&self, class: usize) -> NonNull<u8> {
        let list = &self.0[class];
        list.pop().unwrap_or_else(|| list.refill(class))
    }

    /// # Safety
    /// `frame` came from `allocate` with the same class, on any thread, and is never used again.
    #[inline(always)]
    unsafe fn free(&self, frame: NonNull<u8>, class: usize) {
        let list = &self.0[class];
        // SAFETY: the caller gives up the frame, whose class is this list's.
        unsafe { list.push(frame) };
        list.frees_left.set(list.frees_left.get() - 1);
        if list.frees_left.get() < 0 {
            list.trim(class);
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
    /// `frame` came from `allocate::<T>`, and is never used once the guard has been dropped.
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

    fn allocate_many(count: usize, class: usize) -> Vec<NonNull<u8>> {
        (0..count).map(|_| Current::get().frames.allocate(class)).collect()
    }

    fn listed(class: usize) -> Vec<NonNull<u8>> {
        // SAFETY: each is on that list.
        std::iter::successors(Current::get().frames.0[class].head.get(), |&frame| unsafe {
            FreeList::next(frame)
        })
        .collect()
    }

    #[test]
    fn a_list_gives_up_the_frames_that_another_thread_cut() {
        let (cache, other) = (&Current::get().frames, Arena::lease());
        // SAFETY: each frame has this list's size, and is freed once.
        unsafe {
            let local = cache.allocate(0);
            let foreign =
                std::iter::successors(Some(other.bin(0).take(GRAIN)), |&frame| FreeList::next(frame));
            foreign.collect::<Vec<_>>().into_iter().for_each(|frame| cache.0[0].push(frame));
            cache.free(local, 0);
            let (left, own) = (listed(0), own_bin(0).unwrap());
            assert!(left.len() > 1 && left.iter().all(|&frame| own.has_cut(frame)));
        }
    }

    /// How many pages hold the survivors of 100 bursts, in each of which 1 in 64 of 6,400 frames lives on.
    fn pages_of_survivors(run: impl Fn(fn() -> Vec<usize>) -> Vec<usize>) -> usize {
        const CLASS: usize = 7;
        let burst = || {
            let frames = allocate_many(6400, CLASS);
            for (_, &frame) in frames.iter().enumerate().filter(|(index, _)| index % 64 != 0) {
                // SAFETY: it came from `allocate` with this class.
                unsafe { Current::get().frames.free(frame, CLASS) };
            }
            frames.iter().step_by(64).map(|frame| frame.addr().get() / 4096).collect()
        };
        (0..100).flat_map(|_| run(burst)).collect::<std::collections::BTreeSet<usize>>().len()
    }

    /// With no reuse, each of the 10,000 survivors would keep a page.
    #[test]
    #[cfg_attr(miri, ignore = "it leaks the survivors")]
    fn later_bursts_fill_the_chunks_of_survivors_even_if_their_thread_has_ended() {
        assert!(pages_of_survivors(|burst| burst()) < 1000);
        assert!(pages_of_survivors(|burst| std::thread::spawn(burst).join().unwrap()) < 2000);
    }

    #[test]
    fn giving_back_leaves_a_thread_no_frame() {
        // SAFETY: each came from `allocate` with this class.
        allocate_many(100, 3).into_iter().for_each(|frame| unsafe { Current::get().frames.free(frame, 3) });
        assert!(listed(3).len() >= 100);
        Current::get().frames.give_back();
        assert!(Current::get().frames.is_empty());
    }
}
