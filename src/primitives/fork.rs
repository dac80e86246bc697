//! Noticing `fork()`, after which the child has the parent's memory and none of its other threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Only a new child changes it, while that has one thread.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// How many forks lie between this process and the one that first called [`count_forks`].
#[inline]
pub(crate) fn forks() -> usize {
    FORKS.load(Relaxed)
}

/// The process in which it was made.
pub(crate) struct Process(usize);

impl Default for Process {
    fn default() -> Process {
        count_forks();
        Process(forks())
    }
}

impl Process {
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.0 == forks()
    }
}

/// Makes [`forks`] count from now on.
#[allow(unsafe_code)]
pub(crate) fn count_forks() {
    #[cfg(all(unix, not(target_os = "emscripten"), not(miri)))]
    {
        type Handler = Option<extern "C" fn()>;
        unsafe extern "C" {
            fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
        }
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        static REGISTERED: std::sync::Once = std::sync::Once::new();
        // SAFETY: POSIX gives the function this signature, and the handler is async-signal-safe.
        REGISTERED.call_once(|| _ = unsafe { pthread_atfork(None, None, Some(in_child)) });
    }
}
