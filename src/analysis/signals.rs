//! Signals from outside the process, handled on an ordinary thread.

use crate::error::{Error, ErrorKind};
use signal_hook::iterator::{Handle, Signals};
use std::ffi::c_int;

/// Dropping it ends its thread. The signals do not get their default actions back.
pub(super) struct Listener(Handle);

/// Calls `handler` at each of `signals`, in place of the default action. A handler that the program had set still runs.
pub(super) fn listen(
    thread_name: &str,
    signals: &[c_int],
    handler: impl FnMut(c_int) + Send + 'static,
) -> Result<Listener, Error> {
    let start = || {
        let mut signals = Signals::new(signals)?;
        let (listener, thread) =
            (Listener(signals.handle()), std::thread::Builder::new().name(thread_name.into()));
        crate::primitives::affinity::unpinned(|| thread.spawn(move || signals.forever().for_each(handler)))?;
        Ok(listener)
    };
    start().map_err(|cause: std::io::Error| {
        Error::new(
            ErrorKind::ThreadStart,
            format!("could not listen for signals on {thread_name:?}: {cause}"),
        )
    })
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.close();
    }
}
