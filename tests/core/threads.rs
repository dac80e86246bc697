//! The pool's threads, as the operating system sees them.

use crate::common::*;
use crate::programs::fib;
use serrano::{ErrorKind, Policy, Runtime, Waiting};
use std::time::Duration;

const WAITERS: usize = 40;

/// The threads of the process while `WAITERS` tasks wait.
fn threads_while_tasks_wait(rt: &Runtime) -> usize {
    let (all_waiting, release) = (Gate::after(WAITERS), Gate::new());
    rt.run(async |cx| {
        for _ in 0..WAITERS {
            cx.spawn(async {
                all_waiting.open();
                release.wait().await;
            });
        }
        all_waiting.wait().await;
        let threads = os_threads();
        release.open();
        threads
    })
}

#[test]
fn threads_multiply_when_waits_block_and_not_otherwise() {
    in_own_process(&[], || {
        let without_pool = os_threads();
        for setup in every_setup() {
            let rt = setup.builder().build().unwrap();
            let at_rest = os_threads();
            let while_waiting = threads_while_tasks_wait(&rt);
            if setup.waiting == Waiting::Cooperative {
                assert_eq!((while_waiting, rt.stats().peak_threads), (at_rest, setup.workers), "{setup:?}");
            } else {
                assert!(while_waiting >= without_pool + WAITERS, "{setup:?}: {while_waiting}");
                assert!(rt.stats().peak_threads >= WAITERS, "{setup:?}");
            }
            drop(rt);
            // The kernel lists a thread for a moment after it has been joined.
            eventually(|| os_threads() == without_pool);
        }
    });
}

#[test]
fn a_thread_that_cannot_start_is_an_error_and_leaves_none_behind() {
    in_own_process(&[("MALLOC_ARENA_MAX", "1")], || {
        let before = os_threads();
        rlimit::Resource::AS.set(7 << 28, 7 << 28).unwrap();
        let with_large_stacks = |workers| Runtime::builder().workers(workers).stack_size(1 << 29).build();
        assert_eq!(with_large_stacks(8).unwrap_err().kind(), ErrorKind::ThreadStart);
        eventually(|| os_threads() == before);
        assert_eq!(with_large_stacks(2).unwrap().run(|_| fib(10)), 55);
    });
}

/// For each thread whose name starts with `prefix`: whether it is asleep, and how often it has left a core.
fn activity(prefix: &str) -> Vec<(bool, u64)> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
    let read = |status: String| {
        let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
        (status.contains("State:\tS"), counts.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum())
    };
    statuses.filter(|status| status.starts_with(&format!("Name:\t{prefix}"))).map(read).collect()
}

fn context_switches(prefix: &str) -> u64 {
    activity(prefix).iter().map(|(_, switches)| switches).sum()
}

#[test]
fn a_trickle_of_tasks_wakes_only_a_few_of_64_workers() {
    let once_all_sleep = || {
        let mut earlier = Vec::new();
        eventually(|| {
            let now = activity("trickle");
            let is_at_rest = now == earlier && now.iter().all(|&(is_asleep, _)| is_asleep);
            earlier = now;
            is_at_rest
        });
        earlier
    };
    in_own_process(&[], || {
        for &policy in Policy::ALL {
            let rt = Setup::new(64, policy).builder().thread_name("trickle").build().unwrap();
            let before = once_all_sleep();
            for _ in 0..20 {
                assert_eq!(rt.run(|_| async { serrano::future(async { 1 }).await }), 1);
                once_all_sleep();
            }
            let woken =
                before.iter().zip(once_all_sleep()).filter(|(before, after)| *before != after).count();
            // A job has three turns, each of which may pass a wake-up on, and there is the timer's thread.
            assert!((2..=6).contains(&woken), "{policy}: {woken} threads woke");
            drop(rt);
            eventually(|| activity("trickle").is_empty());
        }
    });
}

/// Whether any thread with such a name sleeps with a timeout, which is the fourth argument of `futex`. That finds a
/// periodic wake-up however long its period is.
fn any_has_a_timeout(prefix: &str) -> bool {
    std::fs::read_dir("/proc/self/task").unwrap().flatten().any(|thread| {
        let read = |file| std::fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        read("comm").starts_with(prefix) && read("syscall").split(' ').nth(4).is_some_and(|it| it != "0x0")
    })
}

#[test]
fn an_idle_pool_never_wakes_even_with_a_task_suspended() {
    in_own_process(&[], || {
        let start = |policy| Setup::new(2, policy).builder().thread_name("idler").build().unwrap();
        let pools: Vec<_> = Policy::ALL.iter().copied().map(start).collect();
        let _suspended: Vec<_> = pools.iter().map(|rt| rt.submit(std::future::pending::<()>())).collect();
        pools.iter().for_each(|rt| assert_eq!(rt.run(|_| fib(20)), 6765));
        eventually(|| {
            let (switches, cpu) = (context_switches("idler"), cpu_time::ProcessTime::now());
            std::thread::sleep(Duration::from_millis(1_100));
            switches > 0 && switches == context_switches("idler") && cpu.elapsed() < Duration::from_millis(50)
        });
        assert!(!any_has_a_timeout("idler"), "a thread of an idle pool has set a timer");
    });
}
