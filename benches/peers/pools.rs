//! Every contender's pool, at one number of workers.

use crate::common::row::Row;
use crate::common::settings::Settings;
use crate::common::{rayon_pool, serrano_pool};
use async_executor::Executor;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::Map;
use serrano::{Policy, Runtime};
use std::fmt::Debug;
use std::num::NonZeroUsize;
use tokio::task::{JoinError, JoinHandle};

pub struct Pools<'a> {
    settings: &'a Settings,
    workers: usize,
    pub serrano: Runtime,
    pub work_first: Runtime,
    pub rayon: rayon::ThreadPool,
    pub chili: chili::ThreadPool,
    tokio: tokio::runtime::Runtime,
    executor: &'static Executor<'static>,
    /// Dropping these ends the threads that run `executor`.
    _executor_threads: Vec<oneshot::Sender<()>>,
}

impl<'a> Pools<'a> {
    pub fn new(settings: &'a Settings, workers: usize) -> Self {
        let executor: &Executor<'_> = Box::leak(Box::default());
        let start_thread = |_| {
            let (stop, stopped) = oneshot::channel();
            std::thread::spawn(move || block_on(executor.run(stopped)));
            stop
        };
        // chili counts the calling thread among its workers.
        let chili = chili::Config { thread_count: NonZeroUsize::new(workers), ..Default::default() };
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).build();
        Self {
            settings,
            workers,
            serrano: serrano_pool(workers, Policy::Adaptive),
            work_first: serrano_pool(workers, Policy::WorkFirst),
            rayon: rayon_pool(workers),
            chili: chili::ThreadPool::with_config(chili),
            tokio: tokio.expect("tokio's pool starts"),
            executor,
            _executor_threads: (0..workers).map(start_thread).collect(),
        }
    }

    pub fn row<A: PartialEq + Debug>(&self, name: &str, expected: A) -> Row<'_, A> {
        Row::new(self.settings, name, self.workers, expected)
    }

    /// Runs `root` on one of tokio's workers, where spawning is cheapest.
    pub fn on_tokio<F: Task>(&self, root: impl FnOnce(Tokio) -> F) -> F::Output {
        self.tokio.block_on(self.tokio.spawn(root(Tokio))).expect("no task panics")
    }

    pub fn on_executor<F: Task>(&self, root: impl FnOnce(&'static Executor<'static>) -> F) -> F::Output {
        block_on(self.executor.spawn(root(self.executor)))
    }
}

pub trait Task: Future<Output: Send> + Send + 'static {}

impl<F: Future<Output: Send> + Send + 'static> Task for F {}

/// An executor that has tasks and handles, but no scopes.
pub trait Spawner: Copy + Send + Sync + 'static {
    type Handle<T: Send>: Future<Output = T> + Send;

    fn start<T: Send + 'static>(self, task: impl Task<Output = T>) -> Self::Handle<T>;
}

#[derive(Clone, Copy)]
pub struct Tokio;

impl Spawner for Tokio {
    type Handle<T: Send> = Map<JoinHandle<T>, fn(Result<T, JoinError>) -> T>;

    fn start<T: Send + 'static>(self, task: impl Task<Output = T>) -> Self::Handle<T> {
        tokio::spawn(task).map(Result::unwrap)
    }
}

impl Spawner for &'static Executor<'static> {
    type Handle<T: Send> = async_executor::Task<T>;

    fn start<T: Send + 'static>(self, task: impl Task<Output = T>) -> Self::Handle<T> {
        self.spawn(task)
    }
}
