//! Tasks borrow what outlives `run`, and what `lend` owns. `src/compile_fail.rs` has what must not compile.

#[path = "../../examples/quicksort/sort.rs"]
mod sort;

use crate::common::*;
use crate::programs::{stuck, woken_from_outside};
use futures::executor::block_on;
use futures::poll;
use serrano::{Cx, finish, yield_now};
use std::pin::pin;

fn assert_sorts(count: usize, sort: impl Fn(&mut [u32])) {
    let mut numbers: Vec<u32> = sort::random_numbers(1).take(count).collect();
    let mut expected = numbers.clone();
    expected.sort_unstable();
    sort(&mut numbers);
    assert!(numbers == expected);
}

#[test]
fn the_branches_of_a_join_borrow_parts_of_the_callers_slice() {
    each_runtime(|rt| assert_sorts(sized(10_000, 20), |numbers| rt.run(|cx| sort::quicksort(cx, numbers))));
}

#[test]
fn quicksort_copes_with_sorted_reversed_and_equal_items() {
    let count = sized(50_000, 20);
    Setup::new(2, serrano::Policy::Adaptive).check(|rt| {
        for mut items in [(0..count).collect(), (0..count).rev().collect(), vec![7; count]] {
            rt.run(|cx| sort::quicksort(cx, &mut items));
            assert!(items.is_sorted());
        }
        assert!(rt.stats().tasks < 1_000, "the partitions are unbalanced");
    });
}

#[test]
fn lend_hands_a_tasks_own_data_to_its_children_and_back() {
    everywhere(|rt, depth| {
        let offset = &100;
        let squares = depth.run(rt, async |cx| {
            cx.lend(vec![0; 20], |scoped, slots| {
                for (index, slot) in slots.iter_mut().enumerate() {
                    scoped.spawn(async move {
                        yield_now().await;
                        *slot = index * index + offset;
                    });
                }
            })
            .await
        });
        assert_eq!(squares, (0..20).map(|index| index * index + 100).collect::<Vec<_>>());
    });
}

#[test]
fn a_loan_may_be_lent_again_at_every_level() {
    #[serrano::task]
    async fn mergesort<'env>(cx: Cx<'env>, numbers: &'env mut [u32]) {
        if numbers.len() > 1 {
            let halves_sorted = cx.lend(numbers, |scoped, numbers| {
                let (low, high) = numbers.split_at_mut(numbers.len() / 2);
                scoped.spawn(mergesort(*scoped, low));
                scoped.spawn(mergesort(*scoped, high));
            });
            halves_sorted.await.sort();
        }
    }
    each_cooperative_runtime(|rt| assert_sorts(sized(2_000, 8), |all| rt.run(|cx| mergesort(cx, all))));
}

#[test]
fn run_waits_for_the_tasks_of_a_forgotten_finish_or_join() {
    each_cooperative_runtime(|rt| {
        for depth in DEPTHS {
            let (mut by_task, mut by_branch, forgotten) = (0, 0, &Gate::new());
            let write = async |slot: &mut u8| {
                forgotten.wait().await;
                woken_from_outside().await;
                *slot = 1;
            };
            let (task, branch) = (write(&mut by_task), write(&mut by_branch));
            depth.run(rt, async |cx| {
                let mut scope = Box::pin(finish(async move { cx.spawn(task) }));
                let mut both = Box::pin(cx.join(async {}, branch));
                assert!(poll!(&mut scope).is_pending() && poll!(&mut both).is_pending());
                std::mem::forget((scope, both));
                forgotten.open();
            });
            assert_eq!((by_task, by_branch), (1, 1));
        }
    });
}

#[test]
fn the_data_of_a_dropped_lend_outlives_a_task_that_is_still_running() {
    each_parallel_runtime(|rt| {
        let (running, abandoned, drops) = (&Gate::new(), &Gate::new(), &DropCounter::new());
        rt.run(async |cx| {
            let mut loan = Box::pin(cx.lend((vec![1_u8; 64], drops.token()), |scoped, data| {
                scoped.spawn(async move {
                    running.open();
                    abandoned.block();
                    assert_eq!((drops.dropped(), &data.0[..]), (0, &[1; 64][..]));
                });
                running.block();
            }));
            assert!(poll!(&mut loan).is_pending());
            drop(loan);
            abandoned.open();
        });
        drops.assert_all_dropped();
    });
}

#[test]
fn a_panic_under_lend_drops_the_tasks_and_then_the_data() {
    everywhere(|rt, depth| {
        for in_the_closure in [false, true] {
            let (tasks, data) = (&DropCounter::new(), &DropCounter::new());
            let lent = (OnDrop::new(|| tasks.assert_all_dropped()), data.token());
            let message = panic_message(|| {
                depth.run(rt, async move |cx| {
                    let loan = cx.lend(lent, move |scoped, _| {
                        scoped.spawn(tasks.track(stuck(&Gate::new())));
                        if in_the_closure { fail("lender") } else { scoped.spawn(async { fail("lender") }) }
                    });
                    drop(loan.await);
                })
            });
            assert_eq!(message, "lender");
            data.assert_all_dropped();
        }
    });
}

#[test]
fn a_token_is_refused_once_its_run_has_returned() {
    each_runtime(|rt| {
        let stale: Cx<'_> = rt.run(async |cx| cx);
        let never = || async { fail("it ran") };
        let messages = [
            panic_message(|| stale.spawn(never())),
            panic_message(|| rt.run(async |_| stale.spawn(never()))),
            panic_message(|| rt.run(async |_| drop(stale.future(never())))),
            panic_message(|| rt.run(async |_| stale.fork(never()).await)),
            panic_message(|| Depth::Task.run(rt, async |_| stale.fork(never()).await)),
            panic_message(|| rt.run(async |_| stale.join(never(), never()).await)),
            panic_message(|| Depth::Task.run(rt, async |_| stale.join(never(), never()).await)),
            panic_message(|| rt.run(async |_| stale.lend((), |scoped, ()| scoped.spawn(never())).await)),
        ];
        assert!(messages.iter().all(|message| message.contains("Cx")), "{messages:?}");
    });
}

#[test]
fn a_token_is_refused_in_another_run_while_its_own_is_alive() {
    each_parallel_runtime(|rt| {
        let message = rt.run(async |cx| {
            let elsewhere = || panic_message(|| rt.run(async |_| cx.spawn(async { fail("it ran") })));
            std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap())
        });
        assert!(message.contains("Cx"), "{message}");
    });
}

/// The region ends with `run`, so a borrowing future that leaves it must not start afterwards.
#[test]
fn a_future_made_in_a_run_cannot_start_tasks_after_it() {
    each_runtime(|rt| {
        let never = || async { fail("it ran") };
        let (both, child) = rt.run(async |cx| (cx.join(never(), never()), cx.fork(never())));
        let messages = [panic_message(|| rt.run(|_| both)), panic_message(|| block_on(pin!(child).as_mut()))];
        assert!(messages.iter().all(|message| message != "it ran"), "{messages:?}");
    });
}
