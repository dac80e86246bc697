//! Chunks: pages that are cut into frames of one size, and freed with the last of them.
//!
//! Model: `frames_against_each_other`.

use crate::primitives::Witness;
use crate::primitives::atomic::{AtomicUsize, Ordering::AcqRel};
use std::alloc::{self, Layout};
use std::ptr::NonNull;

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

const FIRST: usize = size_of::<Chunk>().next_multiple_of(LINE);

struct Chunk {
    /// How many of its frames have not been released.
    frames: AtomicUsize,
    cutter: usize,
    memory: Witness,
}

/// All the frames of a new chunk, of which there is at least one. `size` is a multiple of [`GRAIN`], and `cutter`
/// names the caller.
#[inline]
pub(super) fn cut(size: usize, cutter: usize) -> impl DoubleEndedIterator<Item = NonNull<u8>> {
    let count = (LAYOUT.size() - FIRST) / size;
    assert!(count > 0 && size.is_multiple_of(GRAIN));
    // SAFETY: the layout is not empty.
    let chunk = NonNull::new(unsafe { alloc::alloc(LAYOUT) });
    let chunk = chunk.unwrap_or_else(|| alloc::handle_alloc_error(LAYOUT));
    // SAFETY: the allocation is new, and large and aligned enough.
    unsafe {
        chunk.cast().write(Chunk { frames: AtomicUsize::new(count), cutter, memory: Witness::default() })
    };
    // SAFETY: `count` frames fit, and the chunk lasts until this one too has been released.
    (0..count).map(move |index| unsafe { chunk.add(FIRST + index * size) })
}

fn chunk_of(frame: NonNull<u8>) -> *mut Chunk {
    frame.as_ptr().map_addr(|address| address & !(SPAN - 1)).cast()
}

/// # Safety
/// `frame` came from `cut`, and has not been released.
#[inline]
pub(super) unsafe fn cutter_of(frame: NonNull<u8>) -> usize {
    // SAFETY: so its chunk is allocated, and this field never changes.
    unsafe { (*chunk_of(frame)).cutter }
}

/// Gives frames back to their chunks. Neighbours in one chunk share a locked instruction.
///
/// # Safety
/// Each came from `cut` and is the caller's, and is not used again once `frames` has given it.
pub(in crate::raw) unsafe fn release(frames: impl Iterator<Item = NonNull<u8>>) {
    let mut chunks = frames.map(chunk_of).peekable();
    while let Some(chunk) = chunks.next() {
        let count = 1 + std::iter::from_fn(|| chunks.next_if_eq(&chunk)).count();
        // SAFETY: our frames keep the chunk allocated up to the subtraction. AcqRel puts every use of every frame
        // before the last subtraction, whose thread alone frees it.
        unsafe {
            (*chunk).memory.read();
            if (*chunk).frames.fetch_sub(count, AcqRel) == count {
                (*chunk).memory.write();
                alloc::dealloc(chunk.cast(), LAYOUT);
            }
        }
    }
}
