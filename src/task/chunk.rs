//! Chunks: pages from which small frames are cut, each freed with its last frame.
//!
//! A chunk starts with one claim for every frame that could ever fit. Cutting a frame hands a claim over without
//! touching shared memory, and the cutter gives back the rest when it moves on.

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

const FIRST: usize = size_of::<Chunk>().next_multiple_of(GRAIN);

/// More than the frames that fit, so the cutter always keeps one.
const CLAIMS: usize = SPAN / GRAIN;

struct Chunk {
    claims: AtomicUsize,
    memory: Witness,
}

/// Cuts frames from one chunk, front to back.
pub(super) struct Cutter {
    chunk: NonNull<u8>,
    used: usize,
    claims: usize,
}

impl Cutter {
    pub(super) fn new() -> Cutter {
        // SAFETY: the layout is not empty.
        let chunk = NonNull::new(unsafe { alloc::alloc(LAYOUT) });
        let chunk = chunk.unwrap_or_else(|| alloc::handle_alloc_error(LAYOUT));
        // SAFETY: the allocation is new, and large and aligned enough.
        unsafe { chunk.cast().write(Chunk { claims: AtomicUsize::new(CLAIMS), memory: Witness::default() }) };
        Cutter { chunk, used: FIRST, claims: CLAIMS }
    }

    /// A frame of `size` bytes, a multiple of [`GRAIN`] above zero, if it still fits.
    #[inline]
    pub(super) fn cut(&mut self, size: usize) -> Option<NonNull<u8>> {
        let start = self.used;
        if start + size > LAYOUT.size() {
            return None;
        }
        self.used += size;
        self.claims -= 1;
        // SAFETY: `start` was just found to lie inside the chunk.
        Some(unsafe { self.chunk.add(start) })
    }
}

impl Drop for Cutter {
    fn drop(&mut self) {
        // SAFETY: the cutter owns the claims that it has not handed out.
        unsafe { release(self.chunk, self.claims) }
    }
}

/// Gives up `claims` claims on the chunk that holds `frame`.
///
/// # Safety
/// `frame` came from a `Cutter`, the caller owns that many claims, and their frames are never used again.
#[inline]
pub(super) unsafe fn release(frame: NonNull<u8>, claims: usize) {
    let chunk: *mut Chunk = frame.as_ptr().map_addr(|address| address & !(SPAN - 1)).cast();
    // SAFETY: our claims keep the chunk allocated up to the subtraction. AcqRel puts every use of every frame
    // before the last subtraction, whose thread alone frees it.
    unsafe {
        (*chunk).memory.read();
        if (*chunk).claims.fetch_sub(claims, AcqRel) == claims {
            (*chunk).memory.write();
            alloc::dealloc(chunk.cast(), LAYOUT);
        }
    }
}
