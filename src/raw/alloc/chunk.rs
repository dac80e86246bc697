//! Chunks: pages that are cut into frames of one size.
//!
//! A chunk belongs to the *bin* that cut it. Frames come back from any thread. Once enough of them have, the bin
//! hands them out again, so a few long-lived frames do not keep whole pages. The chunk is freed with its last frame.
//!
//! Models: `frames_against_each_other`, `reuse_against_release`.

use crate::primitives::{Mutex, Witness, fork};
use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

/// Frames are multiples of this in size and address.
pub(super) const GRAIN: usize = 16;

/// A frame finds its chunk by rounding its address down to this.
const SPAN: usize = 4096;

/// One grain short of the span, so that the allocator's own header fits between neighbours.
const LAYOUT: Layout = match Layout::from_size_align(SPAN - GRAIN, SPAN) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};

/// Frames whose size is a multiple of this share no cache line.
pub(in crate::raw) const LINE: usize = 64;

/// The offset of a chunk's first frame.
const FIRST: usize = size_of::<Chunk>().next_multiple_of(LINE);

/// A chunk is reused once one in this many of its frames is back. Fewer would not be worth taking the lock for.
const REUSED_FROM_ONE_IN: usize = 4;

/// A free frame starts with the address of the next one.
pub(super) type Next = Option<NonNull<u8>>;

/// The first two fields never change. The rest are under the bin's lock.
struct Chunk {
    bin: *const Bin,
    capacity: usize,
    /// The frames that have come back, and how many they are.
    returned: Next,
    count: usize,
    /// Its neighbours in the bin, where it is listed exactly while it `is_reusable`.
    previous: *mut Chunk,
    next: *mut Chunk,
    memory: Witness,
}

impl Chunk {
    fn is_reusable(&self) -> bool {
        self.count * REUSED_FROM_ONE_IN >= self.capacity
    }
}

/// A source of frames of one size.
pub(super) struct Bin {
    reusable: Mutex<Reusable>,
    /// Tells the process that made it from those that `fork()` made of that one.
    forks: usize,
}

impl Default for Bin {
    fn default() -> Bin {
        Bin { reusable: Mutex::default(), forks: fork::forks() }
    }
}

/// The head of a list of chunks.
#[derive(Default)]
struct Reusable(Option<NonNull<Chunk>>);

// SAFETY: chunks are plain memory, and the bin's lock guards what changes in them.
unsafe impl Send for Reusable {}

impl Reusable {
    /// # Safety
    /// `chunk` is this bin's, and is not listed.
    unsafe fn insert(&mut self, chunk: *mut Chunk) {
        let next =
            std::mem::replace(&mut self.0, NonNull::new(chunk)).map_or(ptr::null_mut(), NonNull::as_ptr);
        // SAFETY: both are allocated, and `self` stands for the lock.
        unsafe {
            ((*chunk).previous, (*chunk).next) = (ptr::null_mut(), next);
            if !next.is_null() {
                (*next).previous = chunk;
            }
        }
    }

    /// # Safety
    /// `chunk` is listed here.
    unsafe fn remove(&mut self, chunk: *mut Chunk) {
        // SAFETY: listed chunks are allocated, and `self` stands for the lock.
        unsafe {
            let (previous, next) = ((*chunk).previous, (*chunk).next);
            if previous.is_null() {
                self.0 = NonNull::new(next);
            } else {
                (*previous).next = next;
            }
            if !next.is_null() {
                (*next).previous = previous;
            }
        }
    }
}

impl Bin {
    /// Whether it comes from before a `fork()`. A thread that the child lacks may then hold its lock for ever.
    pub(super) fn is_inherited(&self) -> bool {
        self.forks != fork::forks()
    }

    /// The first of a list of free frames, which are now the caller's.
    ///
    /// # Safety
    /// `size` is the same at every call, and the bin stays where it is until each of its frames has been released.
    pub(super) unsafe fn take(&self, size: usize) -> NonNull<u8> {
        self.reuse().unwrap_or_else(|| self.cut(size))
    }

    fn reuse(&self) -> Next {
        let mut reusable = self.reusable.lock();
        let chunk = reusable.0?.as_ptr();
        // SAFETY: it is listed, and we hold the lock.
        unsafe {
            (*chunk).memory.write();
            reusable.remove(chunk);
            (*chunk).count = 0;
            (*chunk).returned.take()
        }
    }

    fn cut(&self, size: usize) -> NonNull<u8> {
        let capacity = (LAYOUT.size() - FIRST) / size;
        assert!(capacity > 0 && size.is_multiple_of(GRAIN));
        // SAFETY: the layout is not empty.
        let memory = NonNull::new(unsafe { alloc::alloc(LAYOUT) });
        let memory = memory.unwrap_or_else(|| alloc::handle_alloc_error(LAYOUT));
        let (previous, next) = (ptr::null_mut(), ptr::null_mut());
        let chunk = Chunk {
            bin: self,
            capacity,
            returned: None,
            count: 0,
            previous,
            next,
            memory: Witness::default(),
        };
        // SAFETY: the allocation is new, and has the room and the alignment for the header and `capacity` frames.
        unsafe {
            memory.cast().write(chunk);
            let frame = |index: usize| memory.add(FIRST + index * size);
            for index in 0..capacity {
                frame(index).cast::<Next>().write((index + 1 < capacity).then(|| frame(index + 1)));
            }
            frame(0)
        }
    }

    /// # Safety
    /// `frame` came from some bin, and has not been released.
    #[inline]
    pub(super) unsafe fn has_cut(&self, frame: NonNull<u8>) -> bool {
        // SAFETY: an unreleased frame keeps its chunk allocated, and this field never changes.
        ptr::eq(unsafe { (*chunk_of(frame)).bin }, self)
    }
}

fn chunk_of(frame: NonNull<u8>) -> *mut Chunk {
    frame.as_ptr().map_addr(|address| address & !(SPAN - 1)).cast()
}

/// Takes up to `most` frames off `list` and gives them back to their chunks. Says how many chunks that freed.
/// Neighbours in one chunk take its bin's lock once.
///
/// # Safety
/// The frames on `list` came from bins, and are the caller's.
pub(super) unsafe fn release(list: &mut Next, mut most: usize) -> usize {
    let mut freed = 0;
    while let Some(first) = list.filter(|_| most > 0) {
        let (chunk, mut last, mut count) = (chunk_of(first), first, 1);
        *list = loop {
            // SAFETY: `last` is on the list.
            match unsafe { last.cast::<Next>().read() } {
                Some(frame) if count < most && chunk_of(frame) == chunk => (last, count) = (frame, count + 1),
                rest => break rest,
            }
        };
        most -= count;
        // SAFETY: our frames keep the chunk allocated until we hold the lock, which guards its fields. It also puts
        // every use of every frame before the last release, whose thread alone frees the chunk.
        unsafe {
            let bin = &*(*chunk).bin;
            if bin.is_inherited() {
                continue;
            }
            let mut reusable = bin.reusable.lock();
            (*chunk).memory.write();
            let was_listed = (*chunk).is_reusable();
            last.cast::<Next>().write((*chunk).returned.replace(first));
            (*chunk).count += count;
            if (*chunk).count == (*chunk).capacity {
                if was_listed {
                    reusable.remove(chunk);
                }
                drop(reusable);
                alloc::dealloc(chunk.cast(), LAYOUT);
                freed += 1;
            } else if !was_listed && (*chunk).is_reusable() {
                reusable.insert(chunk);
            }
        }
    }
    freed
}
