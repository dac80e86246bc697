//! A lost update, an unsynchronised cell and a promise cycle, between two tasks and between any two of eight.

use crate::{Plain, RACE, finds};
use serrano::{finish, model, promise, spawn};
use serrano_downstream::Counter;
use std::sync::Arc;

/// How many tasks there are, and which two of them matter.
#[derive(Clone, Copy)]
struct Crowd {
    tasks: usize,
    pair: (usize, usize),
}

fn crowds() -> impl Iterator<Item = Crowd> {
    let pairs = |tasks| (0..tasks).flat_map(move |b| (0..b).map(move |a| Crowd { tasks, pair: (a, b) }));
    pairs(2).chain(pairs(8))
}

impl Crowd {
    async fn run(
        self,
        a: impl Future<Output = ()> + Send + 'static,
        b: impl Future<Output = ()> + Send + 'static,
    ) {
        finish(async {
            (0..self.pair.0).for_each(|_| spawn(async {}));
            spawn(a);
            (self.pair.0 + 1..self.pair.1).for_each(|_| spawn(async {}));
            spawn(b);
            (self.pair.1 + 1..self.tasks).for_each(|_| spawn(async {}));
        })
        .await;
    }
}

async fn count_twice(crowd: Crowd, add: fn(&Counter)) {
    let counter = Arc::new(Counter::default());
    let task = |counter: Arc<Counter>| async move { add(&counter) };
    crowd.run(task(counter.clone()), task(counter.clone())).await;
    assert_eq!(counter.get(), 2, "an update was lost");
}

#[test]
fn a_lost_update_is_found() {
    for crowd in crowds() {
        finds("an update was lost", move || count_twice(crowd, Counter::add_one_in_two_steps));
    }
}

#[test]
fn atomic_updates_pass() {
    crowds().for_each(|crowd| model(move || count_twice(crowd, Counter::add_one)));
}

#[test]
fn atomic_updates_by_all_of_eight_tasks_pass() {
    model(|| async {
        let counter = Arc::new(Counter::default());
        finish(async {
            vec![counter.clone(); 8].into_iter().for_each(|each| spawn(async move { each.add_one() }))
        })
        .await;
        assert_eq!(counter.get(), 8);
    });
}

#[test]
fn an_unsynchronised_cell_is_found() {
    for crowd in crowds() {
        finds(RACE, move || {
            let cell = Plain::default();
            crowd.run(cell.bumping(), cell.bumping())
        });
    }
}

#[test]
fn a_cell_that_is_handed_over_by_a_promise_passes() {
    for crowd in crowds() {
        model(move || async move {
            let (cell, (done, is_done)) = (Plain::default(), promise());
            let (earlier, later) = (cell.bumping(), cell.bumping());
            let reader = async move {
                is_done.get().await;
                later.await;
            };
            crowd.run(reader, async move { done.put(earlier.await) }).await;
            assert_eq!(cell.get(), 2);
        });
    }
}

async fn exchange(crowd: Crowd, both_wait_first: bool) {
    let ((put_a, a), (put_b, b)) = (promise::<u32>(), promise());
    let first = async move { put_b.put(a.get().await + 1) };
    let second = async move {
        if both_wait_first {
            b.get().await;
        }
        put_a.put(1);
        assert_eq!(*b.get().await, 2);
    };
    crowd.run(first, second).await;
}

#[test]
fn a_promise_cycle_is_found() {
    crowds().for_each(|crowd| finds("deadlock: every task is waiting", move || exchange(crowd, true)));
}

#[test]
fn a_promise_chain_passes() {
    crowds().for_each(|crowd| model(move || exchange(crowd, false)));
}

#[test]
fn a_deadlock_names_the_tasks_and_what_they_wait_for() {
    let crowd = Crowd { tasks: 2, pair: (0, 1) };
    for line in
        ["the root task waits for the tasks of a finish", "started at tests/model/faults.rs", "for a promise"]
    {
        finds(line, move || exchange(crowd, true));
    }
}

#[test]
fn a_race_between_cousins_is_found() {
    finds(RACE, || async {
        let cell = Plain::default();
        for _ in 0..2 {
            let grandchild = cell.bumping();
            spawn(async {
                (0..2).for_each(|_| spawn(async {}));
                spawn(grandchild);
            });
        }
    });
}
