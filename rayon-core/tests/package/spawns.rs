//! Closures that nobody waits for, and the yields that run them.

use crate::{in_own_process, pool, runtime};
use rayon::Yield;
use std::sync::{Barrier, mpsc};

#[test]
fn a_finish_neither_waits_for_a_spawn_nor_cancels_it() {
    let (runtime, (open, gate), (sender, seen)) = (runtime(2), mpsc::channel(), mpsc::channel());
    runtime.run(|_| {
        serrano::cancellable(async move |canceller| {
            rayon::spawn(move || {
                gate.recv().unwrap();
                sender.send(serrano::is_cancelled()).unwrap();
            });
            canceller.cancel();
        })
    });
    open.send(()).unwrap();
    assert_eq!(seen.recv(), Ok(false));
}

#[test]
fn a_wait_leaves_a_spawn_alone() {
    let (sender, ran) = mpsc::channel();
    let ran = pool(1).install(move || {
        let spawn = move || {
            let sender = sender.clone();
            rayon::spawn(move || sender.send(()).unwrap());
        };
        rayon::join(&spawn, &spawn);
        rayon::scope(|scope| {
            scope.spawn(|_| spawn());
            spawn();
        });
        assert_eq!(ran.try_iter().count(), 0);
        ran
    });
    assert_eq!(ran.iter().count(), 4);
}

#[test]
fn the_only_worker_can_wait_for_its_spawns_by_yielding() {
    assert_eq!((rayon::yield_now(), rayon_core::current_thread_has_pending_tasks()), (None, None));
    pool(1).install(|| {
        let (sender, ran) = mpsc::channel();
        let second_sender = sender.clone();
        rayon::spawn(move || sender.send(1).unwrap());
        rayon::spawn_fifo(move || second_sender.send(2).unwrap());
        assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(true));
        let yields = [rayon::yield_local(), rayon::yield_now(), rayon::yield_now()];
        assert_eq!(yields, [Yield::Executed, Yield::Executed, Yield::Idle].map(Some));
        assert_eq!(ran.try_iter().collect::<Vec<_>>(), [2, 1]);
        assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(false));
    });
}

#[test]
fn a_yield_finds_a_spawn_among_tasks() {
    runtime(1).run(async |cx| {
        let (sender, ran) = mpsc::channel();
        rayon::spawn(move || sender.send(()).unwrap());
        (0..100).for_each(|_| cx.spawn(async {}));
        assert_eq!([rayon::yield_now(), rayon::yield_now()], [Some(Yield::Executed), Some(Yield::Idle)]);
        assert_eq!(ran.try_recv(), Ok(()));
    });
}

#[test]
fn a_yield_runs_what_was_spawned_from_outside() {
    let (pool, (sender, ran), step) = (pool(1), mpsc::channel(), Barrier::new(2));
    let step = &step;
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| {
            step.wait();
            while ran.try_iter().next().is_none() {
                rayon::yield_now();
            }
        });
        step.wait();
        pool.spawn(move || sender.send(()).unwrap());
    });
}

#[test]
fn only_yield_now_takes_from_another_worker() {
    let (step, (sender, ran)) = (Barrier::new(2), mpsc::channel());
    let spawner = || {
        step.wait();
        rayon::spawn(move || sender.send(rayon::current_thread_index()).unwrap());
        step.wait();
        step.wait();
    };
    let yielder = || {
        step.wait();
        step.wait();
        let seen = ([rayon::yield_local(), rayon::yield_now()], rayon::current_thread_index());
        step.wait();
        seen
    };
    let ((), (yields, index)) = pool(2).join(spawner, yielder);
    assert_eq!((yields, ran.recv()), ([Some(Yield::Idle), Some(Yield::Executed)], Ok(index)));
}

#[test]
fn a_panic_with_no_handler_aborts() {
    let output = in_own_process(&[], || {
        rayon::spawn(|| panic!("nobody waits for this"));
        std::thread::sleep(std::time::Duration::from_secs(100));
    });
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains("has no `panic_handler`"), "{said}");
}
