//! rayon's global pool is serrano's default pool.

use crate::{passes_in_own_process, pool, thread_name};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use serrano::{ErrorKind, Runtime, RuntimeHandle};
use std::sync::mpsc;
use std::thread;

#[test]
fn tasks_and_iterators_share_their_threads() {
    let workers = rayon::broadcast(|_| thread::current().id());
    assert!(workers.contains(&serrano::run(|_| async { thread::current().id() })));
    assert!((0..100).into_par_iter().all(|_| workers.contains(&thread::current().id())));
}

#[test]
fn serrano_may_build_it() {
    passes_in_own_process(&[], || {
        Runtime::builder().workers(3).thread_name("first").build_global().unwrap();
        assert_eq!(rayon::broadcast(|_| thread_name()), ["first-0", "first-1", "first-2"]);
        assert!(ThreadPoolBuilder::new().build_global().is_err());
    });
}

#[test]
fn rayon_may_build_it_even_after_a_failure() {
    passes_in_own_process(&[], || {
        let refusing = ThreadPoolBuilder::new().spawn_handler(|_| Err(std::io::Error::other("no threads")));
        assert_eq!(refusing.build_global().unwrap_err().to_string(), "no threads");
        ThreadPoolBuilder::new().num_threads(3).thread_name(|_| "second".into()).build_global().unwrap();
        assert_eq!(serrano::run(|_| async { thread_name() }), "second");
        assert_eq!(RuntimeHandle::current().workers(), 3);
        assert_eq!(Runtime::builder().build_global().unwrap_err().kind(), ErrorKind::AlreadyStarted);
    });
}

#[test]
fn the_variables_size_it_whoever_starts_it() {
    let cores = thread::available_parallelism().unwrap().to_string();
    for variables in [
        &[("RAYON_NUM_THREADS", "5"), ("EXPECTED", "5")][..],
        &[("RAYON_NUM_THREADS", "5"), ("RAYON_RS_NUM_CPUS", "7"), ("EXPECTED", "5")],
        &[("RAYON_NUM_THREADS", "many"), ("RAYON_RS_NUM_CPUS", "7"), ("EXPECTED", "7")],
        &[("RAYON_NUM_THREADS", "0"), ("RAYON_RS_NUM_CPUS", "7"), ("EXPECTED", &cores)],
        &[("RAYON_NUM_THREADS", "5"), ("SERRANO_WORKERS", "3"), ("EXPECTED", "3")],
    ] {
        passes_in_own_process(variables, || {
            let sizes = [
                RuntimeHandle::current().workers(),
                rayon::current_num_threads(),
                pool(0).current_num_threads(),
            ];
            assert_eq!(sizes, [std::env::var("EXPECTED").unwrap().parse().unwrap(); 3]);
        });
    }
}

#[test]
fn rust_min_stack_enlarges_the_stacks() {
    passes_in_own_process(&[("RUST_MIN_STACK", "100000000")], || {
        let large_frame = || _ = std::hint::black_box(&[std::hint::black_box(0_u8); 16 << 20]);
        rayon::scope(|_| large_frame());
        pool(1).install(large_frame);
    });
}

#[test]
fn the_main_thread_may_be_its_only_worker() {
    passes_in_own_process(&[], || {
        ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
        let here = thread::current().id();
        assert!((0..100).into_par_iter().all(|_| thread::current().id() == here));
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || sender.send(rayon::current_thread_index()).unwrap());
        assert_eq!(rayon::yield_local(), Some(rayon::Yield::Executed));
        assert_eq!(receiver.try_recv(), Ok(Some(0)));
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || sender.send(()).unwrap());
        assert_eq!(rayon::broadcast(|_| thread::current().id()), [here]);
        assert_eq!(receiver.try_recv(), Ok(()));
    });
}
