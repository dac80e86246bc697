//! The count of a finish: its owner goes on exactly when the last task is gone, and sees all that they did.

use crate::support::*;
use serrano::{finish, worker_index, yield_now};

#[test]
fn last_child_against_owner() {
    check(3, &["the owner waited", "the child was gone"], || {
        let (runtime, written) = (asleep(workers(1)), &Plain::default());
        beside_the_pool(&runtime, |cx| {
            let ((), waited) = block_on(finish(async { cx.spawn(async { written.bump() }) }));
            assert_eq!(written.get(), 1);
            saw(if waited { "the owner waited" } else { "the child was gone" });
        });
    });
}

#[test]
fn last_child_against_owner_that_helps() {
    check(1, &["the owner ran it", "it was stolen"], || {
        let (runtime, written) = (asleep(workers(2)), &Plain::default());
        on_a_worker(&runtime, async |cx| {
            let owner = worker_index();
            let child = async move {
                written.bump();
                saw(if worker_index() == owner { "the owner ran it" } else { "it was stolen" });
            };
            finish(async { cx.spawn(child) }).await;
            assert_eq!(written.get(), 1);
        });
    });
}

/// The owner may then find the count at rest, and close the scope with no other step that orders it after the thief.
#[test]
fn stolen_child_ends_before_the_body() {
    check(2, &["the finish ended"], || {
        let (runtime, written, ran) = (asleep(workers(2)), &Plain::default(), &Tally::default());
        on_a_worker(&runtime, async |cx| {
            let body = async {
                cx.spawn(async {
                    written.bump();
                    ran.bump();
                });
                while ran.get() == 0 {
                    loom::thread::yield_now();
                }
            };
            finish(body).await;
            assert_eq!(written.get(), 1);
            saw("the finish ended");
        });
    });
}

/// The scope closes if its tasks end while the body is suspended, and the next poll opens another.
#[test]
fn last_child_against_owner_that_resumes() {
    check(3, &["resumed before the child ran", "resumed after the child ran"], || {
        let (runtime, written, ran) = (asleep(workers(1)), &Plain::default(), &Tally::default());
        beside_the_pool(&runtime, |cx| {
            block_on(finish(async {
                cx.spawn(async {
                    written.bump();
                    ran.bump();
                });
                yield_now().await;
                saw(["resumed before the child ran", "resumed after the child ran"][ran.get()]);
            }));
            assert_eq!(written.get(), 1);
        });
    });
}

#[test]
fn failing_child_against_suspending_body() {
    check(2, &["the body was dropped and the panic raised"], || {
        let (runtime, dropped) = (asleep(workers(1)), &Plain::default());
        beside_the_pool(&runtime, |cx| {
            let body = async {
                let _held = OnDrop(dropped);
                cx.spawn(async { fail() });
                std::future::pending::<()>().await;
            };
            assert!(fails(|| block_on(finish(body)).0));
            assert_eq!(dropped.get(), 1);
            saw("the body was dropped and the panic raised");
        });
    });
}

#[test]
fn last_borrower_against_lender() {
    check(3, &["the lender waited", "the borrower was gone"], || {
        beside_the_pool(&asleep(workers(1)), |cx| {
            let (data, waited) =
                block_on(cx.lend(Plain::default(), |cx, data| cx.spawn(async { data.bump() })));
            assert_eq!(data.get(), 1);
            saw(if waited { "the lender waited" } else { "the borrower was gone" });
        });
    });
}
