//! Runs a test on many kinds of pool, each under the watchdog. A failure names the pool.

use super::{OnDrop, watched};
use serrano::{Builder, Cx, Policy, Runtime, Waiting};

pub const WORKER_COUNTS: &[usize] = if cfg!(miri) { &[2] } else { &[1, 2, 8] };

/// Roomy enough for any test that does not set out to exhaust it.
pub const BLOCKING: Waiting = Waiting::Blocking { max_threads: 400 };

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub workers: usize,
    pub policy: Policy,
    pub waiting: Waiting,
}

impl Setup {
    pub fn new(workers: usize, policy: Policy) -> Self {
        Self { workers, policy, waiting: Waiting::Cooperative }
    }

    /// Each of `worker_counts` under each policy.
    pub fn all(worker_counts: &[usize], waiting: Waiting) -> impl Iterator<Item = Self> {
        let policies =
            move |&workers| Policy::ALL.iter().map(move |&policy| Self { workers, policy, waiting });
        worker_counts.iter().flat_map(policies)
    }

    pub fn builder(self) -> Builder {
        Runtime::builder().workers(self.workers).policy(self.policy).waiting(self.waiting)
    }

    /// Hands `test` a fresh pool.
    pub fn check_owned(self, test: impl FnOnce(Runtime)) {
        let _report = OnDrop::new(|| {
            if std::thread::panicking() {
                eprintln!("failed on {self:?}");
            }
        });
        watched(&format!("{self:?}"), || test(self.builder().build().unwrap()));
    }

    /// Lends `test` a fresh pool, which must still work afterwards.
    pub fn check(self, test: impl FnOnce(&Runtime)) {
        self.check_owned(|runtime| {
            test(&runtime);
            assert_eq!(runtime.run(|_| async { serrano::future(async { 1 }).await }), 1);
        });
    }
}

/// 1, 2 and 8 workers, under each policy, with cooperative and with blocking waits.
pub fn every_setup() -> impl Iterator<Item = Setup> {
    Setup::all(WORKER_COUNTS, Waiting::Cooperative).chain(Setup::all(WORKER_COUNTS, BLOCKING))
}

/// Runs `test` on [`every_setup`].
pub fn each_runtime(mut test: impl FnMut(&Runtime)) {
    every_setup().for_each(|setup| setup.check(&mut test));
}

/// For a test with more waiting tasks than there could be threads.
pub fn each_cooperative_runtime(mut test: impl FnMut(&Runtime)) {
    Setup::all(WORKER_COUNTS, Waiting::Cooperative).for_each(|setup| setup.check(&mut test));
}

/// For a test that holds one worker and needs another.
pub fn each_parallel_runtime(mut test: impl FnMut(&Runtime)) {
    every_setup().filter(|setup| setup.workers > 1).for_each(|setup| setup.check(&mut test));
}

/// Runs `test` on `workers` cooperative workers under each policy.
pub fn each_policy(workers: usize, mut test: impl FnMut(&Runtime)) {
    Setup::all(&[workers], Waiting::Cooperative).for_each(|setup| setup.check(&mut test));
}

/// Where a test's body runs. The scheduler runs children inside a task, but never inside the root.
#[derive(Clone, Copy, Debug)]
pub enum Depth {
    Root,
    Task,
}

pub const DEPTHS: [Depth; 2] = [Depth::Root, Depth::Task];

impl Depth {
    pub fn run<'env, F>(self, runtime: &Runtime, body: impl FnOnce(Cx<'env>) -> F + Send + 'env) -> F::Output
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        match self {
            Self::Root => runtime.run(body),
            Self::Task => runtime.run(|cx| async move { cx.future(body(cx)).await }),
        }
    }
}

/// Runs `test` at each depth on [`every_setup`].
pub fn everywhere(mut test: impl FnMut(&Runtime, Depth)) {
    each_runtime(|runtime| DEPTHS.into_iter().for_each(|depth| test(runtime, depth)));
}
