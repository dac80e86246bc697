//! What rayon's closures see of the task that called them.

use crate::{pool, runtime, thread_name};
use rayon::prelude::*;
use serrano::TaskLocal;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, mpsc};

/// Calls `look` from every kind of closure that the caller waits for, on a pool of two, and returns what it saw.
fn from_awaited_closures<T: Send>(look: impl Fn() -> T + Sync) -> Vec<T> {
    let (sender, seen) = mpsc::channel();
    let both_workers = Barrier::new(2);
    let note = || sender.send(look()).unwrap();
    let meet_and_note = || {
        both_workers.wait();
        note();
    };
    rayon::join(meet_and_note, meet_and_note);
    (0..2).into_par_iter().for_each(|_| meet_and_note());
    rayon::scope(|scope| (0..2).for_each(|_| scope.spawn(|_| meet_and_note())));
    rayon::scope_fifo(|scope| (0..2).for_each(|_| scope.spawn_fifo(|_| meet_and_note())));
    rayon::broadcast(|_| note());
    let seen: Vec<T> = seen.try_iter().collect();
    assert_eq!(seen.len(), 10);
    seen
}

/// The same for another pool, and for the closures that nobody waits for.
fn from_other_closures<T: Send + 'static>(look: fn() -> T) -> Vec<T> {
    let (sender, seen) = mpsc::channel();
    let note = move || sender.send(look()).unwrap();
    pool(1).install(note.clone());
    pool(1).in_place_scope(|scope| scope.spawn(|_| note()));
    rayon::spawn(note.clone());
    rayon::spawn_fifo(note.clone());
    rayon::spawn_broadcast(move |_| note());
    rayon::broadcast(|_| ());
    let seen: Vec<T> = seen.iter().collect();
    assert_eq!(seen.len(), 6);
    seen
}

#[test]
fn a_task_calls_into_its_own_runtime() {
    let seen =
        runtime(2).run(async |_| from_awaited_closures(|| (thread_name(), rayon::current_thread_index())));
    assert!(seen.iter().all(|(name, index)| *name == format!("own-{}", index.unwrap())), "{seen:?}");
    assert_eq!(runtime(5).run(async |_| rayon::current_num_threads()), 5);
}

#[test]
fn a_closure_starts_tasks_in_its_own_pool() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).thread_name(|_| "mine".into()).build().unwrap();
    let job = pool.install(|| serrano::RuntimeHandle::current().submit(async { thread_name() }));
    assert_eq!(serrano::run(|_| job).unwrap(), "mine");
}

#[test]
fn a_tokio_handler_awaits_rayon_code_and_its_thread_stays_free() {
    let runtime = runtime(2);
    let (open, gate) = mpsc::channel();
    let job = runtime.handle().submit(async move {
        gate.recv().unwrap();
        (1..=100).into_par_iter().sum::<u32>()
    });
    let sum = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        tokio::spawn(async move { open.send(()).unwrap() });
        job.await.unwrap()
    });
    assert_eq!(sum, 5050);
}

static REQUEST: TaskLocal<u32> = TaskLocal::new();

#[test]
fn task_locals_reach_every_closure() {
    let look = || REQUEST.try_with(|id| *id);
    let seen = runtime(2).run(|_| {
        REQUEST.scope(7, async move { [from_awaited_closures(look), from_other_closures(look)].concat() })
    });
    assert_eq!(seen, [Some(7); 16]);
    assert_eq!(REQUEST.sync_scope(8, || rayon::join(look, look)), (Some(8), Some(8)));
}

#[test]
fn each_fifo_closure_keeps_the_task_locals_of_its_own_spawn() {
    let (sender, seen) = mpsc::channel();
    let note = move |number| sender.send((number, REQUEST.try_with(|id| *id))).unwrap();
    pool(1).install(move || {
        rayon::scope_fifo(|scope| {
            scope.spawn_fifo(|_| note(0));
            REQUEST.sync_scope(1, || scope.spawn_fifo(|_| note(1)));
        });
        let second_note = note.clone();
        REQUEST.sync_scope(2, || rayon::spawn_fifo(move || note(2)));
        rayon::spawn_fifo(move || second_note(3));
    });
    assert_eq!(seen.iter().collect::<Vec<_>>(), [(0, None), (1, Some(1)), (2, Some(2)), (3, None)]);
}

#[test]
fn spans_reach_every_closure() {
    let look = || tracing::Span::current().metadata().map(|span| span.name());
    let seen = tracing::subscriber::with_default(tracing_subscriber::registry(), || {
        runtime(2).run(async |_| {
            let _span = tracing::info_span!("request").entered();
            [from_awaited_closures(look), from_other_closures(look)].concat()
        })
    });
    assert_eq!(seen, [Some("request"); 16]);
}

#[test]
fn a_cancellation_shows_in_the_closures_and_skips_none() {
    let (sender, seen) = mpsc::channel();
    runtime(2).run(|_| {
        serrano::cancellable(async move |canceller| {
            sender.send(from_awaited_closures(serrano::is_cancelled)).unwrap();
            canceller.cancel();
            sender.send(from_awaited_closures(serrano::is_cancelled)).unwrap();
        })
    });
    assert_eq!(seen.iter().collect::<Vec<_>>(), [[false; 10], [true; 10]]);
}

#[test]
fn dropping_a_runtime_skips_no_closure() {
    let (runtime, ran) = (runtime(2), Arc::new(AtomicUsize::new(0)));
    let (started, has_started) = mpsc::channel();
    let _job = runtime.submit({
        let ran = ran.clone();
        async move {
            let count = move || _ = ran.fetch_add(1, Relaxed);
            (0..10).for_each(|_| rayon::spawn(count.clone()));
            started.send(()).unwrap();
            while !serrano::is_cancelled() {
                std::thread::yield_now();
            }
            from_awaited_closures(&count);
            (0..10).for_each(|_| rayon::spawn(count.clone()));
            rayon::spawn_broadcast(move |_| count());
        }
    });
    has_started.recv().unwrap();
    drop(runtime);
    assert_eq!(ran.load(Relaxed), 32);
}
