//! A fence that one thread imposes on all the others, so that their hot paths need none.

use super::system::portable;
use std::sync::OnceLock;

/// Whether [`fence_every_thread`] works here. `SERRANO_PORTABLE=1` says not to try.
pub(crate) fn can_fence_every_thread() -> bool {
    static WORKS: OnceLock<bool> = OnceLock::new();
    *WORKS.get_or_init(|| !portable() && os::register() && os::fence())
}

/// Makes every running thread of the process execute a full fence. False if the system refuses.
pub(crate) fn fence_every_thread() -> bool {
    os::fence()
}

#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
mod os {
    /// Registering is instant while the process has one thread, and so is registering again. Later it waits for
    /// every core to pass through the kernel, some 10 ms, which the first runtime's caller would feel. So the loader
    /// does it before `main`.
    // SAFETY: the section holds pointers to C functions, and this one needs nothing that `main` sets up.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static REGISTER_AT_LOAD: extern "C" fn() = {
        extern "C" fn register_at_load() {
            // `can_fence_every_thread` asks again, since `main` may yet set up a sandbox.
            _ = !super::portable() && register();
        }
        register_at_load
    };

    pub(super) fn register() -> bool {
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
    }

    pub(super) fn fence() -> bool {
        membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
    }

    // Not through membarrier2, which panics where a sandbox refuses, and would register despite `SERRANO_PORTABLE`.
    fn membarrier(command: libc::c_int) -> bool {
        // SAFETY: membarrier(2) takes three integers and touches no memory of ours.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }
}

/// Windows has `FlushProcessWriteBuffers`. On macOS, asking for a thread's registers makes it stop and fence.
///
/// Under `--cfg loom` the crate would call loom's fence, which panics on a real thread.
#[cfg(all(any(windows, target_os = "macos"), not(any(loom, miri))))]
mod os {
    pub(super) fn register() -> bool {
        membarrier2::is_supported() && !is_wine()
    }

    /// Wine's `FlushProcessWriteBuffers` may be a stub, which returns as if it had fenced.
    #[cfg(windows)]
    #[allow(unsafe_code)]
    fn is_wine() -> bool {
        use std::ffi::{c_char, c_void};

        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn GetModuleHandleA(name: *const c_char) -> *mut c_void;
            fn GetProcAddress(module: *mut c_void, name: *const c_char) -> *const c_void;
        }
        // SAFETY: both names end in a null, and every process has ntdll loaded for life.
        unsafe {
            !GetProcAddress(GetModuleHandleA(c"ntdll.dll".as_ptr()), c"wine_get_version".as_ptr()).is_null()
        }
    }

    #[cfg(not(windows))]
    fn is_wine() -> bool {
        false
    }

    pub(super) fn fence() -> bool {
        // It panics if macOS refuses, and a thief must not unwind in the middle of a steal.
        std::panic::catch_unwind(membarrier2::heavy).is_ok()
    }
}

#[cfg(any(miri, not(any(target_os = "linux", all(any(windows, target_os = "macos"), not(loom))))))]
mod os {
    pub(super) fn register() -> bool {
        false
    }

    pub(super) fn fence() -> bool {
        false
    }
}
