//! An async mutex and a channel that [`model`](crate::model()) can see.
//!
//! Those of other crates keep their state in std's atomics. A model neither varies who gets such a lock first, nor
//! knows what it orders. Swap these in under the model's cfg, as you do loom's atomics. Their calls have the names
//! and the shapes of tokio's.
//!
#![doc = include_str!("example.md")]
//!
//! Waiters are served in any order, so a program that passes does not rest on a fair lock. Like loom's own types,
//! these panic outside a model.

mod channel;
mod mutex;

pub use channel::{Receiver, SendError, Sender, channel};
pub use mutex::{Mutex, MutexGuard};

use crate::primitives::explorer::{self, Line, Step};
use crate::raw::Checkpoint;
use std::future::poll_fn;
use std::sync::PoisonError;
use std::task::{Poll, Waker};

/// State behind one of loom's locks, which gives the model both the orders to try and the orderings.
struct Monitor<S>(loom::sync::Mutex<(S, Vec<Waker>)>);

impl<S> Monitor<S> {
    fn new(state: S) -> Self {
        Monitor(loom::sync::Mutex::new((state, Vec::new())))
    }

    /// Wakes every waiter if `attempt` succeeds, and otherwise adds `waker` to them.
    fn attempt<R>(&self, waker: Option<&Waker>, attempt: impl FnOnce(&mut S) -> Option<R>) -> Option<R> {
        let waker = waker.cloned();
        let mut locked = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(result) = attempt(&mut locked.0) else {
            locked.1.extend(waker);
            return None;
        };
        let waiters = std::mem::take(&mut locked.1);
        drop(locked);
        waiters.into_iter().for_each(Waker::wake);
        Some(result)
    }

    /// For destructors, which must leave loom alone once it has given up.
    fn change(&self, change: impl FnOnce(&mut S)) {
        if !explorer::has_broken_down() {
            self.attempt(None, |state| {
                change(state);
                Some(())
            });
        }
    }

    async fn wait<R>(
        &self,
        what: &'static str,
        line: Line,
        mut attempt: impl FnMut(&mut S) -> Option<R>,
    ) -> R {
        line.tell();
        Checkpoint::default().await;
        poll_fn(|cx| {
            line.tell();
            let result = self.attempt(Some(cx.waker()), &mut attempt);
            if result.is_none() {
                explorer::tell(Step::Wait(what));
            }
            result.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
