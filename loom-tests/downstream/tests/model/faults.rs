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

#[test]
fn no_number_of_yields_hides_a_lost_update() {
    for yields in [1, 2, 3, 20] {
        finds("an update was lost", move || async move {
            let counter = Arc::new(Counter::default());
            let other = counter.clone();
            finish(async {
                spawn(async move { other.add_one_in_two_steps() });
                for _ in 0..yields {
                    serrano::yield_now().await;
                }
                counter.add_one_in_two_steps();
            })
            .await;
            assert_eq!(counter.get(), 2, "an update was lost");
        });
    }
}

#[test]
fn the_closures_of_a_sync_call_race_with_each_other_alone() {
    finds(RACE, || async {
        let cell = Plain::default();
        serrano::sync::join(|| cell.bump(), || cell.bump());
    });
    finds(RACE, || async {
        let cell = Plain::default();
        serrano::par::join(cell.bumping(), cell.bumping()).await;
    });
    model(|| async {
        let cells = [(); 2].map(|()| Plain::default());
        cells.iter().for_each(Plain::bump);
        serrano::sync::scope(|scope| cells.iter().for_each(|cell| scope.spawn(|_| cell.bump())));
        serrano::par::join(cells[0].bumping(), cells[1].bumping()).await;
        assert_eq!(cells.each_ref().map(Plain::get), [3, 3]);
    });
}

#[test]
fn a_blocking_call_races_with_other_tasks_but_not_with_its_caller() {
    let call = |cell: &Plain| {
        let cell = cell.clone();
        serrano::unblock(move || cell.bump())
    };
    finds(RACE, move || async move {
        let cell = Plain::default();
        spawn(cell.bumping());
        call(&cell).await;
    });
    model(move || async move {
        let cell = Plain::default();
        cell.bump();
        call(&cell).await;
        assert_eq!(cell.get(), 2);
    });
}

#[test]
fn a_modelled_mutex_orders_its_holders_and_shows_an_inversion() {
    use serrano::modelled::Mutex;
    async fn nest(outer: Arc<Mutex<()>>, inner: Arc<Mutex<()>>, cell: Plain) {
        let _guards = (outer.lock().await, inner.lock().await);
        cell.bump();
    }
    let program = |is_inverted: bool| async move {
        let (a, b, cell) = (Arc::new(Mutex::new(())), Arc::new(Mutex::new(())), Plain::default());
        spawn(nest(a.clone(), b.clone(), cell.clone()));
        if is_inverted { nest(b, a, cell).await } else { nest(a, b, cell).await }
    };
    model(move || program(false));
    finds("waits for a mutex at tests/model/faults.rs", move || program(true));
}

#[test]
fn a_modelled_channel_delivers_in_every_order_and_reports_a_closed_end() {
    let orders = crate::schedules::outcomes(async || {
        let (sender, mut receiver) = serrano::modelled::channel(1);
        for (sender, letter) in [(sender.clone(), 'a'), (sender, 'b')] {
            spawn(async move { _ = sender.send(letter).await });
        }
        receiver.recv().await
    });
    assert_eq!(orders, [Some('a'), Some('b')]);
    model(|| async {
        let (sender, mut receiver) = serrano::modelled::channel(1);
        spawn(async move { _ = (sender.send(1).await, sender.send(2).await) });
        assert_eq!(
            [receiver.recv().await, receiver.recv().await, receiver.recv().await],
            [Some(1), Some(2), None]
        );
    });
    model(|| async {
        let (sender, _) = serrano::modelled::channel(1);
        assert_eq!(sender.send(7).await.unwrap_err().0, 7);
    });
}
