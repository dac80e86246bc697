//! Pinning a worker to a core, and keeping that from everything else.
//!
//! A new thread inherits the cores of the one that starts it, and `available_parallelism` counts the caller's. So
//! the crate does both only inside [`unpinned`].

use std::cell::Cell;
use std::ffi::c_ulong;
use std::io;

/// A set of cores, a bit each, in the system's layout.
#[derive(Debug, PartialEq)]
struct Cores(Vec<c_ulong>);

const BITS: usize = c_ulong::BITS as usize;

impl Cores {
    /// The set of only the `nth` of these, wrapping around.
    fn only(&self, nth: usize) -> Cores {
        let cores = (0..self.0.len() * BITS).filter(|core| self.0[core / BITS] >> (core % BITS) & 1 == 1);
        let mut only = vec![0; self.0.len()];
        if let Some(core) = cores.cycle().nth(nth) {
            only[core / BITS] = 1 << (core % BITS);
        }
        Cores(only)
    }
}

thread_local! {
    /// While this thread is pinned: what it was allowed before, and which of those it has.
    static PINNED: Cell<Option<(Cores, usize)>> = const { Cell::new(None) };
}

/// Pins this thread to the `nth` core of those that it may use, wrapping around.
/// Where the system has no such call, the thread stays free to move.
pub(crate) fn pin(nth: usize) -> io::Result<()> {
    unpin();
    if super::system::portable() {
        return Ok(());
    }
    let allowed = os::get()?;
    os::set(&allowed.only(nth))?;
    PINNED.set(Some((allowed, nth)));
    Ok(())
}

/// Undoes any [`pin`], and returns its argument.
pub(crate) fn unpin() -> Option<usize> {
    let (allowed, nth) = PINNED.try_with(Cell::take).ok()??;
    // This fails only if the process has lost all of those cores, and then the system has moved the thread already.
    _ = os::set(&allowed);
    Some(nth)
}

/// Calls `code` with the cores that this thread had before it was pinned.
pub(crate) fn unpinned<R>(code: impl FnOnce() -> R) -> R {
    struct PinAgain(usize);

    impl Drop for PinAgain {
        fn drop(&mut self) {
            _ = pin(self.0);
        }
    }

    let _again = unpin().map(PinAgain);
    code()
}

/// How many cores the process may use, whichever thread asks.
pub(crate) fn core_count() -> usize {
    unpinned(std::thread::available_parallelism).map_or(1, usize::from)
}

#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
mod os {
    use super::{BITS, Cores};
    use std::io;

    /// Linux supports some thousands.
    const MOST_CORES: usize = 1 << 20;

    /// The kernel refuses a set that is smaller than its own, which may be larger than a `cpu_set_t`.
    pub(super) fn get() -> io::Result<Cores> {
        let mut words = vec![0; 1024 / BITS];
        // SAFETY: the call writes no more bytes than it is told that there are.
        while unsafe { libc::sched_getaffinity(0, size_of_val(&*words), words.as_mut_ptr().cast()) } != 0 {
            let error = io::Error::last_os_error();
            if error.raw_os_error() != Some(libc::EINVAL) || words.len() * BITS >= MOST_CORES {
                return Err(error);
            }
            words.resize(2 * words.len(), 0);
        }
        Ok(Cores(words))
    }

    pub(super) fn set(Cores(words): &Cores) -> io::Result<()> {
        // SAFETY: the call reads no more bytes than it is told that there are.
        let status = unsafe { libc::sched_setaffinity(0, size_of_val(&**words), words.as_ptr().cast()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    use super::Cores;

    pub(super) fn get() -> std::io::Result<Cores> {
        Ok(Cores(Vec::new()))
    }

    pub(super) fn set(_: &Cores) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_take_the_cores_in_turn_however_high_their_numbers() {
        let set_of = |cores: &[usize]| {
            let mut words = vec![0; 4096 / BITS];
            cores.iter().for_each(|core| words[core / BITS] |= 1 << (core % BITS));
            Cores(words)
        };
        let cores = [3, 1023, 1024, 4095];
        for nth in 0..10 {
            assert_eq!(set_of(&cores).only(nth), set_of(&[cores[nth % 4]]));
        }
        assert_eq!(set_of(&[]).only(1), set_of(&[]));
    }
}
