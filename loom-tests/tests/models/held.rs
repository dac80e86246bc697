//! `sync::join` and `sync::scope`: each closure runs once, and has ended before its owner returns.

use crate::support::*;
use serrano::{sync, worker_index};

#[test]
fn thief_against_owner_of_a_join() {
    check(1, &["the owner ran it", "a thief ran it"], || {
        on_a_worker(&asleep(workers(2)), async |_| {
            let (owner, written) = (worker_index(), Plain::default());
            written.bump();
            let second = || {
                written.bump();
                // The race for the closure is decided. The models with an outside owner vary what follows.
                loom::skip_branch();
                worker_index()
            };
            loom::stop_exploring();
            let ((), ran_on) = sync::join(let_the_thief_start, second);
            assert_eq!(written.get(), 2);
            saw(if ran_on == owner { "the owner ran it" } else { "a thief ran it" });
        });
    });
}

/// The caller runs out of patience just as a worker gets to its call.
#[test]
fn worker_against_an_outside_owner_of_a_join() {
    check(1, &["the caller ran it", "the worker ran it"], || {
        beside_the_pool(&asleep(workers(1)), |_| {
            let ran = [Plain::default(), Plain::default()];
            let first = || {
                ran[0].bump();
                saw(if worker_index().is_some() { "the worker ran it" } else { "the caller ran it" });
            };
            sync::join(first, || ran[1].bump());
            assert_eq!(ran.each_ref().map(Plain::get), [1, 1]);
        });
    });
}

/// The thief ends the closure and offers a branch of another task, which the waiting owner must leave alone.
#[test]
fn waiting_owner_against_an_unrelated_branch() {
    check(2, &["the owner went on"], || {
        let (runtime, stolen) = (asleep(workers(2)), &Gate::default());
        let (returned, unrelated_ran) = (&Tally::default(), &Gate::default());
        on_a_worker(&runtime, async |cx| {
            let owner = worker_index();
            let unrelated = move || {
                assert!(worker_index() != owner || returned.get() == 1, "it ran under the owner's join");
                unrelated_ran.open();
            };
            loom::stop_exploring();
            let second = || {
                cx.spawn(async move { _ = sync::join(|| unrelated_ran.wait(), unrelated) });
                stolen.open();
                loom::explore();
            };
            sync::join(|| stolen.wait(), second);
            returned.bump();
            saw("the owner went on");
        });
    });
}

/// The thief holds its worker until the inner branch has run, so the waiting owner must take that.
#[test]
fn waiting_owner_runs_a_descendant() {
    check(1, &["the owner ran it"], || {
        let (runtime, stolen, done) = (asleep(workers(2)), &Gate::default(), &Gate::default());
        on_a_worker(&runtime, async |_| {
            let (owner, written) = (worker_index(), Plain::default());
            let descendant = || {
                loom::skip_branch();
                assert_eq!(worker_index(), owner);
                written.bump();
                done.open();
            };
            loom::stop_exploring();
            let second = || {
                stolen.open();
                loom::explore();
                written.bump();
                sync::join(|| done.wait(), descendant);
            };
            sync::join(|| stolen.wait(), second);
            assert_eq!(written.get(), 2);
            saw("the owner ran it");
        });
    });
}

#[test]
fn thief_against_owner_of_a_scope() {
    check(1, &["the owner ran both", "the thief ran one"], || {
        on_a_worker(&asleep(workers(2)), async |_| {
            let (owner, ran, stolen) =
                (worker_index(), [Plain::default(), Plain::default()], Tally::default());
            let run = |index: usize| {
                ran[index].bump();
                if worker_index() != owner {
                    stolen.bump();
                    loom::skip_branch();
                }
            };
            loom::stop_exploring();
            sync::scope(|scope| {
                scope.spawn(|_| run(0));
                scope.spawn(|_| run(1));
                let_the_thief_start();
            });
            assert_eq!(ran.each_ref().map(Plain::get), [1, 1]);
            saw(if stolen.get() == 0 { "the owner ran both" } else { "the thief ran one" });
        });
    });
}

/// The only worker is inside the scope, and holds its thread until the owner has run what it posted there.
#[test]
fn post_against_a_sleeping_owner() {
    check(2, &["the owner ran it"], || {
        beside_the_pool(&asleep(workers(1)), |_| {
            let (taken, done, written) = (Gate::default(), Gate::default(), Plain::default());
            loom::stop_exploring();
            sync::scope(|outer| {
                outer.spawn(|outer| {
                    taken.open();
                    loom::explore();
                    written.bump();
                    // An inner scope posts the closures of an outer one.
                    sync::scope(|_| {
                        outer.spawn(|_| {
                            written.bump();
                            done.open();
                        })
                    });
                    done.wait();
                });
                taken.wait();
            });
            assert_eq!(written.get(), 2);
            saw("the owner ran it");
        });
    });
}

#[test]
fn worker_against_an_outside_owner_of_a_scope() {
    check(2, &["the worker ran none", "the worker ran one", "the worker ran both"], || {
        beside_the_pool(&asleep(workers(1)), |_| {
            let (ran, on_the_worker) = ([Plain::default(), Plain::default()], Tally::default());
            let run = |index: usize| {
                ran[index].bump();
                worker_index().inspect(|_| on_the_worker.bump());
            };
            sync::scope(|scope| {
                scope.spawn(|scope| {
                    scope.spawn(|_| run(0));
                    run(1);
                });
            });
            assert_eq!(ran.each_ref().map(Plain::get), [1, 1]);
            saw(["the worker ran none", "the worker ran one", "the worker ran both"][on_the_worker.get()]);
        });
    });
}

/// A thread wakes a branch of a `par::join` just as the other branch ends. It is served in that poll or in the next.
#[test]
fn wake_against_the_end_of_a_poll() {
    check(2, &["in the first poll", "in a later poll"], || {
        let runtime = asleep(workers(1));
        let (promise, value) = serrano::promise::<()>();
        let (polls, written) = (&Tally::default(), &Plain::default());
        runtime.run(async move |_| {
            let waits = async {
                value.get().await;
                written.bump();
                saw(if polls.get() == 1 { "in the first poll" } else { "in a later poll" });
            };
            let starts_the_waker = async {
                loom::explore();
                loom::thread::spawn(move || promise.put(()));
            };
            let mut both = std::pin::pin!(serrano::par::join(waits, starts_the_waker));
            std::future::poll_fn(|cx| {
                polls.bump();
                both.as_mut().poll(cx)
            })
            .await;
            loom::skip_branch();
            assert_eq!(written.get(), 1);
        });
    });
}
