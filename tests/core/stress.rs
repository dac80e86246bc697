//! Random programs of every construct, with suspensions, cancellations and panics.

use crate::common::*;
use crate::programs::foreign_yield;
use fastrand::Rng;
use futures::future::select;
use futures::{FutureExt, poll};
use serrano::{Cx, cancellable, finish, promise, yield_now};
use std::future::pending;
use std::sync::mpsc;

struct World {
    drops: DropCounter,
    /// Another thread opens each gate that is sent here.
    outside: mpsc::Sender<Gate>,
}

/// The leaves that a subtree reached. The token shows that each result is dropped once.
struct Leaves(usize, #[expect(dead_code)] Token);

impl World {
    async fn maybe_suspend(&self, random: &mut Rng) {
        match random.u8(..16) {
            0 => yield_now().await,
            1 => foreign_yield().await,
            2 => {
                let gate = Gate::new();
                self.outside.send(gate.clone()).unwrap();
                gate.wait().await;
            }
            _ => {}
        }
    }

    /// A binary tree whose every node picks its own way to run its two halves.
    #[serrano::task]
    async fn tree<'env>(&'env self, cx: Cx<'env>, mut random: Rng, height: u32, is_doomed: bool) -> Leaves {
        let token = self.drops.token();
        self.maybe_suspend(&mut random).await;
        if height == 0 {
            return Leaves(1, token);
        }
        if random.u8(..6) == 0 {
            self.doomed(cx, random.fork(), height / 2, is_doomed).boxed().await;
        }
        let [left, right] = [(); 2].map(|()| self.tree(cx, random.fork(), height - 1, is_doomed).boxed());
        let (a, b) = match random.u8(..7) {
            0 | 1 => cx.join(left, right).await,
            2 => cx.join_seq(random.bool(), left, right).await,
            3 => {
                let (a, b) = (cx.future(left), cx.future_seq(random.bool(), right).await);
                futures::join!(a, b)
            }
            4 => {
                let (writer, value) = promise();
                cx.fork_seq(random.u8(..4) == 0, async { writer.put(left.await) }).await;
                let b = right.await;
                (Leaves(value.get().await.0, self.drops.token()), b)
            }
            5 => {
                let halves = cx.lend([None, None], |scoped, [a, b]| {
                    scoped.spawn(async { *a = Some(left.await) });
                    scoped.spawn(async { *b = Some(right.await) });
                });
                let [a, b] = halves.await;
                (a.unwrap(), b.unwrap())
            }
            _ => {
                let (a, b) = finish(async { (cx.future(left), cx.future(right)) }).await;
                (a.await, b.await)
            }
        };
        Leaves(a.0 + b.0, token)
    }

    /// Starts a subtree that cannot end, and stops it at some moment in some way.
    #[serrano::task]
    async fn doomed<'env>(&'env self, cx: Cx<'env>, mut random: Rng, height: u32, is_doomed: bool) {
        let [work, fuse] = [(); 2].map(|()| self.tree(cx, random.fork(), height, true).map(drop).boxed());
        let start = async move {
            cx.spawn(work);
            cx.spawn(self.drops.track(pending()));
        };
        // Within another doomed subtree, nobody might be left to catch the panic.
        match random.u8(..if is_doomed { 4 } else { 5 }) {
            0 => assert!(poll!(finish(start).boxed()).is_pending()),
            1 => drop(select(finish(start).boxed(), fuse).await),
            2 => drop(select(cx.join(finish(start), pending::<()>()).boxed(), fuse).await),
            3 => {
                let scope = cancellable(|canceller| async move {
                    cx.spawn(fuse.map(move |()| canceller.cancel()));
                    start.await;
                });
                assert_eq!(scope.await, None);
            }
            _ => {
                let scope = finish(async move {
                    start.await;
                    cx.fork(fuse.map(|()| fail("planned"))).await;
                });
                assert_eq!(caught(scope).await, Err("planned".into()));
            }
        }
    }
}

fn check_random_trees(rt: &serrano::Runtime, seeds: usize, height: u32) {
    each_seed(seeds, |random| {
        let (outside, gates) = mpsc::channel::<Gate>();
        let opener = std::thread::spawn(|| gates.into_iter().for_each(|gate| gate.open()));
        let world = World { drops: DropCounter::new(), outside };
        assert_eq!(rt.run(|cx| caught(world.tree(cx, random, height, false))).unwrap().0, 1 << height);
        world.drops.assert_all_dropped();
        drop(world);
        opener.join().unwrap();
    });
}

#[test]
fn random_programs_give_the_right_answer_and_drop_everything_once() {
    let seeds = if is_thorough() { 200 } else { sized(20, 1) };
    each_cooperative_runtime(|rt| check_random_trees(rt, seeds, sized(7, 3) as u32));
}

#[test]
fn small_random_programs_do_so_with_blocking_waits_too() {
    for setup in Setup::all(WORKER_COUNTS, BLOCKING) {
        setup.check(|rt| check_random_trees(rt, sized(20, 1), 3));
    }
}
