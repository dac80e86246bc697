//! How deep the running thread's stack is.

/// The stack pointer, or an address within a frame of it.
///
/// The address of a local is only the fallback, because AddressSanitizer moves locals to the heap.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn stack_pointer() -> usize {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    {
        let pointer: usize;
        // SAFETY: it copies one register to another.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, rsp", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mov {}, sp", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        }
        pointer
    }
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    {
        let local = std::mem::MaybeUninit::<u8>::uninit();
        local.as_ptr().addr()
    }
}
