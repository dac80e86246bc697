//! `Builder::wrap_workers`.

use crate::common::*;
use serrano::{ErrorKind, Runtime, Waiting, WorkerThread};
use std::cell::Cell;
use std::sync::{Arc, Mutex};

#[test]
fn wrappers_nest_around_the_whole_life_of_each_worker() {
    let log = Arc::new(Mutex::new(vec![Vec::new(); 3]));
    let logging = |name: &'static str| {
        let log = log.clone();
        move |worker: WorkerThread<'_>| {
            let index = worker.index();
            log.lock().unwrap()[index].push(format!("enter {name}"));
            worker.run();
            log.lock().unwrap()[index].push(format!("leave {name}"));
        }
    };
    watched("wrappers", || {
        let builder =
            Runtime::builder().workers(3).wrap_workers(logging("outer")).wrap_workers(logging("inner"));
        let runtime = builder.build().unwrap();
        assert_eq!(*log.lock().unwrap(), [["enter outer", "enter inner"]; 3]);
        drop(runtime);
    });
    assert_eq!(*log.lock().unwrap(), [["enter outer", "enter inner", "leave inner", "leave outer"]; 3]);
}

/// Needs `threads` threads of a blocking runtime at once, and gives what each task saw.
fn meet<T: Send>(runtime: &Runtime, threads: usize, see: fn() -> T) -> Result<Vec<T>, serrano::Error> {
    let (all, seen) = (Gate::after(threads), Mutex::new(Vec::new()));
    runtime.try_run(|cx| {
        for _ in 0..threads {
            cx.spawn(async {
                seen.lock().unwrap().push(see());
                all.open();
                all.wait().await;
            });
        }
        async {}
    })?;
    Ok(seen.into_inner().unwrap())
}

fn blocking() -> serrano::Builder {
    Runtime::builder().workers(1).waiting(Waiting::Blocking { max_threads: 8 })
}

#[test]
fn spare_threads_are_wrapped_too() {
    thread_local!(static INDEX: Cell<Option<usize>> = const { Cell::new(None) });
    let builder = blocking().wrap_workers(|worker| {
        INDEX.set(Some(worker.index()));
        worker.run();
    });
    let mut seen = watched("spares", || meet(&builder.build().unwrap(), 4, || INDEX.get())).unwrap();
    seen.sort();
    assert_eq!(seen, [0, 1, 2, 3].map(Some));
}

#[test]
fn a_wrapper_that_does_not_call_through_is_a_build_error() {
    type Wrapper = fn(WorkerThread<'_>);
    let mistakes: [(Wrapper, &str); 3] = [
        (|_| fail("no licence"), "panicked: no licence"),
        (|_| {}, "without calling `run`"),
        (|worker| futures::executor::block_on(serrano::finish(async { worker.run() })), "inside a finish"),
    ];
    for (mistake, complaint) in mistakes {
        let left = Gate::after(2);
        let leaving = left.clone();
        let builder = Runtime::builder().workers(3).wrap_workers(move |worker| {
            if worker.index() == 1 {
                return mistake(worker);
            }
            worker.run();
            leaving.open();
        });
        let error = watched(complaint, || builder.build()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ThreadStart);
        assert!(error.to_string().contains("worker 1") && error.to_string().contains(complaint), "{error}");
        assert!(left.is_open(), "the other workers were not joined");
    }
}

#[test]
fn a_wrapper_that_fails_on_a_spare_fails_the_job_that_needs_it() {
    let builder =
        blocking().wrap_workers(|worker| if worker.index() < 2 { worker.run() } else { fail("full") });
    watched("spares", || {
        let runtime = builder.build().unwrap();
        let error = meet(&runtime, 4, || ()).unwrap_err();
        assert!(error.kind() == ErrorKind::ThreadStart && error.to_string().contains("full"), "{error}");
        assert_eq!(runtime.run(|_| async { 1 }), 1);
    });
}

#[test]
fn a_wrapper_that_panics_after_the_work_does_not_hold_up_shutdown() {
    let drops = DropCounter::new();
    let counter = drops.clone();
    let builder = Runtime::builder().workers(2).wrap_workers(move |worker| {
        let _token = counter.token();
        worker.run();
        fail("late");
    });
    watched("late", || assert_eq!(builder.build().unwrap().run(|_| async { 1 }), 1));
    drops.assert_all_dropped();
}
