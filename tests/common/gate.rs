//! Orders the events of a test without sleeping, and without the code under test.

use std::future::poll_fn;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Poll, Waker};

/// Shut at first, and then open for ever. Tasks and threads can both wait for it.
#[derive(Clone, Debug)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Debug)]
struct State {
    missing: usize,
    wakers: Vec<Waker>,
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl Gate {
    pub fn new() -> Self {
        Self::after(1)
    }

    /// A gate that takes `calls` calls of [`Self::open`].
    pub fn after(calls: usize) -> Self {
        Self(Arc::new((Mutex::new(State { missing: calls, wakers: Vec::new() }), Condvar::new())))
    }

    pub fn open(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.missing = state.missing.saturating_sub(1);
        if state.missing == 0 {
            let wakers = std::mem::take(&mut state.wakers);
            drop(state);
            self.0.1.notify_all();
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    pub fn is_open(&self) -> bool {
        self.0.0.lock().unwrap().missing == 0
    }

    /// Suspends the task until the gate is open.
    pub fn wait(&self) -> impl Future<Output = ()> + Send + Sync + Unpin + use<> {
        let gate = self.clone();
        poll_fn(move |context| {
            let mut state = gate.0.0.lock().unwrap();
            if state.missing == 0 {
                return Poll::Ready(());
            }
            state.wakers.push(context.waker().clone());
            Poll::Pending
        })
    }

    /// Holds the thread until the gate is open. To the scheduler this is a computation that never yields.
    pub fn block(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |state| state.missing > 0).unwrap());
    }

    /// Opens, and then blocks: as many threads must be here at once as the gate takes calls.
    pub fn meet(&self) {
        self.open();
        self.block();
    }
}
