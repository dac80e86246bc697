//! What a running program can touch, and the records by which it is judged afterwards.

use crate::program::Program;
use futures::channel::oneshot;
use serrano::{Isolated, Limit};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, LazyLock, Mutex, mpsc};

/// The only message that a program may panic with.
pub const INJECTED: &str = "a panic that the program asked for";

pub const ACCOUNTS: usize = 3;

pub struct World {
    pub program: Arc<Program>,
    pub runs: Vec<AtomicUsize>,
    pub accounts: [Isolated<i64>; ACCOUNTS],
    /// Whether a section is using each account.
    pub in_use: [AtomicBool; ACCOUNTS],
    pub limit: Limit,
    pub census: Census,
    /// Kept here, since a panic could be caught or outranked.
    pub faults: Mutex<Vec<String>>,
}

impl World {
    pub fn new(program: Arc<Program>) -> World {
        World {
            runs: (0..program.nodes).map(|_| AtomicUsize::new(0)).collect(),
            program,
            accounts: [0; ACCOUNTS].map(Isolated::new),
            in_use: Default::default(),
            limit: Limit::new(2),
            census: Census::default(),
            faults: Mutex::default(),
        }
    }

    pub fn require(&self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.faults.lock().unwrap().push(fault());
        }
    }
}

/// Counts the futures that were made under one finish, at any depth, and have not been dropped.
#[derive(Clone, Default)]
pub struct Census(Arc<(AtomicUsize, Option<Census>)>);

pub struct Resident(Census);

impl Census {
    pub fn nested(&self) -> Census {
        Census(Arc::new((AtomicUsize::new(0), Some(self.clone()))))
    }

    pub fn resident(&self) -> Resident {
        self.counters().for_each(|counter| _ = counter.fetch_add(1, Relaxed));
        Resident(self.clone())
    }

    /// Relaxed is enough: the end of a finish must order every drop before it.
    pub fn residents(&self) -> usize {
        self.0.0.load(Relaxed)
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicUsize> {
        std::iter::successors(Some(self), |census| census.0.1.as_ref()).map(|census| &census.0.0)
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.0.counters().for_each(|counter| _ = counter.fetch_sub(1, Relaxed));
    }
}

/// Is woken by a thread of no pool, perhaps after its task or its runtime has gone.
pub async fn foreign_wake() {
    static WAKER: LazyLock<mpsc::Sender<oneshot::Sender<()>>> = LazyLock::new(|| {
        let (requests, queue) = mpsc::channel::<oneshot::Sender<()>>();
        std::thread::spawn(move || queue.iter().for_each(|waiter| _ = waiter.send(())));
        requests
    });
    let (waiter, woken) = oneshot::channel();
    WAKER.send(waiter).unwrap();
    woken.await.unwrap();
}
