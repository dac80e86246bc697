//! Feature `tokio`.

use crate::runtime::Builder;
use tokio::runtime::Handle;

impl Builder {
    /// Lets this runtime's tasks use tokio's timers and sockets, and `tokio::spawn`. Needs the feature `tokio`.
    ///
    /// tokio's own threads drive them, so a current-thread tokio runtime must be inside `block_on` meanwhile.
    /// What `tokio::spawn` starts is no part of any finish.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let tokio = tokio::runtime::Runtime::new()?;
    /// let runtime = serrano::Runtime::builder().tokio(tokio.handle().clone()).build()?;
    /// runtime.run(async |cx| cx.spawn(async { tokio::time::sleep(Duration::from_millis(1)).await }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Either runtime may shut down first. After tokio has, its sockets give errors and its timers panic, which
    /// fails the finish of the task that uses one. All other work goes on.
    pub fn tokio(self, handle: Handle) -> Builder {
        self.wrap_workers(move |worker| {
            let _entered = handle.enter();
            worker.run();
        })
    }
}
