//! Tasks that wait for a condition which lives elsewhere.
//!
//! No lost wake-ups. Waiter: register, then check. Waker: change the condition, then take the list. The
//! list's lock orders the two, so the waiter sees the change or the waker sees the waiter.

use std::future::poll_fn;
use std::mem;
use std::task::{Poll, Waker};

use crate::primitives::Mutex;

#[derive(Default)]
pub(crate) struct Waiters(Mutex<List>);

#[derive(Default)]
struct List {
    /// How often the list has been emptied, which tells a waiter whether it still has its place.
    round: u64,
    wakers: Vec<Waker>,
}

impl Waiters {
    /// Waits until `ready` gives a value. Whoever may have changed its answer calls [`Self::wake`].
    pub fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        let mut place = None;
        poll_fn(move |cx| {
            if let Some(value) = ready() {
                return Poll::Ready(value);
            }
            drop(self.register(&mut place, cx.waker().clone()));
            ready().map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Returns the waker that this one replaces, to be dropped outside the lock.
    fn register(&self, place: &mut Option<(u64, usize)>, waker: Waker) -> Option<Waker> {
        let mut list = self.0.lock();
        match *place {
            Some((round, index)) if round == list.round => Some(mem::replace(&mut list.wakers[index], waker)),
            _ => {
                *place = Some((list.round, list.wakers.len()));
                list.wakers.push(waker);
                None
            }
        }
    }

    pub fn wake(&self) {
        let wakers = {
            let mut list = self.0.lock();
            list.round += 1;
            mem::take(&mut list.wakers)
        };
        wakers.into_iter().for_each(Waker::wake);
    }
}
