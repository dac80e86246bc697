//! One program on one pool, perhaps beside others, with one way of ending, and the verdict on each.

use crate::common::{OnDrop, caught, watched};
use crate::program::{Panics, Program};
use crate::world::{INJECTED, World};
use crate::{generate, parallel, serial};
use futures::executor::block_on;
use serrano::{ErrorKind, Policy, Runtime, Waiting};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The program runs to its end, under `run`.
    Run,
    Submit,
    /// Another executor polls its outermost finish, on the default pool.
    Outside,
    /// The runtime is dropped under it.
    Shutdown,
    /// Its submission is dropped, and then the runtime.
    Abandon,
}

/// A program's value or its panic, unless it was ended early.
type Outcome = Option<Result<u64, String>>;

#[derive(Clone)]
pub struct Trial {
    program: Arc<Program>,
    /// Other jobs of the same runtime, which only its shutdown may disturb.
    neighbours: Vec<Arc<Program>>,
    settings: Settings,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    seed: u64,
    workers: usize,
    places: usize,
    policy: Policy,
    waiting: Waiting,
    ending: Ending,
    /// An early ending comes once this many nodes have started, or the program has stopped.
    ends_after: usize,
}

impl Trial {
    pub fn new(seed: u64, most_workers: usize) -> Trial {
        use Ending::*;
        let mut rng = fastrand::Rng::with_seed(seed);
        let program = Arc::new(generate::program(&mut rng));
        let most_workers = if rng.bool() { most_workers } else { 2 };
        let (workers, kind) = (rng.usize(1..=most_workers), rng.usize(..16));
        let settings = Settings {
            seed,
            workers,
            places: if kind < 3 { rng.usize(1..=workers) } else { 1 },
            policy: Policy::ALL[rng.usize(..Policy::ALL.len())],
            waiting: if kind == 3 { Waiting::Blocking { max_threads: 4000 } } else { Waiting::Cooperative },
            ending: [Run, Run, Submit, Outside, Shutdown, Shutdown, Abandon][rng.usize(..7)],
            ends_after: rng.usize(..=program.nodes),
        };
        let count = if settings.ending == Outside { 0 } else { rng.usize(..8).saturating_sub(5) };
        let neighbours = (0..count).map(|_| Arc::new(generate::program(&mut rng))).collect();
        Trial { program, neighbours, settings }
    }

    pub fn with(&self, policy: Policy, ending: Ending) -> Trial {
        Trial { settings: Settings { policy, ending, ..self.settings }, ..self.clone() }
    }

    pub fn check(&self) {
        let circumstances = format!("SERRANO_TEST_SEED={}, {:?}", self.settings.seed, self.settings);
        let _report = OnDrop::new(|| {
            if std::thread::panicking() {
                eprintln!("failed with {circumstances}\n{:?}\nbeside {:?}", self.program, self.neighbours);
            }
        });
        let programs = std::iter::once(&self.program).chain(&self.neighbours);
        let worlds: Vec<_> = programs.map(|program| Arc::new(World::new(program.clone()))).collect();
        let outcomes = watched(&circumstances, || self.run(&worlds[0], &worlds[1..]));
        for (world, outcome) in worlds.into_iter().zip(outcomes) {
            self.judge(Arc::into_inner(world).expect("the program's last borrow has gone"), outcome);
        }
    }

    /// The outcome of the program, and then those of its neighbours. The pool has gone when this returns.
    fn run(&self, world: &Arc<World>, neighbours: &[Arc<World>]) -> Vec<Outcome> {
        let Settings { workers, places, policy, waiting, ending, ends_after, .. } = self.settings;
        let builder = Runtime::builder().workers(workers).places(places).policy(policy).waiting(waiting);
        if ending == Ending::Outside {
            return vec![Some(block_on(caught(async_job(world.clone()))))];
        }
        let runtime = builder.build().unwrap();
        let submit = |world: &Arc<World>| runtime.submit(async_job(world.clone()));
        let mut jobs: Vec<_> = neighbours.iter().map(submit).collect();
        let mut outcomes = Vec::new();
        if ending == Ending::Run {
            outcomes.push(Some(block_on(caught(async { runtime.run(|cx| parallel::run(cx, world)) }))));
        } else {
            jobs.insert(0, submit(world));
        }
        if matches!(ending, Ending::Shutdown | Ending::Abandon) {
            let started = || world.runs.iter().map(|runs| runs.load(Relaxed)).sum::<usize>();
            while started() < ends_after && Arc::strong_count(world) > 1 {
                std::thread::yield_now();
            }
        }
        if ending == Ending::Abandon {
            drop(jobs.remove(0));
            outcomes.push(None);
        } else if ending == Ending::Shutdown {
            drop(runtime);
        }
        outcomes.extend(jobs.into_iter().map(|job| match block_on(caught(job)) {
            Ok(Err(error)) if ending == Ending::Shutdown && error.kind() == ErrorKind::Shutdown => None,
            outcome => Some(outcome.map(Result::unwrap)),
        }));
        outcomes
    }

    fn judge(&self, world: World, outcome: Outcome) {
        assert_eq!(world.faults.into_inner().unwrap(), [""; 0]);
        assert_eq!(world.census.residents(), 0, "futures that were never dropped");
        assert_eq!(world.limit.in_flight(), 0, "slots that were never given back");
        assert_eq!(world.accounts.map(|account| account.into_inner()).iter().sum::<i64>(), 0);
        let may_escape = self.settings.ending == Ending::Shutdown && serial::has_panic(&world.program.root);
        let has_escaped =
            may_escape && outcome.as_ref().is_some_and(|outcome| *outcome == Err(INJECTED.into()));
        let outcome = outcome.filter(|_| !has_escaped);
        match (&outcome, serial::panics(&world.program.root)) {
            (Some(Ok(value)), Panics::Never) => assert_eq!(*value, serial::finish(&world.program.root, 0)),
            (Some(Err(message)), Panics::Maybe | Panics::Surely) => assert_eq!(message, INJECTED),
            (Some(Ok(_)), Panics::Maybe) | (None, _) => {}
            (outcome, panics) => panic!("the program gave {outcome:?}, but it panics {panics:?}"),
        }
        for (id, (runs, allowed)) in world.runs.iter().zip(serial::runs(&world.program)).enumerate() {
            let allowed = if outcome.is_some() { allowed } else { 0..=*allowed.end() };
            assert!(allowed.contains(&runs.load(Relaxed)), "node {id} ran {runs:?} times, not {allowed:?}");
        }
    }
}

/// The program as a future that borrows nothing. Its tasks borrow the world from a `lend`.
async fn async_job(world: Arc<World>) -> u64 {
    let lent = serrano::lend((world, 0), |cx, (world, value)| {
        let program = parallel::run(*cx, world);
        cx.spawn(async move { *value = program.await });
    });
    lent.await.1
}
