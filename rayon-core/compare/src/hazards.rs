//! Programs that hang or crash on the original, whose waiting workers run whatever they find.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::cell::RefCell;
use std::hint::black_box;
use std::sync::{Barrier, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

/// How long a waiting worker is tempted with unrelated work. Only a pool that resists has to wait this out.
fn temptation() -> Duration {
    Duration::from_millis(std::env::var("TEMPTATION_MS").map_or(300, |text| text.parse().unwrap()))
}

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(threads).stack_size(1 << 20).build().unwrap()
}

#[derive(Default)]
struct Count(Mutex<usize>, Condvar);

impl Count {
    fn raise(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    fn give_time_to_reach(&self, goal: usize) {
        drop(self.1.wait_timeout_while(self.0.lock().unwrap(), temptation(), |count| *count < goal));
    }
}

/// Makes two requests of one pool. Each calls `hold`, which holds something while it calls its argument.
/// The second arrives while the first's worker waits, inside a parallel iterator, for the other worker.
fn two_requests(hold: impl Fn(&dyn Fn()) + Sync) {
    let (pool, all_three, second_started) = (pool(2), Barrier::new(3), Count::default());
    let nested_iterator = || {
        (0..2).into_par_iter().for_each(|item| {
            all_three.wait();
            if item == 1 {
                second_started.give_time_to_reach(1);
            }
        })
    };
    thread::scope(|threads| {
        threads.spawn(|| pool.install(|| hold(&nested_iterator)));
        all_three.wait();
        pool.install(|| {
            second_started.raise();
            hold(&|| ());
        });
    });
}

pub fn mutex() {
    let total = Mutex::new(0);
    two_requests(|work| {
        let mut total = total.lock().unwrap();
        work();
        *total += 1;
    });
    assert_eq!(total.into_inner().unwrap(), 2);
}

pub fn once_cell() {
    let table = OnceLock::new();
    two_requests(|work| _ = table.get_or_init(work));
    assert!(table.get().is_some());
}

pub fn ref_cell() {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    two_requests(|work| SCRATCH.with_borrow_mut(|_| work()));
}

/// Each item has a large frame and waits for a slow pool. The original starts the next item on top of it.
pub fn stack() {
    const ITEMS: usize = 200;
    let (pool, slow_pool, started) = (pool(1), pool(1), Count::default());
    slow_pool.in_place_scope(|slow| {
        slow.spawn(|_| started.give_time_to_reach(ITEMS));
        pool.install(|| {
            (0..ITEMS).into_par_iter().with_max_len(1).for_each(|_| {
                let frame = [0_u8; 32 << 10];
                started.raise();
                slow_pool.install(|| _ = black_box(&frame));
            })
        });
    });
    assert_eq!(started.0.into_inner().unwrap(), ITEMS);
}
