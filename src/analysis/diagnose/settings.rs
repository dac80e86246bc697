//! The settings of diagnostics, from a builder and from the environment.

use super::{Deadlock, Diagnostics, Stall};
use crate::Builder;
use crate::error::{Error, ErrorKind};
use crate::runtime::from_environment;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(2);

pub(super) type Handler<T> = Arc<dyn Fn(&T) + Send + Sync>;

#[derive(Clone, Default)]
pub(in crate::analysis) struct Settings {
    pub(in crate::analysis) is_on: Option<bool>,
    patience: Option<Duration>,
    pub(super) on_deadlock: Option<Handler<Deadlock>>,
    pub(super) on_stall: Option<Handler<Stall>>,
}

impl Settings {
    /// `None` if diagnostics are off.
    pub(in crate::analysis) fn start(self, thread_name: &str) -> Result<Option<Diagnostics>, Error> {
        if !self.is_on.map_or_else(is_on_in_environment, Ok)? {
            return Ok(None);
        }
        let patience = self.patience.map_or_else(patience_in_environment, Ok)?;
        if patience.is_zero() {
            let message = "`stall_after` is 0, so every wait would be a stall; give it a longer time";
            return Err(Error::new(ErrorKind::Config, message));
        }
        Diagnostics::start(thread_name, self, patience).map(Some)
    }
}

fn is_on_in_environment() -> Result<bool, Error> {
    match from_environment("SERRANO_DIAGNOSTICS").as_deref() {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(text) => Err(Error::new(
            ErrorKind::Config,
            format!("SERRANO_DIAGNOSTICS is {text:?}, but it must be 0 or 1"),
        )),
    }
}

fn patience_in_environment() -> Result<Duration, Error> {
    let Some(text) = from_environment("SERRANO_STALL_AFTER") else { return Ok(DEFAULT_PATIENCE) };
    if text == "never" {
        return Ok(Duration::MAX);
    }
    let patience = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    patience.filter(|patience| !patience.is_zero()).ok_or_else(|| {
        let rule = "it must be a number of seconds above 0, such as 0.5, or `never`";
        Error::new(ErrorKind::Config, format!("SERRANO_STALL_AFTER is {text:?}, but {rule}"))
    })
}

impl Builder {
    /// Keeps track of what every task does, so that a [`Deadlock`] or a [`Stall`] is reported on standard error, and
    /// [`Runtime::dump`](crate::Runtime::dump) works. The default is `SERRANO_DIAGNOSTICS=1` from the environment,
    /// or else off.
    ///
    /// On Unix, `SIGUSR1` then prints the dump, unless the program handles or ignores that signal already.
    ///
    /// It costs a thread, and a lock that all workers take at every start, turn and wait of a task. A report
    /// cancels nothing. [`on_deadlock`](Builder::on_deadlock) has an example.
    pub fn diagnostics(mut self, on: bool) -> Builder {
        self.analysis.diagnostics.is_on = Some(on);
        self
    }

    /// Turns [diagnostics](Builder::diagnostics) on, and gives each [`Deadlock`] to `handler` instead of printing it.
    /// The handler runs on a thread of its own.
    ///
    /// ```
    /// let (found, reports) = std::sync::mpsc::channel();
    /// let builder = serrano::Runtime::builder().on_deadlock(move |deadlock| _ = found.send(deadlock.clone()));
    /// let runtime = builder.build()?;
    /// let _job = runtime.submit(async {
    ///     let (promise, value) = serrano::promise::<u32>();
    ///     promise.claim();
    ///     promise.put(*value.get().await + 1);
    /// });
    /// assert!(reports.recv().unwrap().is_certain());
    /// # Ok::<(), serrano::Error>(())
    /// ```
    pub fn on_deadlock(mut self, handler: impl Fn(&Deadlock) + Send + Sync + 'static) -> Builder {
        self.analysis.diagnostics.on_deadlock = Some(Arc::new(handler));
        self.diagnostics(true)
    }

    /// Turns [diagnostics](Builder::diagnostics) on, and gives each [`Stall`] to `handler` instead of printing it.
    /// It runs on the same thread as that of [`on_deadlock`](Builder::on_deadlock).
    ///
    /// ```
    /// use std::sync::mpsc::channel;
    ///
    /// let (found, reports) = channel();
    /// let runtime = serrano::Runtime::builder()
    ///     .stall_after(std::time::Duration::from_millis(200))
    ///     .on_stall(move |stall| _ = found.send(stall.clone()))
    ///     .build()?;
    /// let (release, released) = channel::<()>();
    /// let _job = serrano::named("blocker", || runtime.submit(async move { released.recv() }));
    /// assert_eq!(reports.recv().unwrap().tasks()[0].label.as_deref(), Some("blocker"));
    /// drop(release);
    /// # Ok::<(), serrano::Error>(())
    /// ```
    pub fn on_stall(mut self, handler: impl Fn(&Stall) + Send + Sync + 'static) -> Builder {
        self.analysis.diagnostics.on_stall = Some(Arc::new(handler));
        self.diagnostics(true)
    }

    /// How long a task may wait, or run without a break, before [diagnostics](Builder::diagnostics) report a [`Stall`].
    /// The default is `SERRANO_STALL_AFTER` from the environment, in seconds, or else 2 s.
    ///
    /// [`Duration::MAX`] reports none, and 0 is an error of `build`. [`on_stall`](Builder::on_stall) has an example.
    pub fn stall_after(mut self, patience: Duration) -> Builder {
        self.analysis.diagnostics.patience = Some(patience);
        self
    }
}
