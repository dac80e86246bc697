//! Chains a million links long end in every way, on an ordinary stack. A walk that took quadratic time would
//! never get past the watchdog.

use crate::common::*;
use futures::FutureExt;
use futures::future::select;
use serrano::{Cx, Policy, Runtime, Waiting, cancellable, finish, promise};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const LONG: usize = sized(1_000_000, 10);
/// Still too deep to be run inline.
const SHORTER: usize = sized(5_000, 10);

#[derive(Clone, Copy, Debug)]
enum Link {
    Finish,
    Join,
    Promise,
    Future,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Completed,
    Cancelled,
    Dropped,
    Panicked,
}

struct Chain {
    link: Link,
    length: usize,
    ending: Ending,
    all_entered: Gate,
    entered: AtomicUsize,
    completed: AtomicUsize,
    destroyed: AtomicUsize,
}

impl Chain {
    fn enter(&self) -> impl Drop {
        if self.entered.fetch_add(1, Relaxed) + 1 == self.length {
            self.all_entered.open();
        }
        OnDrop::new(|| _ = self.destroyed.fetch_add(1, Relaxed))
    }

    /// What the whole chain waits for.
    async fn anchor(&self) {
        self.all_entered.wait().await;
        match self.ending {
            Ending::Completed => {}
            Ending::Panicked => fail("anchor"),
            Ending::Cancelled | Ending::Dropped => std::future::pending().await,
        }
    }

    #[serrano::task]
    async fn nest<'env>(&'env self, cx: Cx<'env>, links: usize) {
        let _alive = self.enter();
        let rest = move || self.nest(cx, links - 1);
        match self.link {
            _ if links == 1 => self.anchor().boxed().await,
            Link::Finish => finish(async move { cx.spawn(rest()) }).await,
            Link::Join if links.is_multiple_of(3) => _ = cx.join(async {}, rest()).await,
            Link::Join => _ = cx.join(rest(), async {}).await,
            Link::Future | Link::Promise => cx.future(rest()).await,
        }
        self.completed.fetch_add(1, Relaxed);
    }

    /// Each task waits for one promise and then keeps the next.
    fn relay<'env>(&'env self, cx: Cx<'env>) {
        let (first, mut previous) = promise();
        for _ in 0..self.length {
            let (next, next_value) = promise();
            let awaited = std::mem::replace(&mut previous, next_value);
            cx.spawn(async move {
                let _alive = self.enter();
                next.put(awaited.get().await + 1);
                self.completed.fetch_add(1, Relaxed);
            });
        }
        cx.spawn(async move {
            self.anchor().await;
            first.put(0);
            assert_eq!(*previous.get().await, self.length);
        });
    }

    async fn start<'env>(&'env self, cx: Cx<'env>) {
        match self.link {
            Link::Promise => self.relay(cx),
            _ => cx.spawn(self.nest(cx, self.length)),
        }
    }

    async fn start_and_end<'env>(&'env self, cx: Cx<'env>) {
        match self.ending {
            Ending::Completed => finish(self.start(cx)).await,
            Ending::Panicked => assert_eq!(caught(finish(self.start(cx))).await, Err("anchor".into())),
            Ending::Dropped => drop(select(finish(self.start(cx)).boxed(), self.all_entered.wait()).await),
            Ending::Cancelled => {
                let outcome = cancellable(|canceller| async move {
                    self.start(cx).await;
                    self.all_entered.wait().await;
                    canceller.cancel();
                });
                assert_eq!(outcome.await, None);
            }
        }
    }
}

fn check(rt: &Runtime, link: Link, length: usize, ending: Ending) {
    let [entered, completed, destroyed] = Default::default();
    let chain = Chain { link, length, ending, all_entered: Gate::new(), entered, completed, destroyed };
    rt.run(|cx| chain.start_and_end(cx));
    let completions = if ending == Ending::Completed { length } else { 0 };
    let outcome = (chain.completed.into_inner(), chain.destroyed.into_inner());
    assert_eq!(outcome, (completions, length), "{link:?}, {ending:?}");
}

const ENDINGS: [Ending; 4] = [Ending::Completed, Ending::Cancelled, Ending::Dropped, Ending::Panicked];

/// A link costs a debug build some ten microseconds. So unless it is thorough, each number of workers runs the
/// long chain to one ending, a different one for each number and for each kind of link.
fn check_everywhere(link: Link, long: usize) {
    for (index, &workers) in WORKER_COUNTS.iter().enumerate() {
        let chosen_ending = ENDINGS[(link as usize + index) % 3];
        for setup in Setup::all(&[workers], Waiting::Cooperative) {
            for ending in ENDINGS {
                let is_long = setup.policy == Policy::Adaptive && (ending == chosen_ending || is_thorough());
                setup.check(|rt| check(rt, link, if is_long { long } else { SHORTER }, ending));
            }
        }
    }
}

#[test]
fn a_million_nested_finishes_end_in_every_way() {
    check_everywhere(Link::Finish, LONG);
}

#[test]
fn a_million_nested_joins_end_in_every_way() {
    check_everywhere(Link::Join, LONG);
}

#[test]
fn a_million_chained_promises_end_in_every_way() {
    check_everywhere(Link::Promise, LONG);
}

#[test]
fn deeply_nested_futures_end_in_every_way() {
    check_everywhere(Link::Future, if is_thorough() { LONG } else { SHORTER });
}

#[test]
fn inlining_respects_a_small_stack() {
    for &policy in Policy::ALL {
        let rt = Setup::new(2, policy).builder().stack_size(128 << 10).build().unwrap();
        for link in [Link::Finish, Link::Join, Link::Future] {
            watched("", || check(&rt, link, SHORTER, Ending::Completed));
        }
    }
}
