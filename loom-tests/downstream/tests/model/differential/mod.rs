//! Small programs for each part of the API. The model reaches exactly the outcomes listed, and whatever a real pool or
//! a seeded schedule gives is one of them.
//!
//! `coverage` checks that some program names each public call. It looks for a method's full name, so each is written
//! once as `Type::method(value)`. The programs that are marked `#[ignore]` take seconds, and `.ci/models deep` runs them.

use futures_lite::StreamExt;
use futures_lite::future::{or, poll_once};
use serrano::prelude::*;
use serrano::*;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::future::ready;
use std::sync::{Arc, LazyLock, Mutex};

/// A seeded run switches only at awaits, so it misses an outcome that needs another task to run between two.
#[derive(PartialEq)]
enum Seeds {
    ReachAll,
    ReachSome,
}

#[track_caller]
fn compare<F>(program: impl Fn() -> F + Copy + Send + Sync + 'static, expected: &[F::Output], seeds: Seeds)
where
    F: Future<Output: Ord + Debug + Send + 'static> + Send + 'static,
{
    static POOL: LazyLock<Runtime> = LazyLock::new(|| Runtime::builder().workers(3).build().unwrap());
    let modelled = crate::schedules::outcomes(program);
    let seeded: BTreeSet<_> = (0..200).map(|seed| testing::replay(seed, program)).collect();
    let real: BTreeSet<_> = (0..100).map(|_| POOL.run(|_| program())).collect();
    assert!(
        seeded.iter().chain(&real).all(|it| modelled.contains(it)),
        "{modelled:?} lacks some of {seeded:?} or {real:?}"
    );
    assert_eq!(modelled, expected, "the model's outcomes");
    if seeds == Seeds::ReachAll {
        assert_eq!(Vec::from_iter(seeded), expected, "the seeded outcomes");
    }
}

macro_rules! table {
    ($seeds:ident; $($(#[$attribute:meta])* $name:ident: $body:block => $expected:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            compare(|| async $body, &$expected, Seeds::$seeds);
        }
    )*};
}

mod actors;
mod cancellation;
mod coverage;
mod iterators;
mod loops;
mod orders;
mod runtimes;
mod states;
mod waits;

/// How far a task got. No model sees it, so it adds no schedules of its own.
#[derive(Clone, Default)]
struct Trail(Arc<Mutex<u32>>);

impl Trail {
    fn add(&self, digit: u32) {
        let mut digits = self.0.lock().unwrap();
        *digits = *digits * 10 + digit;
    }

    fn adding(&self, digit: u32) -> impl Future<Output = ()> + Send + use<> {
        let this = self.clone();
        async move { this.add(digit) }
    }

    fn get(&self) -> u32 {
        *self.0.lock().unwrap()
    }
}

/// 0 if the task never starts, 1 if it is cancelled in `wait`, and 12 if it gets past that.
async fn cancelled_in(wait: impl Future + Send + 'static) -> u32 {
    let trail = Trail::default();
    let own = trail.clone();
    cancellable(async move |canceller| {
        spawn(async move {
            own.add(1);
            wait.await;
            own.add(2);
        });
        checkpoint().await;
        canceller.cancel();
    })
    .await;
    trail.get()
}

async fn is_ready(wait: impl Future) -> bool {
    poll_once(wait).await.is_some()
}

/// The digits of `a` and then those of `b`, which is associative.
fn digits(a: u32, b: u32) -> u32 {
    b.checked_ilog10().map_or(a, |log| a * 10_u32.pow(log + 1) + b)
}

/// The order in which `body` had digits put, which the model varies, unlike that of a [`Trail`].
async fn order_of<F: Future<Output = ()>>(body: impl FnOnce(Accumulator<u32>) -> F) -> u32 {
    finish_reduce(0, digits, body).await
}

fn put_by_a_task() -> Shared<()> {
    let (promise, value) = promise();
    spawn(async { promise.put(()) });
    value
}

/// Adds each message to the trail, and exits at a 0.
struct Scribe(Trail);

impl Actor for Scribe {
    type Message = u32;

    async fn handle(&mut self, digit: u32, me: &mut Control<u32>) {
        if digit == 0 { Control::exit(me) } else { self.0.add(digit) }
    }
}

struct Ticket(u32);

impl Actor for Ticket {
    type Message = Reply<u32>;

    async fn handle(&mut self, reply: Reply<u32>, _: &mut Control<Reply<u32>>) {
        self.0 += 1;
        Reply::send(reply, self.0);
    }
}

static NAME: TaskLocal<u32> = TaskLocal::new();

const ANYWHERE: [u32; 3] = [0, 1, 12];
const BOTH_ORDERS: [u32; 2] = [12, 21];
const EITHER: [bool; 2] = [false, true];
