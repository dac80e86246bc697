//! The life of a pool's thread: who starts it, and the user's handlers around its work.

use crate::support::{self, Vacancy};
use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::{fmt, io, process, thread};

type Handler<T> = Option<Box<dyn Fn(T) + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub(crate) start: Handler<usize>,
    pub(crate) exit: Handler<usize>,
    pub(crate) panic: Handler<Box<dyn Any + Send>>,
}

thread_local! {
    /// Those of this thread's pool. A pool that serrano built has none.
    static HANDLERS: RefCell<Option<Arc<Handlers>>> = const { RefCell::new(None) };
}

/// Runs code whose panic no caller could receive. The pool's handler gets it, and failing that the process ends.
pub(crate) fn report_panic_of(code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(code)) {
        report(payload);
    }
}

#[cold]
fn report(payload: Box<dyn Any + Send>) {
    let handlers = HANDLERS.with_borrow(Clone::clone);
    let Some(handler) = handlers.as_ref().and_then(|handlers| handlers.panic.as_ref()) else {
        eprintln!("aborting: a closure that nobody waits for panicked, and its pool has no `panic_handler`");
        process::abort();
    };
    if let Err(_payload) = catch_unwind(AssertUnwindSafe(|| handler(payload))) {
        eprintln!("aborting: a pool's `panic_handler` panicked");
        process::abort();
    }
}

/// One worker of a new pool, in need of a thread. See [`spawn_handler`](crate::ThreadPoolBuilder::spawn_handler).
pub struct ThreadBuilder {
    pub(crate) vacancy: Vacancy,
    pub(crate) name: Option<String>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) handlers: Arc<Handlers>,
    /// Dropped as the thread starts, which `build_global` waits for.
    pub(crate) unstarted: mpsc::Sender<()>,
}

impl ThreadBuilder {
    /// The worker's number in its pool, from 0.
    pub fn index(&self) -> usize {
        self.vacancy.index()
    }

    /// What [`thread_name`](crate::ThreadPoolBuilder::thread_name) gave for this worker, if that was set.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The pool's [`stack_size`](crate::ThreadPoolBuilder::stack_size), if that was set.
    pub fn stack_size(&self) -> Option<usize> {
        self.stack_size
    }

    /// Works for the pool on this thread, until the pool has been dropped and its last closure has run.
    ///
    /// # Panics
    /// If this thread already works for a pool.
    #[track_caller]
    pub fn run(self) {
        assert!(
            !support::has_pool(),
            "`ThreadBuilder::run` was called on a thread that already works for a pool; give it a new thread"
        );
        let (index, handlers) = (self.index(), self.handlers);
        let [start, exit] = [&handlers.start, &handlers.exit]
            .map(|handler| handler.as_ref().map(|handler| move || report_panic_of(|| handler(index))));
        drop(self.unstarted);
        HANDLERS.set(Some(handlers.clone()));
        self.vacancy.work(start, exit);
        HANDLERS.take();
    }

    /// Makes the calling thread this worker for good. It works only inside the calls that it makes.
    pub(crate) fn adopt_caller(self) {
        HANDLERS.set(Some(self.handlers));
        self.vacancy.stand_by();
    }

    /// Settings for a thread of our own.
    pub(crate) fn std_builder(&self) -> thread::Builder {
        let builder = thread::Builder::new().stack_size(self.stack_size.unwrap_or_else(support::stack_size));
        self.name.iter().cloned().fold(builder, thread::Builder::name)
    }
}

impl fmt::Debug for ThreadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadBuilder")
            .field("index", &self.index())
            .field("name", &self.name)
            .field("stack_size", &self.stack_size)
            .finish_non_exhaustive()
    }
}

/// How a builder starts its threads. Other crates cannot name it.
pub trait ThreadSpawn {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()>;
}

/// Starts threads with `std::thread`.
#[derive(Debug, Default)]
pub struct DefaultSpawn;

impl ThreadSpawn for DefaultSpawn {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        thread.std_builder().spawn(|| thread.run()).map(drop)
    }
}

/// Starts threads with the user's closure.
#[derive(Debug)]
pub struct CustomSpawn<F>(pub(crate) F);

impl<F: FnMut(ThreadBuilder) -> io::Result<()>> ThreadSpawn for CustomSpawn<F> {
    fn spawn(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        (self.0)(thread)
    }
}
