//! Calls that only some systems have. Each has an answer for the others.

pub(crate) use super::fence::{can_fence_every_thread, fence_every_thread};

/// Has `callback` called when the process exits. False if the system has no room for it.
#[cfg(feature = "analysis")]
#[allow(unsafe_code)]
pub(crate) fn at_exit(callback: extern "C" fn()) -> bool {
    unsafe extern "C" {
        fn atexit(callback: extern "C" fn()) -> std::ffi::c_int;
    }
    // SAFETY: every C library has this function with this signature, and it asks nothing of the callback.
    unsafe { atexit(callback) == 0 }
}

/// The processor's time-stamp counter, or 0 if it has none.
#[cfg(feature = "analysis")]
#[allow(unsafe_code)]
#[inline]
pub(crate) fn time_stamp() -> u64 {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: every x86-64 processor has this instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    0
}

/// The nanoseconds for which this thread has been on a core, in this program.
#[cfg(all(feature = "analysis", any(unix, windows)))]
#[allow(unsafe_code)]
pub(crate) fn time_on_a_core() -> u64 {
    thread_local! {
        /// A thread's count goes on through `exec`, so under `cargo run` it begins with all that cargo did. It starts
        /// again after `fork`, so this also says for which process it holds.
        static INHERITED: std::cell::Cell<(u32, u64)> = const { std::cell::Cell::new((0, 0)) };
    }

    // SAFETY: the loader calls each pointer in these sections when it loads this code. This one reads a clock and sets
    // a thread-local that on these systems has no destructor, so it needs nothing of std's start-up and cannot unwind.
    #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
    #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
    #[cfg(all(any(target_os = "linux", target_os = "freebsd", target_vendor = "apple"), not(miri)))]
    #[used]
    static AT_LOAD: extern "C" fn() = {
        extern "C" fn note() {
            INHERITED.set((std::process::id(), time_on_a_core()));
        }
        note
    };

    let total = cpu_time::ThreadTime::try_now().map_or(0, |time| time.as_duration().as_nanos() as u64);
    let (process, inherited) = INHERITED.get();
    if inherited > 0 && process == std::process::id() { total.saturating_sub(inherited) } else { total }
}

#[cfg(all(feature = "analysis", not(any(unix, windows))))]
pub(crate) fn time_on_a_core() -> u64 {
    0
}

/// Asks glibc to give its free pages back to the system. By itself it gives only those at the end of a heap.
#[allow(unsafe_code)]
pub(crate) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    // SAFETY: malloc_trim(3) may be called from any thread at any time, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub(super) fn portable() -> bool {
    std::env::var_os("SERRANO_PORTABLE").is_some_and(|value| value == "1")
}
