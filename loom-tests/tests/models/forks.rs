//! A work-first fork: the child and the parent's continuation each run once, wherever they end up.

use crate::support::*;
use serrano::{Policy, finish, worker_index};

#[test]
fn continuation_hand_over() {
    check(1, &["the parent stayed", "the parent was stolen"], || {
        let runtime = asleep(workers(2).policy(Policy::WorkFirst));
        let (parent, child) = (&Plain::default(), &Plain::default());
        on_a_worker(&runtime, async |cx| {
            let forked_on = worker_index();
            parent.bump();
            child.bump();
            finish(async {
                cx.fork(async { child.bump() }).await;
                parent.bump();
                saw(if worker_index() == forked_on { "the parent stayed" } else { "the parent was stolen" });
            })
            .await;
            assert_eq!((parent.get(), child.get()), (2, 2));
        });
    });
}

/// The child holds its worker until the continuation has run.
#[test]
fn continuation_against_going_to_sleep() {
    check(2, &["the parent was stolen"], || {
        let (runtime, gate) = (asleep(workers(2).policy(Policy::WorkFirst)), &Gate::default());
        on_a_worker(&runtime, async |cx| {
            let forked_on = worker_index();
            cx.fork(async { gate.wait() }).await;
            assert_ne!(worker_index(), forked_on);
            gate.open();
            saw("the parent was stolen");
        });
    });
}
