//! An allocator that shows what loom does not: leaks of plain memory, and its use after it was freed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Nonsense as a pointer, and as the index by which loom finds an atomic or a lock.
const POISON: u8 = 0xdb;

/// Larger blocks are loom's own.
const MAX_POISONED: usize = 4096;

thread_local!(static LIVE: Cell<isize> = const { Cell::new(0) });

/// Allocations minus frees on this thread of the system, and so in one model.
pub fn live_allocations() -> isize {
    LIVE.get()
}

struct Checked;

#[global_allocator]
static HEAP: Checked = Checked;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Checked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.set(LIVE.get() + 1);
        // SAFETY: passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.set(LIVE.get() - 1);
        // SAFETY: the block is ours until it is freed.
        unsafe {
            block.write_bytes(POISON, layout.size().min(MAX_POISONED));
            System.dealloc(std::hint::black_box(block), layout);
        }
    }
}
