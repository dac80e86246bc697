//! The second branch of a join runs once, on its owner or on a thief.

use crate::support::*;
use serrano::{finish, worker_index};

/// The finish lives no longer than the join, so a thief that is late to take its unit would use freed memory.
#[test]
fn thief_against_owner_of_a_branch() {
    check(1, &["kept", "stolen"], || {
        let (runtime, written) = (asleep(workers(2)), &Plain::default());
        on_a_worker(&runtime, async |cx| {
            let owner = worker_index();
            written.bump();
            let second = async {
                written.bump();
                worker_index()
            };
            let ((), ran_on) = finish(cx.join(async {}, second)).await;
            assert_eq!(written.get(), 2);
            saw(if ran_on == owner { "kept" } else { "stolen" });
        });
    });
}

#[test]
fn thief_against_owner_of_nested_branches() {
    check(1, &["none stolen", "one stolen", "both stolen"], || {
        let (runtime, stolen) = (asleep(workers(2)), &Tally::default());
        let ran = &[Plain::default(), Plain::default()];
        on_a_worker(&runtime, async |cx| {
            let owner = worker_index();
            let leaf = move |index: usize| async move {
                ran[index].bump();
                if worker_index() != owner {
                    stolen.bump();
                }
                if index == 0 {
                    loom::skip_branch();
                }
            };
            loom::stop_exploring();
            cx.join(cx.join(async { let_the_thief_start() }, leaf(0)), leaf(1)).await;
            assert_eq!(ran.each_ref().map(Plain::get), [1, 1]);
        });
        saw(["none stolen", "one stolen", "both stolen"][stolen.get()]);
    });
}

/// The branch is in its owner's queue while the owner's slot still names it.
#[test]
fn stolen_branch_woken_onto_its_owner() {
    check(1, &["it ended on the thief", "it ended on its owner"], || {
        let (runtime, stolen, steps) = (asleep(workers(2)), &Gate::default(), &Plain::default());
        let (promise, signal) = serrano::promise();
        on_a_worker(&runtime, async |cx| {
            let owner = worker_index();
            loom::stop_exploring();
            let first = async {
                stolen.wait();
                promise.put(());
            };
            let second = async {
                steps.bump();
                stolen.open();
                loom::explore();
                signal.get().await;
                steps.bump();
                worker_index()
            };
            let ((), ended_on) = cx.join(first, second).await;
            assert_eq!(steps.get(), 2);
            saw(if ended_on == owner { "it ended on its owner" } else { "it ended on the thief" });
        });
    });
}

#[test]
fn stolen_branch_against_panic_of_the_first() {
    check(1, &["the second was destroyed and the panic raised"], || {
        let (runtime, stolen, dropped) = (asleep(workers(2)), &Gate::default(), &Plain::default());
        assert!(fails(|| {
            on_a_worker(&runtime, async |cx| {
                loom::stop_exploring();
                let first = async {
                    stolen.wait();
                    fail();
                };
                let second = async {
                    let _held = (OnDrop(dropped), Finally(loom::skip_branch));
                    stolen.open();
                    loom::explore();
                    std::future::pending::<()>().await;
                };
                cx.join(first, second).await;
            });
        }));
        assert_eq!(dropped.get(), 1);
        saw("the second was destroyed and the panic raised");
    });
}

struct Finally(fn());

impl Drop for Finally {
    fn drop(&mut self) {
        (self.0)();
    }
}
