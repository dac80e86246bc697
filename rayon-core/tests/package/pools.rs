//! Pools that the user builds, and their threads.

use crate::pool;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;

#[test]
fn a_dropped_pool_runs_what_was_spawned_and_then_its_threads_end() {
    let (mut threads, (open, gate), (sender, ran)) = (Vec::new(), mpsc::channel(), mpsc::channel());
    let pool = ThreadPoolBuilder::new().num_threads(3).spawn_handler(|worker| {
        threads.push(thread::spawn(|| worker.run()));
        Ok(())
    });
    pool.build().unwrap().spawn(move || {
        gate.recv().unwrap();
        rayon::spawn_broadcast(move |_| sender.send(serrano::is_cancelled()).unwrap());
    });
    open.send(()).unwrap();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(ran.try_iter().collect::<Vec<_>>(), [false; 3]);
}

#[test]
fn the_start_and_exit_handlers_are_on_a_worker_and_may_call_rayon() {
    let (sender, seen) = mpsc::channel();
    let handler = move |index| {
        let sum: u32 = (1..=100).into_par_iter().sum();
        let mut spawned = false;
        rayon::scope(|scope| scope.spawn(|_| spawned = true));
        let is_itself = rayon::current_thread_index() == Some(index);
        sender.send((is_itself, rayon::current_num_threads(), sum, spawned)).unwrap();
    };
    let builder =
        ThreadPoolBuilder::new().num_threads(3).start_handler(handler.clone()).exit_handler(handler);
    builder.build_scoped(|worker| worker.run(), |_| ()).unwrap();
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), [(true, 3, 5050, true); 6]);
}

#[test]
fn the_body_of_an_in_place_scope_stays_with_its_own_pool() {
    let (outer, inner) = (pool(3), pool(5));
    let place = || (outer.current_thread_index().is_some(), inner.current_thread_index().is_some());
    let mut spawned = None;
    let body = outer.install(|| {
        inner.in_place_scope(|scope| {
            scope.spawn(|_| spawned = Some(place()));
            (place(), rayon::join(place, rayon::current_num_threads))
        })
    });
    assert_eq!((body, spawned), (((true, false), ((true, false), 3)), Some((false, true))));
}

#[test]
fn a_caller_outside_the_pool_never_runs_a_closure() {
    let (pool, indices) = (pool(1), Mutex::new(Vec::new()));
    let note = || indices.lock().unwrap().push(pool.current_thread_index());
    for _ in 0..200 {
        pool.in_place_scope(|scope| scope.spawn(|_| note()));
        pool.join(note, note);
    }
    assert_eq!(indices.into_inner().unwrap(), [Some(0); 600]);
}

#[test]
fn the_building_thread_works_inside_its_calls() {
    let test = || {
        let pool = ThreadPoolBuilder::new().num_threads(2).use_current_thread().build().unwrap();
        let both = Barrier::new(2);
        let index = || {
            both.wait();
            pool.current_thread_index()
        };
        assert_eq!(rayon::join(index, index), (Some(0), Some(1)));
        assert_eq!(pool.install(|| thread::current().id()), thread::current().id());
        assert_eq!(pool.broadcast(|_| index()), [Some(0), Some(1)]);
        assert_eq!(crate::pool(1).install(|| pool.broadcast(|_| index())), [Some(0), Some(1)]);
        drop(pool);
        let mut sum = 0;
        rayon::scope(|scope| scope.spawn(|_| sum = (1..=100).into_par_iter().sum()));
        assert_eq!((sum, rayon::current_num_threads()), (5050, 2));
    };
    thread::spawn(test).join().unwrap();
}

#[test]
fn a_worker_cannot_join_a_second_pool() {
    let build = || ThreadPoolBuilder::new().use_current_thread().build().unwrap_err().to_string();
    assert!(pool(1).install(build).contains("already works for a pool"));
}

#[test]
#[expect(deprecated)]
fn breadth_first_starts_the_oldest_spawn_first() {
    let (sender, order) = mpsc::channel();
    ThreadPoolBuilder::new().num_threads(1).breadth_first().build().unwrap().install(move || {
        for number in 0..5 {
            let sender = sender.clone();
            rayon::spawn(move || sender.send(number).unwrap());
        }
    });
    assert!(order.iter().eq(0..5));
}
