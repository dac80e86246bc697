//! A pool's settings.

use crate::error::Kind;
use crate::support;
use crate::thread::{CustomSpawn, DefaultSpawn, Handlers, ThreadSpawn};
use crate::{ThreadBuilder, ThreadPool, ThreadPoolBuildError};
use std::any::Any;
use std::sync::{Arc, mpsc};
use std::{fmt, io, thread};

/// Settings for a [`ThreadPool`], or for the global pool.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new().num_threads(3).thread_name(|at| format!("decode-{at}")).build()?;
/// assert_eq!(pool.install(rayon_core::current_num_threads), 3);
/// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
/// ```
pub struct ThreadPoolBuilder<S = DefaultSpawn> {
    settings: Settings,
    spawner: S,
}

#[derive(Default)]
struct Settings {
    num_threads: usize,
    stack_size: Option<usize>,
    use_current_thread: bool,
    breadth_first: bool,
    name_of: Option<Box<dyn FnMut(usize) -> String>>,
    handlers: Handlers,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        ThreadPoolBuilder { settings: Settings::default(), spawner: DefaultSpawn }
    }
}

impl ThreadPoolBuilder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Builds a pool whose threads may borrow from the caller, calls `with_pool` on it, and joins the threads.
    /// Each thread calls `wrapper`, which must call [`ThreadBuilder::run`].
    ///
    /// # Errors
    /// As for [`build`](Self::build).
    pub fn build_scoped<W, F, R>(self, wrapper: W, with_pool: F) -> Result<R, ThreadPoolBuildError>
    where
        W: Fn(ThreadBuilder) + Sync,
        F: FnOnce(&ThreadPool) -> R,
    {
        thread::scope(|threads| {
            let start = |worker: ThreadBuilder| {
                worker.std_builder().spawn_scoped(threads, || wrapper(worker)).map(drop)
            };
            self.spawn_handler(start).build().map(|pool| with_pool(&pool))
        })
    }
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Starts a pool of its own.
    ///
    /// # Errors
    /// A thread did not start, one of serrano's environment variables is not valid, or
    /// [`use_current_thread`](Self::use_current_thread) was set on a worker. Threads that did start then end.
    pub fn build(mut self) -> Result<ThreadPool, ThreadPoolBuildError> {
        self.settings.start(&mut self.spawner, mpsc::channel().0)
    }

    /// Starts the global pool, which is also serrano's default pool, and waits until its threads are running.
    ///
    /// # Errors
    /// As for [`build`](Self::build), after which it can be called again. Or that pool has already started,
    /// through this crate or through serrano.
    pub fn build_global(mut self) -> Result<(), ThreadPoolBuildError> {
        let (unstarted, all_started) = mpsc::channel();
        support::start_default(|| self.settings.start(&mut self.spawner, unstarted).map(ThreadPool::leak))
            .unwrap_or(Err(ThreadPoolBuildError { kind: Kind::GlobalPoolAlreadyInitialized }))?;
        // Nothing is ever sent: this returns when the last sender is gone.
        _ = all_started.recv();
        Ok(())
    }
}

impl Settings {
    fn start(
        mut self,
        spawner: &mut dyn ThreadSpawn,
        unstarted: mpsc::Sender<()>,
    ) -> Result<ThreadPool, ThreadPoolBuildError> {
        if self.use_current_thread && support::has_pool() {
            return Err(ThreadPoolBuildError { kind: Kind::CurrentThreadAlreadyInPool });
        }
        let workers = (self.num_threads > 0).then_some(self.num_threads.min(support::MAX_WORKERS));
        let (pool, vacancies) = support::Pool::vacant(workers, self.stack_size, self.breadth_first)
            .map_err(|cause| ThreadPoolBuildError::io(io::Error::other(cause)))?;
        // From here on an error or a panic drops the pool, which ends the threads that have started.
        let pool = ThreadPool::owning(pool);
        let handlers = Arc::new(self.handlers);
        let mut threads = vacancies.into_iter().map(|vacancy| ThreadBuilder {
            name: self.name_of.as_mut().map(|name_of| name_of(vacancy.index())),
            vacancy,
            stack_size: self.stack_size,
            handlers: handlers.clone(),
            unstarted: unstarted.clone(),
        });
        let own = if self.use_current_thread { threads.next() } else { None };
        threads.try_for_each(|thread| spawner.spawn(thread)).map_err(ThreadPoolBuildError::io)?;
        own.into_iter().for_each(ThreadBuilder::adopt_caller);
        Ok(pool)
    }
}

impl<S> ThreadPoolBuilder<S> {
    /// The number of workers, up to [`max_num_threads`](crate::max_num_threads).
    ///
    /// With 0, the default, it is the first of `SERRANO_WORKERS`, `RAYON_NUM_THREADS` and `RAYON_RS_NUM_CPUS` that
    /// is set, or else the number of cores that the process may use.
    pub fn num_threads(mut self, num_threads: usize) -> Self {
        self.settings.num_threads = num_threads;
        self
    }

    /// Gives each thread the name that `closure` returns for its index.
    pub fn thread_name<F>(mut self, closure: F) -> Self
    where
        F: FnMut(usize) -> String + 'static,
    {
        self.settings.name_of = Some(Box::new(closure));
        self
    }

    /// The size of each thread's stack in bytes. The default is 8 MiB, or `RUST_MIN_STACK` if that is more.
    pub fn stack_size(mut self, stack_size: usize) -> Self {
        self.settings.stack_size = Some(stack_size);
        self
    }

    /// Makes the building thread worker 0, for as long as it lives. No handler starts it or sees it start or exit.
    ///
    /// It works only while it is inside a call of this crate, such as [`scope`](crate::scope) or
    /// [`yield_now`](crate::yield_now).
    pub fn use_current_thread(mut self) -> Self {
        self.settings.use_current_thread = true;
        self
    }

    /// Lets `spawn` start the threads. It is called for each worker in turn, and must see to it that some thread
    /// calls [`ThreadBuilder::run`]. Its first error fails the build.
    ///
    /// ```
    /// let mut threads = Vec::new();
    /// let pool = rayon_core::ThreadPoolBuilder::new()
    ///     .spawn_handler(|worker| Ok(threads.push(std::thread::Builder::new().spawn(|| worker.run())?)))
    ///     .build()?;
    /// assert_eq!(pool.join(|| 1, || 2), (1, 2));
    /// drop(pool);
    /// threads.into_iter().for_each(|thread| thread.join().unwrap());
    /// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
    /// ```
    pub fn spawn_handler<F>(self, spawn: F) -> ThreadPoolBuilder<CustomSpawn<F>>
    where
        F: FnMut(ThreadBuilder) -> io::Result<()>,
    {
        ThreadPoolBuilder { settings: self.settings, spawner: CustomSpawn(spawn) }
    }

    /// Receives the panics that have no caller to go to: those of [`spawn`](crate::spawn) and its kin, and of the
    /// other two handlers. With no handler, or if it panics too, the process aborts.
    pub fn panic_handler<H>(mut self, panic_handler: H) -> Self
    where
        H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    {
        self.settings.handlers.panic = Some(Box::new(panic_handler));
        self
    }

    /// Is called on each thread with its index, before it takes any work.
    pub fn start_handler<H>(mut self, start_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.handlers.start = Some(Box::new(start_handler));
        self
    }

    /// Is called on each thread with its index, after its last work.
    pub fn exit_handler<H>(mut self, exit_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.handlers.exit = Some(Box::new(exit_handler));
        self
    }

    /// Has each worker start the oldest closure from [`spawn`](crate::spawn()) first. Scopes keep their order.
    #[deprecated(note = "`scope_fifo` and `spawn_fifo` give this order where it is wanted")]
    pub fn breadth_first(mut self) -> Self {
        self.settings.breadth_first = true;
        self
    }
}

impl<S> fmt::Debug for ThreadPoolBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = &self.settings;
        f.debug_struct("ThreadPoolBuilder")
            .field("num_threads", &settings.num_threads)
            .field("stack_size", &settings.stack_size)
            .field("use_current_thread", &settings.use_current_thread)
            .field("breadth_first", &settings.breadth_first)
            .finish_non_exhaustive()
    }
}
