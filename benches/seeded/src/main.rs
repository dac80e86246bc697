//! How long `serrano::testing` and shuttle take to find five planted faults, and how fast they run a large program.
//!
//! Each program is written once. It shares data through std's atomics and tokio's locks, which neither tool sees, and
//! has an await wherever a real one would do I/O. Shuttle gets the better of its random and PCT schedulers. Each round
//! gives both tools new seeds, and each time runs until the search has panicked with its report.

use shuttle::scheduler::{PctScheduler, RandomScheduler, Scheduler};
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

const MOST_RUNS: usize = 5_000;
const ROUNDS: u64 = 41;

trait Tool: 'static {
    fn spawn(task: impl Future<Output = ()> + Send + 'static) -> impl Future + Send;
    fn pause() -> impl Future<Output = ()> + Send;
}

enum Serrano {}
enum Shuttle {}

impl Tool for Serrano {
    fn spawn(task: impl Future<Output = ()> + Send + 'static) -> impl Future + Send {
        serrano::future(task)
    }

    fn pause() -> impl Future<Output = ()> + Send {
        serrano::checkpoint()
    }
}

impl Tool for Shuttle {
    fn spawn(task: impl Future<Output = ()> + Send + 'static) -> impl Future + Send {
        shuttle::future::spawn(task)
    }

    async fn pause() {
        // A plain switch. A yield would also lower the task's priority under PCT.
        shuttle::thread::sleep(Duration::ZERO);
    }
}

async fn all<T: Tool, F: Future<Output = ()> + Send + 'static>(count: usize, task: impl Fn(usize) -> F) {
    for handle in Vec::from_iter((0..count).map(|index| T::spawn(task(index)))) {
        handle.await;
    }
}

fn counters<const N: usize>() -> Arc<[AtomicUsize; N]> {
    Arc::new([const { AtomicUsize::new(0) }; N])
}

async fn lost_update<T: Tool>() {
    let count = counters::<1>();
    let add = async |count: Arc<[AtomicUsize; 1]>| {
        let seen = count[0].load(Relaxed);
        T::pause().await;
        count[0].store(seen + 1, Relaxed);
    };
    all::<T, _>(2, |_| add(count.clone())).await;
    assert_eq!(count[0].load(Relaxed), 2, "planted");
}

/// The flight is removed before its value is stored, so a client that comes between the two loads again.
async fn single_flight<T: Tool>() {
    let cache = counters::<3>();
    let get = async |cache: Arc<[AtomicUsize; 3]>| {
        let [value, flight, loads] = &*cache;
        T::pause().await;
        if value.load(Relaxed) == 0 && flight.swap(1, Relaxed) == 0 {
            loads.fetch_add(1, Relaxed);
            T::pause().await;
            flight.store(0, Relaxed);
            T::pause().await;
            value.store(1, Relaxed);
        }
    };
    all::<T, _>(50, |_| get(cache.clone())).await;
    assert_eq!(cache[2].load(Relaxed), 1, "planted");
}

async fn philosophers<T: Tool>() {
    let forks = Arc::new([const { Mutex::const_new(()) }; 5]);
    let dine = async |forks: Arc<[Mutex<()>; 5]>, seat: usize| {
        // Leaked in a deadlock: freeing it would wake a task of a run that shuttle has ended, which aborts.
        let left = std::mem::ManuallyDrop::new(forks[seat].lock().await);
        T::pause().await;
        drop(forks[(seat + 1) % 5].lock().await);
        drop(std::mem::ManuallyDrop::into_inner(left));
    };
    all::<T, _>(5, |seat| dine(forks.clone(), seat)).await;
}

/// One task must be held up for all of another's 100 steps.
async fn late_start<T: Tool>() {
    let ready = counters::<1>();
    let run = async |ready: Arc<[AtomicUsize; 1]>, is_user: bool| {
        for _ in 0..if is_user { 100 } else { 1 } {
            T::pause().await;
        }
        assert!(ready[0].swap(1, Relaxed) == 1 || !is_user, "planted");
    };
    all::<T, _>(2, |index| run(ready.clone(), index == 1)).await;
}

/// An audit must fall into the one step, out of 40, at which a transfer is half done.
async fn torn_transfer<T: Tool>() {
    let is_torn = counters::<1>();
    let run = async |is_torn: Arc<[AtomicUsize; 1]>, is_auditor: bool| {
        for step in 0..if is_auditor { 1 } else { 40 } {
            if !is_auditor {
                is_torn[0].store(usize::from(step == 30), Relaxed);
            }
            T::pause().await;
        }
        assert!(!is_auditor || is_torn[0].load(Relaxed) == 0, "planted");
    };
    all::<T, _>(2, |index| run(is_torn.clone(), index == 1)).await;
}

async fn crowd<T: Tool>() {
    let count = counters::<1>();
    let add = async |count: Arc<[AtomicUsize; 1]>| _ = count[0].fetch_add(1, Relaxed);
    all::<T, _>(10_000, |_| add(count.clone())).await;
    assert_eq!(count[0].load(Relaxed), 10_000);
}

fn under_shuttle<F: Future<Output = ()> + 'static>(scheduler: impl Scheduler + 'static, program: fn() -> F) {
    let mut config = shuttle::Config::new();
    config.failure_persistence = shuttle::FailurePersistence::None;
    black_box(shuttle::Runner::new(scheduler, config).run(move || shuttle::future::block_on(program())));
}

/// Infinite if `search` passes.
fn milliseconds_to_find(start: &OnceLock<Instant>, search: impl FnOnce()) -> f64 {
    let Err(payload) = catch_unwind(AssertUnwindSafe(search)) else { return f64::INFINITY };
    let time = start.get().unwrap().elapsed().as_secs_f64() * 1e3;
    let text =
        payload.downcast_ref::<String>().map_or_else(|| *payload.downcast_ref::<&str>().unwrap(), |it| it);
    assert!(text.contains("planted") || text.contains("deadlock"), "another failure: {text}");
    time
}

/// `explore` always begins with the same seeds. To give it others, the program does nothing in its first `skipped` runs,
/// and the clock starts in the last of those.
fn time_serrano<F: Future<Output = ()> + Send + 'static>(skipped: usize, program: fn() -> F) -> f64 {
    let (start, runs) = (Arc::new(OnceLock::new()), AtomicUsize::new(0));
    let clock = start.clone();
    let later = move || {
        let run = runs.fetch_add(1, Relaxed) + 1;
        if run == skipped {
            clock.get_or_init(Instant::now);
        }
        async move {
            if run > skipped {
                program().await;
            }
        }
    };
    if skipped == 0 {
        start.get_or_init(Instant::now);
    }
    milliseconds_to_find(&start, || serrano::testing::explore(skipped + MOST_RUNS, later))
}

fn time_shuttle<F: Future<Output = ()> + 'static>(
    scheduler: impl Scheduler + 'static,
    program: fn() -> F,
) -> f64 {
    milliseconds_to_find(&Instant::now().into(), || under_shuttle(scheduler, program))
}

fn compare<A, B>(name: &str, ours: fn() -> A, theirs: fn() -> B)
where
    A: Future<Output = ()> + Send + 'static,
    B: Future<Output = ()> + 'static,
{
    let mut times = [const { Vec::new() }; 4];
    // The first of two like searches warms the caches, whichever tool ran before it.
    let second = |time: &dyn Fn() -> f64| (time(), time()).1;
    for round in 0..ROUNDS {
        times[0].push(second(&|| time_serrano(round as usize * 201, ours)));
        times[1].push(second(&|| time_shuttle(PctScheduler::new_from_seed(round, 2, MOST_RUNS), theirs)));
        times[2].push(second(&|| time_serrano(0, ours)));
        // A search that finds nothing is slow, and once says enough.
        if times[3].last() != Some(&f64::INFINITY) {
            times[3].push(second(&|| time_shuttle(RandomScheduler::new_from_seed(round, MOST_RUNS), theirs)));
        }
    }
    let [ours, pct, usual, random] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    println!(
        "{name:14} serrano {ours:6.3} ms, with its first seeds {usual:6.3}; shuttle PCT {pct:6.3}, random {random:6.3}; \
         ratios {:.2}, {:.2}",
        ours / pct.min(random),
        usual / pct.min(random)
    );
}

fn main() {
    std::panic::set_hook(Box::new(|_| ()));
    compare("lost update", lost_update::<Serrano>, lost_update::<Shuttle>);
    compare("single flight", single_flight::<Serrano>, single_flight::<Shuttle>);
    compare("philosophers", philosophers::<Serrano>, philosophers::<Shuttle>);
    compare("late start", late_start::<Serrano>, late_start::<Shuttle>);
    compare("torn transfer", torn_transfer::<Serrano>, torn_transfer::<Shuttle>);
    let start = Instant::now();
    serrano::testing::explore(100, crowd::<Serrano>);
    println!("10,000 tasks   serrano {:.0} schedules a second", 100.0 / start.elapsed().as_secs_f64());
}
