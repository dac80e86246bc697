//! A barrier, and actors: ping-pong, a ring, and a flood of messages to one.

use crate::common::row::target;
use crate::pools::Pools;
use serrano::{Actor, Address, Control, Inbox, Mode, finish_phased};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::{Barrier, mpsc};

const TASKS: u64 = 1000;
const PHASES: u64 = 1000;
const MESSAGES: u64 = 1_000_000;

pub fn report(pools: &Pools<'_>) {
    pools
        .row("barrier", TASKS * PHASES)
        .per(TASKS * PHASES, "arrival")
        .contender("serrano", || pools.serrano.run(|_| barrier()))
        .contender("tokio", || pools.on_tokio(|_| barrier_tokio()))
        .report(&[target("tokio", [0.35, 0.35])]);
    for (name, actors) in [("actors-ping-pong", 2), ("actors-ring", 1000)] {
        pools
            .row(name, MESSAGES)
            .per(MESSAGES, "message")
            .contender("serrano", || counted(|hops| pools.serrano.run(async |_| ring(actors, hops).await)))
            .contender("tokio", || pools.on_tokio(|_| ring_tokio(actors)))
            .report(&[target("tokio", [0.5, 0.5])]);
    }
    pools
        .row("actors-flood", (0..MESSAGES).sum())
        .per(MESSAGES, "message")
        .contender("serrano", || counted(|total| pools.serrano.run(|_| flood(total))))
        .contender("tokio", || pools.on_tokio(|_| flood_tokio()))
        .report(&[target("tokio", [0.5, 0.5])]);
}

/// What the actors of `program` add up as they exit.
fn counted(program: impl FnOnce(Arc<AtomicU64>)) -> u64 {
    let total = Arc::<AtomicU64>::default();
    program(total.clone());
    total.load(Relaxed)
}

async fn barrier() -> u64 {
    let tasks = finish_phased(async |ph| {
        let start = |_| {
            let mut ph = ph.register(Mode::SignalWait);
            serrano::future(async move {
                for _ in 0..PHASES {
                    ph.next().await;
                }
                ph.phase()
            })
        };
        (0..TASKS).map(start).collect::<Vec<_>>()
    });
    futures::future::join_all(tasks.await).await.into_iter().sum()
}

async fn barrier_tokio() -> u64 {
    let barrier = Arc::new(Barrier::new(TASKS as usize));
    let start = |_| {
        let barrier = barrier.clone();
        tokio::spawn(async move {
            let mut led = 0;
            for _ in 0..PHASES {
                led += u64::from(barrier.wait().await.is_leader());
            }
            led * TASKS
        })
    };
    sum_of((0..TASKS).map(start).collect()).await
}

async fn sum_of(tasks: Vec<tokio::task::JoinHandle<u64>>) -> u64 {
    let mut sum = 0;
    for task in tasks {
        sum += task.await.expect("no task panics");
    }
    sum
}

/// Passes on a count of the hops that are left. When one exits, the next has no sender left, and so on.
struct Relay {
    next: Address<u64>,
    hops: u64,
    total: Arc<AtomicU64>,
}

impl Actor for Relay {
    type Message = u64;

    async fn handle(&mut self, left: u64, me: &mut Control<u64>) {
        if left == 0 {
            return me.exit();
        }
        self.hops += 1;
        self.next.send(left - 1).await;
    }

    async fn on_exit(self) {
        self.total.fetch_add(self.hops, Relaxed);
    }
}

async fn ring(actors: usize, total: Arc<AtomicU64>) {
    let relay = |next| Relay { next, hops: 0, total: total.clone() };
    let first = Inbox::new();
    let next = (1..actors).fold(first.address(), |next, _| serrano::start(relay(next)));
    serrano::start_with(first, relay(next)).send(MESSAGES).await;
}

async fn ring_tokio(actors: usize) -> u64 {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..actors).map(|_| mpsc::unbounded_channel()).unzip();
    senders[0].send(MESSAGES).expect("the receiver is here");
    senders.rotate_left(1);
    let relay = |(next, mut inbox): (mpsc::UnboundedSender<u64>, mpsc::UnboundedReceiver<u64>)| {
        tokio::spawn(async move {
            let mut hops = 0;
            while let Some(left @ 1..) = inbox.recv().await {
                hops += 1;
                next.send(left - 1).expect("the next task is running");
            }
            hops
        })
    };
    sum_of(senders.into_iter().zip(receivers).map(relay).collect()).await
}

struct Adder {
    sum: u64,
    total: Arc<AtomicU64>,
}

impl Actor for Adder {
    type Message = u64;

    async fn handle(&mut self, number: u64, _: &mut Control<u64>) {
        self.sum += number;
    }

    async fn on_exit(self) {
        self.total.fetch_add(self.sum, Relaxed);
    }
}

async fn flood(total: Arc<AtomicU64>) {
    let adder = serrano::start(Adder { sum: 0, total });
    for number in 0..MESSAGES {
        adder.send(number).await;
    }
}

async fn flood_tokio() -> u64 {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let adder = tokio::spawn(async move {
        let mut sum = 0;
        while let Some(number) = inbox.recv().await {
            sum += number;
        }
        sum
    });
    (0..MESSAGES).for_each(|number| sender.send(number).expect("the adder is running"));
    drop(sender);
    sum_of(vec![adder]).await
}
