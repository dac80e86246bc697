//! The default pool, which each test gets fresh in a process of its own, and the pool in force.

use crate::common::*;
use serrano::{ErrorKind, Runtime, RuntimeHandle};

fn thread_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

#[test]
fn the_default_pool_can_be_set_up_once() {
    in_own_process(&[], || {
        Runtime::builder().workers(3).thread_name("mine").build_global().unwrap();
        assert!(serrano::run(async |_| thread_name()).starts_with("mine-"));
        serrano::run(async |cx| (0..5).for_each(|_| cx.spawn(async {})));
        let pool = RuntimeHandle::current();
        assert_eq!((pool.workers(), pool.stats().tasks), (3, 5));
        assert_eq!(Runtime::builder().build_global().unwrap_err().kind(), ErrorKind::AlreadyStarted);
    });
}

#[test]
fn a_failed_start_can_be_tried_again() {
    in_own_process(&[("SERRANO_WORKERS", "many")], || {
        assert!(panic_message(|| serrano::run(async |_| ())).contains("SERRANO_WORKERS"));
        assert_eq!(Runtime::builder().workers(0).build_global().unwrap_err().kind(), ErrorKind::Config);
        Runtime::builder().workers(1).build_global().unwrap();
        assert_eq!(serrano::sync::join(|| 1, || 2), (1, 2));
    });
}

#[test]
fn a_task_finds_its_own_runtime_in_force() {
    everywhere(|runtime, depth| {
        let workers = || RuntimeHandle::current().workers();
        let seen = depth.run(runtime, |_| async {
            (workers(), serrano::sync::join(workers, workers), serrano::unblock(workers).await)
        });
        let expected = runtime.workers();
        assert_eq!(seen, (expected, (expected, expected), expected));
    });
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_child_of_fork_gets_a_fresh_default_pool_and_is_refused_an_inherited_runtime() {
    fn in_child(check: impl FnOnce()) {
        // SAFETY: the child runs `check` and exits. glibc keeps its allocator and threads usable there.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(120);
                libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(check)).is_err().into());
            }
            libc::waitpid(child, &raw mut status, 0);
            assert_eq!(status, 0);
        }
    }
    in_own_process(&[], || {
        Runtime::builder().workers(1).thread_name("mine").build_global().unwrap();
        let inherited = Runtime::builder().workers(1).build().unwrap();
        let use_default = || assert_eq!(serrano::run(async |_| thread_name()), "mine-0");
        use_default();
        in_child(|| {
            use_default();
            assert!(panic_message(|| inherited.run(async |_| ())).contains("built before `fork()`"));
            drop(inherited);
            in_child(use_default);
        });
    });
}
