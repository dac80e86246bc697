//! Each construct orders what it promises to, and nothing else.

use crate::{Plain, RACE, finds};
use serrano::{Actor, Control, Isolated, Mode, Phaser};
use serrano::{finish, fork, future, isolated_global, join, model, promise, spawn};
use std::sync::Arc;

#[test]
fn a_child_comes_after_its_start_and_before_the_end_of_its_finish() {
    model(|| async {
        let cell = Plain::default();
        cell.bump();
        let grandchild = cell.bumping();
        finish(fork(async { spawn(grandchild) })).await;
        assert_eq!(cell.get(), 2);
    });
}

#[test]
fn a_child_is_not_ordered_with_the_rest_of_its_parent() {
    finds(RACE, || async {
        let cell = Plain::default();
        spawn(cell.bumping());
        cell.bump();
    });
}

#[test]
fn a_finish_does_not_order_a_task_outside_it() {
    finds(RACE, || async {
        let cell = Plain::default();
        spawn(cell.bumping());
        finish(async { spawn(async {}) }).await;
        cell.bump();
    });
}

#[test]
fn the_tasks_of_a_dropped_finish_come_before_the_end_of_the_next() {
    struct OnDrop(Plain);
    impl Drop for OnDrop {
        fn drop(&mut self) {
            self.0.bump();
        }
    }
    model(|| async {
        let cell = Plain::default();
        let held = OnDrop(cell.clone());
        let task = async move { (held, std::future::pending::<()>().await).1 };
        finish(async {
            let mut dropped = std::pin::pin!(finish(async { spawn(task) }));
            let mut unwoken = std::task::Context::from_waker(std::task::Waker::noop());
            assert!(dropped.as_mut().poll(&mut unwoken).is_pending());
        })
        .await;
        assert_eq!(cell.get(), 1);
    });
}

#[test]
fn a_handle_orders_its_task() {
    model(|| async {
        let cell = Plain::default();
        future(cell.bumping()).await;
        future(cell.bumping()).shared().get().await;
        assert_eq!(cell.get(), 2);
    });
}

#[test]
fn a_handle_does_not_order_the_children_of_its_task() {
    finds(RACE, || async {
        let cell = Plain::default();
        let grandchild = cell.bumping();
        future(async { spawn(grandchild) }).await;
        cell.bump();
    });
}

#[test]
fn a_join_orders_both_branches_with_their_parent() {
    model(|| async {
        let (left, right) = (Plain::default(), Plain::default());
        left.bump();
        join(left.bumping(), right.bumping()).await;
        assert_eq!((left.get(), right.get()), (2, 1));
    });
}

#[test]
fn the_branches_of_a_join_are_not_ordered() {
    finds(RACE, || async {
        let cell = Plain::default();
        join(cell.bumping(), cell.bumping()).await;
    });
}

#[test]
fn a_loan_comes_back_after_its_borrowers() {
    model(|| async {
        let cell = serrano::lend(Plain::default(), |cx, cell| cx.spawn(async { cell.bump() })).await;
        assert_eq!(cell.get(), 1);
    });
}

#[test]
fn a_promise_does_not_order_what_follows_its_put() {
    finds(RACE, || async {
        let (cell, (done, is_done)) = (Plain::default(), promise());
        let too_late = cell.bumping();
        spawn(async move {
            done.put(());
            too_late.await;
        });
        is_done.get().await;
        cell.bump();
    });
}

#[test]
fn two_readers_of_a_promise_are_not_ordered() {
    finds(RACE, || async {
        let (cell, (done, is_done)) = (Plain::default(), promise());
        done.put(());
        let (early, reader) = (cell.bumping(), is_done.clone());
        spawn(async move { (early.await, reader.get().await).0 });
        let late = cell.bumping();
        spawn(async move { (is_done.get().await, late.await).1 });
    });
}

/// Each task writes its own cell, and reads the other's, either after the wait or already after the signal.
async fn swap_through_a_phaser(waits: bool) {
    let (cells, phaser) = ([Plain::default(), Plain::default()], Phaser::new());
    for own in 0..2 {
        let (cells, mut phaser) = (cells.clone(), phaser.register(Mode::SignalWait));
        spawn(async move {
            cells[own].bump();
            phaser.signal();
            if waits {
                phaser.wait().await;
            }
            let other = cells[1 - own].get();
            assert!(other == 1 || !waits);
        });
    }
}

#[test]
fn a_phase_orders_its_signals_before_its_waits() {
    model(|| swap_through_a_phaser(true));
}

#[test]
fn a_signal_alone_orders_nothing() {
    finds(RACE, || swap_through_a_phaser(false));
}

#[test]
fn sections_on_one_object_are_ordered() {
    model(|| async {
        let (cell, object) = (Plain::default(), Arc::new(Isolated::new(())));
        let [a, b, c] = [(); 3].map(|()| (cell.clone(), object.clone()));
        finish(async {
            spawn(async move { a.1.with(|()| a.0.bump()).await });
            spawn(async move { b.1.read(|()| b.0.bump()).await });
            spawn(async move { isolated_global(|_| c.0.bump()).await });
        })
        .await;
        assert_eq!(cell.get(), 3);
    });
}

#[test]
fn sections_on_different_objects_are_not_ordered() {
    finds(RACE, || async {
        let cell = Plain::default();
        for cell in [cell.clone(), cell] {
            spawn(async move { Isolated::new(()).with(|()| cell.bump()).await });
        }
    });
}

#[test]
fn sections_that_only_read_are_not_ordered() {
    finds(RACE, || async {
        let shared = (Plain::default(), Arc::new(Isolated::new(())));
        for (cell, object) in [shared.clone(), shared] {
            spawn(async move { object.read(|()| cell.bump()).await });
        }
    });
}

#[test]
fn the_iterations_of_a_loop_are_not_ordered() {
    finds(RACE, || async {
        let cell = Plain::default();
        serrano::forall(0..2, move |_: usize| cell.bump()).await;
    });
}

#[test]
fn a_loop_comes_before_what_follows_it() {
    model(|| async {
        let cells = [(); 3].map(|()| Plain::default());
        let shared = cells.clone();
        serrano::forall(0..3, move |index: usize| shared[index].bump()).await;
        assert_eq!(cells.each_ref().map(Plain::get), [1; 3]);
    });
}

#[test]
fn the_items_of_an_iterator_are_not_ordered() {
    use serrano::prelude::*;
    finds(RACE, || async {
        let cell = Plain::default();
        (0..2).into_par().for_each(|_| cell.bump()).await;
    });
    finds(RACE, || async {
        let cell = Plain::default();
        serrano::sync::forall(0..2, |_| cell.bump());
    });
}

#[test]
fn an_iterator_comes_after_what_precedes_it_and_before_what_follows() {
    use serrano::prelude::*;
    model(|| async {
        let cells = [(); 3].map(|()| Plain::default());
        cells.iter().for_each(Plain::bump);
        cells.par().for_each(Plain::bump).await;
        assert_eq!(cells.each_ref().map(Plain::get), [2; 3]);
    });
    // The threads that are held must also run the items of the inner loops.
    model(|| async {
        let sums = (1..3).into_par().map(|n| (0..n).into_par().map(|m| n + m).sum::<u32>().wait());
        assert_eq!(sums.collect::<Vec<_>>().await, [1, 5]);
    });
}

#[test]
fn a_state_that_a_loop_uses_again_is_ordered_and_its_items_still_are_not() {
    model(|| async {
        let states =
            serrano::forall_with(0..3, Plain::default, |state: &mut Plain, _: u32| state.bump()).await;
        assert_eq!(states.iter().map(Plain::get).sum::<usize>(), 3);
    });
    finds(RACE, || async {
        let cell = Plain::default();
        serrano::sync::forall_with(0..2, || 0, |_, _| cell.bump());
    });
}

#[test]
fn a_handler_comes_after_the_send_and_before_the_answer() {
    struct Bumper(Plain);
    impl Actor for Bumper {
        type Message = serrano::Reply<()>;

        async fn handle(&mut self, reply: Self::Message, _: &mut Control<Self::Message>) {
            self.0.bump();
            reply.send(());
        }
    }
    model(|| async {
        let cell = Plain::default();
        let actor = serrano::start(Bumper(cell.clone()));
        cell.bump();
        actor.ask(|reply| reply).await.unwrap();
        assert_eq!(cell.get(), 2);
    });
}

#[test]
fn every_task_of_a_job_comes_before_the_end_of_the_wait_for_it() {
    let runtime = || serrano::Runtime::builder().build().unwrap();
    model(move || async move {
        let cell = Plain::default();
        serrano::run(async |_| spawn(cell.bumping()));
        let task = cell.bumping();
        runtime().submit(async { spawn(task) }).await.unwrap();
        assert_eq!(cell.get(), 2);
    });
    model(move || async move {
        let (cell, runtime) = (Plain::default(), runtime());
        runtime.install(|| spawn(cell.bumping()));
        let _job = runtime.submit(cell.bumping());
        drop(runtime);
        cell.bump();
    });
}

#[test]
fn a_job_is_not_ordered_with_other_tasks() {
    finds(RACE, || async {
        let cell = Plain::default();
        spawn(cell.bumping());
        serrano::run(|_| cell.bumping());
    });
    finds(RACE, || async {
        let cell = Plain::default();
        let _job = serrano::RuntimeHandle::current().submit(cell.bumping());
        cell.bump();
    });
    finds("the root task waits for a job at tests/model", || async {
        serrano::run(|_| std::future::pending::<()>())
    });
}

#[test]
fn the_parts_of_a_long_sort_are_not_ordered() {
    finds(RACE, || async {
        let cell = Plain::default();
        serrano::sync::sort_by_key(&mut Vec::from_iter(0..5000), |&n| (cell.bump(), n));
    });
}

/// The flag is relaxed, so the task would wait for ever if the wake did not make it visible.
#[test]
fn a_wake_comes_before_the_next_poll() {
    model(|| async {
        let flag = Arc::new(serrano_downstream::Counter::default());
        let mut setter = Some(flag.clone());
        std::future::poll_fn(|cx| {
            if let Some(flag) = setter.take() {
                let waker = cx.waker().clone();
                spawn(async move {
                    flag.add_one();
                    waker.wake();
                });
            }
            if flag.get() == 1 { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
    });
}
