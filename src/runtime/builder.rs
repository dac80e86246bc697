//! A runtime's settings, and their checks.

use super::{Runtime, RuntimeHandle};
use crate::error::{Error, ErrorKind};
use crate::primitives::{CORE_LOOM, HAS_THREADS, affinity, explorer};
use crate::scheduler::{Config, Policy, Pool, Waiting, WorkerThread, Wrappers};

/// Only address space, until it is used. Loom counts a stack in words, and allocates it for each execution.
const DEFAULT_STACK_SIZE: usize = if CORE_LOOM { 64 << 10 } else { 8 << 20 };

const MIN_STACK_SIZE: usize = 64 << 10;

/// Far more than any machine has cores, and few enough that a slip of the finger cannot exhaust memory.
pub(crate) const MAX_WORKERS: usize = 1 << 15;

/// Settings for a [`Runtime`].
///
/// ```
/// use serrano::{Policy, Runtime};
///
/// let runtime = Runtime::builder().workers(4).policy(Policy::HelpFirst).thread_name("solver").build()?;
/// assert_eq!(runtime.workers(), 4);
/// # Ok::<(), serrano::Error>(())
/// ```
#[doc(alias = "ThreadPoolBuilder")]
#[derive(Clone, Debug, Default)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder {
    workers: Option<usize>,
    places: Option<usize>,
    policy: Option<Policy>,
    waiting: Waiting,
    thread_name: Option<String>,
    stack_size: Option<usize>,
    pin_workers: bool,
    wrappers: Wrappers,
    #[cfg(feature = "analysis")]
    pub(crate) analysis: crate::analysis::Settings,
}

impl Builder {
    /// The number of workers. The default is `SERRANO_WORKERS` from the environment, or else the number of
    /// cores that the process may use.
    #[doc(alias = "num_threads", alias = "worker_threads")]
    pub fn workers(self, workers: usize) -> Builder {
        Builder { workers: Some(workers), ..self }
    }

    /// The scheduling policy. The default is `SERRANO_POLICY` from the environment, or else adaptive.
    pub fn policy(self, policy: Policy) -> Builder {
        Builder { policy: Some(policy), ..self }
    }

    /// What a wait does to its thread. The default is cooperative.
    pub fn waiting(self, waiting: Waiting) -> Builder {
        Builder { waiting, ..self }
    }

    /// Splits the workers evenly into groups that never steal from each other. The default is one.
    ///
    /// A job starts at place 0, and a task stays at its parent's unless it is started with
    /// [`spawn_at`](crate::Cx::spawn_at). A blocking runtime has only one place.
    pub fn places(self, places: usize) -> Builder {
        Builder { places: Some(places), ..self }
    }

    /// Pins each worker to one of the cores that the process may use, in order. Only Linux does; elsewhere the
    /// workers stay free to move.
    ///
    /// No other thread that this crate starts is pinned, even if a task starts it. A thread from a task's own
    /// `std::thread::spawn` inherits its worker's core, so start it under [`unblock`](crate::unblock()).
    pub fn pin_workers(self, pin_workers: bool) -> Builder {
        Builder { pin_workers, ..self }
    }

    /// Names the workers `{prefix}-0`, `{prefix}-1` and so on, and the pool's timer `{prefix}-tick`.
    /// The default is `serrano`.
    pub fn thread_name(self, prefix: impl Into<String>) -> Builder {
        Builder { thread_name: Some(prefix.into()), ..self }
    }

    /// The size of each worker's stack in bytes, at least 64 KiB. The default is 8 MiB.
    ///
    /// Nested tasks use at most a quarter of it, however deep they go. The rest is for their own code.
    pub fn stack_size(self, bytes: usize) -> Builder {
        Builder { stack_size: Some(bytes), ..self }
    }

    /// Wraps the whole life of each thread that runs tasks, the spares of a blocking runtime included. Use it to
    /// set thread-locals or a priority, or to hold a guard. `wrapper` must call [`WorkerThread::run`].
    ///
    /// Each call adds a wrapper inside the earlier ones.
    ///
    /// ```
    /// use std::cell::Cell;
    ///
    /// thread_local!(static SEED: Cell<usize> = Cell::new(0));
    ///
    /// let runtime = serrano::Runtime::builder()
    ///     .wrap_workers(|worker| {
    ///         SEED.set(100 + worker.index());
    ///         worker.run();
    ///     })
    ///     .build()?;
    /// assert!(runtime.run(|_| async { SEED.get() }) >= 100);
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// A wrapper that panics or returns before it has called `run` fails [`build`](Builder::build) with
    /// [`ErrorKind::ThreadStart`]. On a spare thread, that error goes to the jobs that cannot go on without it.
    pub fn wrap_workers(mut self, wrapper: impl Fn(WorkerThread<'_>) + Send + Sync + 'static) -> Builder {
        self.wrappers.push(wrapper);
        self
    }

    /// Starts the runtime's threads.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for a setting or an environment variable that is not valid.
    /// [`ErrorKind::ThreadStart`] if a thread does not start, after joining those that did.
    pub fn build(self) -> Result<Runtime, Error> {
        let config = self.check()?;
        let pool = if explorer::is_exploring() { Pool::start_later(config) } else { Pool::start(config)? };
        Ok(Runtime { handle: RuntimeHandle { pool } })
    }

    /// Like `build`, for the default pool, which exists even on a target that has no threads.
    pub(super) fn build_default(self) -> Result<Runtime, Error> {
        if HAS_THREADS {
            return self.build();
        }
        Ok(Runtime { handle: RuntimeHandle { pool: Pool::without_threads(self.check()?) } })
    }

    pub(crate) fn check(self) -> Result<Config, Error> {
        let places = self.places.unwrap_or(1);
        let mut workers = match self.workers {
            Some(workers) => check_workers("`workers`", workers)?,
            None => default_workers(places)?,
        };
        if let Waiting::Blocking { max_threads } = self.waiting {
            require(max_threads > 0, || "`max_threads` is 0, but a runtime needs at least 1 thread".into())?;
            require(places <= 1, || "a blocking runtime has one place; use `Waiting::Cooperative`".into())?;
            workers = workers.min(max_threads);
        }
        require((1..=workers).contains(&places), || {
            format!("`places` is {places}, but it must be from 1 to the number of workers, {workers}")
        })?;
        let stack_size = self.stack_size.unwrap_or_else(default_stack_size);
        require(stack_size >= MIN_STACK_SIZE, || {
            format!("`stack_size` is {stack_size} bytes, but a worker needs at least {MIN_STACK_SIZE}")
        })?;
        let thread_name = self.thread_name.unwrap_or_else(|| "serrano".into());
        require(!thread_name.contains('\0'), || {
            format!("the thread name {thread_name:?} has a null character")
        })?;
        let policy = self.policy.map_or_else(default_policy, Ok)?;
        let (waiting, pin_workers, wrappers) = (self.waiting, self.pin_workers, self.wrappers);
        #[cfg(feature = "analysis")]
        let observer = self.analysis.observer(&thread_name)?;
        #[cfg(not(feature = "analysis"))]
        let observer = {
            say_that_analysis_is_missing();
            None
        };
        Ok(Config {
            observer,
            workers,
            places,
            policy,
            waiting,
            thread_name,
            stack_size,
            pin_workers,
            wrappers,
        })
    }
}

/// Says so once, if a variable asks for what only that feature can give.
#[cfg(not(feature = "analysis"))]
fn say_that_analysis_is_missing() {
    use std::io::Write;
    static SAID: std::sync::Once = std::sync::Once::new();
    let asked = [
        from_environment("SERRANO_PROFILE").map(|_| "SERRANO_PROFILE"),
        from_environment("SERRANO_DIAGNOSTICS").filter(|value| value != "0").map(|_| "SERRANO_DIAGNOSTICS"),
    ];
    let asked = match asked {
        [None, None] => return,
        [Some(one), None] | [None, Some(one)] => format!("{one} is"),
        [Some(first), Some(second)] => format!("{first} and {second} are"),
    };
    let line = format!(
        "serrano: {asked} ignored, since this program was built without serrano's feature `analysis`; \
         turn it on with `cargo add serrano --features analysis`\n"
    );
    // There is nowhere else to say that standard error is closed.
    SAID.call_once(|| _ = std::io::stderr().write_all(line.as_bytes()));
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Config, complaint())) }
}

fn check_workers(source: &str, workers: usize) -> Result<usize, Error> {
    require((1..=MAX_WORKERS).contains(&workers), || {
        format!("{source} is {workers}, but a runtime needs at least 1 worker, and has at most {MAX_WORKERS}")
    })?;
    Ok(workers)
}

/// A variable that is set but empty counts as unset, as it does for most tools.
pub(crate) fn from_environment(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn default_workers(places: usize) -> Result<usize, Error> {
    let Some(text) = from_environment("SERRANO_WORKERS") else {
        return Ok(rayon_threads().unwrap_or_else(affinity::core_count).max(places.min(MAX_WORKERS)));
    };
    let workers = text.parse().map_err(|_| {
        let message =
            format!("SERRANO_WORKERS is {text:?}, but it must be a whole number of workers, such as 4");
        Error::new(ErrorKind::Config, message)
    })?;
    check_workers("SERRANO_WORKERS", workers)
}

/// A variable that rayon's pools heed. Ours do too where they stand in for those. As there, nonsense counts as unset.
fn rayon_setting(name: &str) -> Option<usize> {
    cfg!(feature = "rayon-core").then(|| from_environment(name)?.parse().ok())?
}

fn rayon_threads() -> Option<usize> {
    let threads = rayon_setting("RAYON_NUM_THREADS").or_else(|| rayon_setting("RAYON_RS_NUM_CPUS"))?;
    (threads > 0).then_some(threads.min(MAX_WORKERS))
}

pub(crate) fn default_stack_size() -> usize {
    rayon_setting("RUST_MIN_STACK").unwrap_or(0).max(DEFAULT_STACK_SIZE)
}

/// The settings of a pool that rayon's builder describes.
pub(crate) fn settings_for(workers: Option<usize>, stack_size: Option<usize>) -> Builder {
    Builder { workers, stack_size: stack_size.map(|bytes| bytes.max(MIN_STACK_SIZE)), ..Builder::default() }
}

fn default_policy() -> Result<Policy, Error> {
    from_environment("SERRANO_POLICY").map_or(Ok(Policy::default()), |name| {
        name.parse().map_err(|error| Error::new(ErrorKind::Config, format!("SERRANO_POLICY: {error}")))
    })
}
