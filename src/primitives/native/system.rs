//! Calls that only some systems have. Each has an answer for the others.

use std::sync::OnceLock;

/// Whether [`fence_every_thread`] works here. `SERRANO_PORTABLE=1` says not to try.
pub(crate) fn can_fence_every_thread() -> bool {
    static REGISTERED: OnceLock<bool> = OnceLock::new();
    *REGISTERED.get_or_init(|| !portable() && os::register_membarrier())
}

/// Makes every running thread of the process execute a full fence. False if the system refuses.
pub(crate) fn fence_every_thread() -> bool {
    os::membarrier()
}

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

pub(super) fn portable() -> bool {
    std::env::var_os("SERRANO_PORTABLE").is_some_and(|value| value == "1")
}

#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
mod os {
    fn command(code: libc::c_int) -> bool {
        // SAFETY: membarrier(2) takes three integers and touches no memory of ours.
        unsafe { libc::syscall(libc::SYS_membarrier, code, 0, 0) == 0 }
    }

    pub(super) fn register_membarrier() -> bool {
        command(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && membarrier()
    }

    pub(super) fn membarrier() -> bool {
        command(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    pub(super) fn register_membarrier() -> bool {
        false
    }

    pub(super) fn membarrier() -> bool {
        false
    }
}
